"""Our reporter for pytest and unittest. It runs in the project's own Python 3, however old."""

import os
import sys

_REPORTS = "MERGEWRIGHT_REPORTS"


class _Report:
    """The report of one run of a runner. While it is open, no other runner reports."""

    def __init__(self):
        self.folder = os.environ.pop(_REPORTS)
        name = "python-" + str(os.getpid()) + "-" + str(len(os.listdir(self.folder))) + ".tsv"
        # Tests replace `open` and `os.write`, and fork.
        self.file, self.pid, self.getpid = (
            open(os.path.join(self.folder, name), "ab", 0),
            os.getpid(),
            os.getpid,
        )

    def add(self, *fields):
        if self.getpid() == self.pid:
            line = "\t".join(" ".join(field.split())[:2000] for field in fields) + "\n"
            self.file.write(line.encode("utf-8", "replace"))

    def close(self):
        self.file.close()
        os.environ[_REPORTS] = self.folder


class _PytestPlugin:
    report = None

    def pytest_configure(self, config):
        if _REPORTS in os.environ:
            config.option.maxfail, config.option.continue_on_collection_errors = 0, True
            # The workers of xdist parse the arguments again.
            if getattr(config.option, "numprocesses", None) and hasattr(config, "invocation_params"):
                given = list(config.invocation_params.args)
                given.insert([*given, "--"].index("--"), "--maxfail=0")
                object.__setattr__(config.invocation_params, "args", tuple(given))

    def pytest_sessionstart(self, session):
        if _REPORTS in os.environ and not session.config.option.collectonly:
            self.report, self.phases = _Report(), {}
            self.root = str(getattr(session.config, "rootpath", None) or session.config.rootdir)

    def pytest_unconfigure(self):
        if self.report:
            self.report.close()

    def pytest_collectreport(self, report):
        if self.report and not report.passed:
            self.add(report.nodeid, "not_loaded" if report.failed else "skipped", "")

    def pytest_runtest_logreport(self, report):
        if not self.report:
            return
        # A test has a report for its setup, each subtest, its call and its teardown. The first failure stands.
        outcome, error = self.phases.get(report.nodeid, ("skipped", ""))
        if outcome != "failed" and report.failed:
            crash = getattr(report.longrepr, "reprcrash", None)
            outcome, error = "failed", crash.message if crash else getattr(report.longrepr, "errorstring", "")
        elif outcome != "failed" and report.when == "call":
            outcome = "passed" if report.passed else "skipped"
        self.phases[report.nodeid] = outcome, error
        if report.when not in ("setup", "call"):
            self.add(report.nodeid, *self.phases.pop(report.nodeid))

    def add(self, node, outcome, error):
        file, _, name = node.partition("::")
        self.report.add(outcome, self.root + "/" + file, name, error)


def _patch_pytest(module):
    original = module.PytestPluginManager.__init__

    def __init__(self, *args, **kwargs):
        original(self, *args, **kwargs)
        self.register(_PytestPlugin())

    module.PytestPluginManager.__init__ = __init__


def _patch_unittest(module):
    run = module.TextTestRunner.run

    def reporting_run(self, test):
        if _REPORTS not in os.environ:
            return run(self, test)
        report, started, results = _Report(), [], []

        def watched_result():
            result = type(self)._makeResult(self)
            start = result.startTest
            result.startTest = lambda case: (started.append(_place_of(case)), start(case))[1]
            results.append(result)
            return result

        self._makeResult, self.failfast = watched_result, False
        try:
            return run(self, test)
        except BaseException:
            del started[-1:]  # The test that was interrupted has not passed.
            raise
        finally:
            del self._makeResult
            for result in results:
                _add_result(report, result, started)
            report.close()

    module.TextTestRunner.run = reporting_run


def _place_of(case):
    """The file and the name of a unittest case. A subtest counts as its test."""
    case = getattr(case, "test_case", case)
    module = type(case).__module__
    file = getattr(sys.modules.get(module), "__file__", None)
    if file and case.id().startswith(module + ".") and module.split(".")[0] not in ("unittest", "doctest"):
        return os.path.abspath(file), case.id()[len(module) + 1 :].replace(".", "::", 1)
    return "", case.id()


def _add_result(report, result, started):
    outcomes = {}
    for case, _ in result.skipped + result.expectedFailures:
        if not hasattr(case, "test_case"):
            outcomes[_place_of(case)] = "skipped", ""
    faults = result.failures + result.errors + [(case, "") for case in result.unexpectedSuccesses]
    for case, trace in (fault[:2] for fault in faults):  # Django may add its queries.
        errors = [line for line in trace.rpartition('\n  File "')[2].splitlines()[1:] if line[:1] != " "]
        is_loaded = type(case).__name__ != "_FailedTest"
        outcomes[_place_of(case)] = "failed" if is_loaded else "not_loaded", "".join(errors[:1])
    for place in started + list(set(outcomes) - set(started)):
        outcome, error = outcomes.get(place, ("passed", ""))
        report.add(outcome, place[0], place[1], error)


class _PatchOnImport:
    """An import hook that patches a runner once it is loaded, so that other programs load nothing more."""

    def __init__(self):
        self.patches = {"_pytest.config": _patch_pytest, "unittest.runner": _patch_unittest}

    def find_spec(self, name, path=None, target=None):
        if name not in self.patches:
            return None
        spec = sys.modules["_frozen_importlib_external"].PathFinder.find_spec(name, path)
        if spec and hasattr(spec.loader, "path"):  # This loader serves one file only.
            load, patch = spec.loader.exec_module, self.patches.pop(name)
            spec.loader.exec_module = lambda module: (load(module), patch(module))[0]
        return spec


sys.meta_path.insert(0, _PatchOnImport())
