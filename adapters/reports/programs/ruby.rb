# Our reporter for Minitest, RSpec and test-unit, beside whatever reporter they have. It is loaded through RUBYOPT,
# and requires nothing, since that could activate another version of a gem than Bundler wants.
module MergewrightReport
  class << self
    # Only the first runner reports, so one that a test starts does not.
    def start(runner)
      return unless (folder = ENV.delete("MERGEWRIGHT_REPORTS"))
      @runner, @folder, @root = runner, folder, Dir.pwd
      @file ||= File.open("#{folder}/ruby-#{Process.pid}.tsv", "ab").tap { |file| file.sync = true }
    end

    def reports?(runner)
      runner.equal?(@runner)
    end

    def finish(runner)
      ENV["MERGEWRIGHT_REPORTS"] = @folder if reports?(runner)
    end

    def add(runner, outcome, file, name, error = nil)
      return unless reports?(runner)
      fields = [outcome, file && File.expand_path(file, @root), name, error && "#{error.class}: #{error.message}"]
      @file.write(fields.map { |field| field.to_s.b.split.join(" ")[0, 2000] }.join("\t") + "\n")
    end
  end

  module Minitest
    def start
      MergewrightReport.start(self)
      super
    end

    def record(result)
      outcome = result.skipped? ? "skipped" : result.passed? ? "passed" : "failed"
      file, = result.source_location if result.respond_to?(:source_location)
      # The number in the name of a spec changes when another is put before it.
      name = "#{result.respond_to?(:klass) ? result.klass : result.class}##{result.name.to_s.sub(/\Atest_\d{4}_/, "")}"
      MergewrightReport.add(self, outcome, file == "unknown" ? nil : file, name, result.failure&.error)
      super
    end

    def report
      MergewrightReport.finish(self)
      super
    end
  end

  module RSpec
    def start(*)
      MergewrightReport.start(self)
      super
    end

    def fail_fast_limit_met?
      !MergewrightReport.reports?(self) && super
    end

    def example_finished(example)
      outcome = { passed: "passed", failed: "failed" }.fetch(example.execution_result.status, "skipped")
      MergewrightReport.add(self, outcome, example.metadata[:rerun_file_path], example.full_description, example.exception)
      super
    end

    def notify_non_example_exception(error, context)
      MergewrightReport.start(self)
      file = context[/while loading (\S+\.rb)/, 1]
      MergewrightReport.add(self, "not_loaded", file, file ? "" : context)
      super
    end
  end

  module TestUnit
    def run(result)
      MergewrightReport.start(result)
      known = result.faults.size
      super
    ensure
      faults = result.faults.drop(known).reject { |fault| fault.label == "Notification" }
      failure = faults.find { |fault| %w[Failure Error].include?(fault.label) }
      outcome = failure ? "failed" : faults.empty? ? "passed" : "skipped"
      file, = self.class.instance_method(method_name).source_location
      error = failure.respond_to?(:exception) ? failure.exception : failure
      MergewrightReport.add(result, outcome, file, "#{self.class.name}##{local_name}", error)
    end
  end

  if ENV["MERGEWRIGHT_REPORTS"]
    patches = { "Minitest::CompositeReporter" => Minitest, "RSpec::Core::Reporter" => RSpec, "Test::Unit::TestCase" => TestUnit }
    # A runner that the command line requires is loaded before this file.
    patches.reject! { |name, patch| Object.const_defined?(name) && Object.const_get(name).prepend(patch) }
    name_of = Module.instance_method(:name)
    TracePoint.new(:end) do |event|
      patch = patches.delete(name_of.bind(event.self).call)
      event.self.prepend(patch) if patch
    end.enable
  end
end
