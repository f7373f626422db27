#!/bin/bash
# Stands in for the programs that take a request for a report only as an argument. Its name says for which.
self=${0##*/} reports=$MERGEWRIGHT_REPORTS here=$MERGEWRIGHT_PROGRAMS
report=$reports/$self-$$-$RANDOM

if [[ $self == libtest ]]; then
  real=$1
  shift
else
  # Leaving the PATH at this folder keeps two shims from calling each other.
  IFS=: read -ra folders <<<"${PATH#*"${0%/*}:"}"
  for folder in "${folders[@]}"; do
    real=$folder/${self#mergewright-}
    [[ -f $real && -x $real && ! $real -ef $0 ]] && break
    real=/nonexistent/$self
  done
fi
[[ $reports ]] || exec "$real" "$@"

going_on=()
for word; do [[ $word =~ ^--?(failfast|stop-on-failure|no-fail-fast)$ ]] || going_on+=("$word"); done

without_warning() { grep -av --line-buffered '^warning: `--logfile` is deprecated' >&2; }

# Turns the log of Rust's test harness into our lines. Arguments: the exit code, the tests' file, and their scope.
convert_libtest_log() {
  [[ -e $report.log ]] || return
  # The reason for a failure may have several lines, and the test's name comes after it.
  sed -E ':more; $!N; /\n(ok|failed|ignored)[ :]/!s/\n/ /; tmore; P; D' "$report.log" |
    sed -E -e 's/ \(line [0-9]+\)//' -e 's/^ok (.*)/passed\t\1/' \
    -e 's/^(failed|ignored)(: .*)? (\S+\.rs - .*)$/\1\t\3/' -e 's/^(failed|ignored)(: .*)? (\S+)$/\1\t\3/' \
    -e 's/^ignored\t/skipped\t/' | {
    has_failure=
    while IFS=$'\t' read -r outcome test; do
      [[ $test ]] && printf '%s\t%s\t%s\n' "$outcome" "$2" "${3:+$3 > }$test"
      [[ $outcome == failed ]] && has_failure=1
    done
    [[ $1 == 0 || $has_failure ]] || printf 'failed\t%s\t%s\n' "$2" "$3"
  } >"$report.tsv"
  rm "$report.log"
}

case "$self: $* " in
  node:*)
    # A script may have replaced the variable.
    [[ $NODE_OPTIONS == *"$here/node.cjs"* ]] || export NODE_OPTIONS="--require=$here/node.cjs $NODE_OPTIONS"
    if [[ $1 == -* && " $* " == *" --test "* && $("$real" --help) == *--test-reporter* ]]; then
      given=" $NODE_OPTIONS $* "
      added=("--test-reporter=$here/node_reporter.cjs" "--test-reporter-destination=$report.tsv")
      # Node pairs reporters with destinations by their order, and reads the variable before the arguments.
      [[ $given == *" --test-reporter"[\ =]* ]] || added+=(--test-reporter=spec)
      [[ $NODE_OPTIONS == *--test-reporter[\ =]* && $given != *--test-reporter-destination* ]] &&
        added=(--test-reporter-destination=stdout "${added[@]}") given+=--test-reporter-destination
      [[ $given == *--test-reporter-destination* ]] || added+=(--test-reporter-destination=stdout)
      unset MERGEWRIGHT_REPORTS
      # Its coverage would count our file.
      NODE_OPTIONS=${NODE_OPTIONS/"--require=$here/node.cjs"/} exec "$real" "${added[@]}" "$@"
    fi
    ;;
  "go: test "*)
    [[ " $GOFLAGS $* " =~ \ --?(c|n|h|help|list|bench|fuzz|C)[\ =] ]] && exec "$real" "$@"
    unset MERGEWRIGHT_REPORTS
    mode=quiet
    [[ " $GOFLAGS $* " =~ \ --?(test\.)?v(=true)?\  ]] && mode=verbose
    [[ " $GOFLAGS $* " =~ \ --?json(=true)?\  ]] && mode=json
    "$real" test -json "${going_on[@]:1}" |
      LD_LIBRARY_PATH=$MERGEWRIGHT_LD_LIBRARY_PATH "$MERGEWRIGHT_PYTHON" -IS "$here/go_output.py" $mode "$report.json"
    exit "${PIPESTATUS[0]}"
    ;;
  ctest:*)
    if [[ ! " $* " =~ \ (--output-junit|--build-and-test|--show-only|-N|-S)[\ =] && $("$real" --help) == *--output-junit* ]]; then
      unset MERGEWRIGHT_REPORTS
      exec "$real" --output-junit "$report.xml" "${going_on[@]}"
    fi
    ;;
  "cargo: test "*) exec "$real" test --no-fail-fast "${going_on[@]:1}" ;;
  libtest:*)
    # Cargo runs every program through this, also those with a harness of their own.
    if [[ $real == */deps/* && ! " $* " =~ \ --(list|logfile|bench) ]] && grep -qaF RUST_TEST_NOCAPTURE "$real" &&
      grep -qaF 'Write logs to the specified file' "$real"; then
      unset MERGEWRIGHT_REPORTS
      : >"$reports/../has-logfile"
      "$real" --logfile "$report.log" "$@" 2> >(without_warning)
      code=$? target=${real##*/}
      target=${target%-*}
      wait $!
      for file in tests/"$target".rs tests/"${target//_/-}".rs ''; do
        [[ -f $file ]] && grep -qsF "$file" "$real.d" && break
      done
      if [[ $file ]]; then convert_libtest_log $code "$PWD/$file"; else convert_libtest_log $code '' "$CARGO_PKG_NAME/$target"; fi
      exit $code
    fi
    ;;
  mergewright-rustdoc:*" --test "*)
    if [[ -e $reports/../has-logfile && " $* " != *--list* && " $* " != *--logfile* ]]; then
      unset MERGEWRIGHT_REPORTS
      # Rustdoc may start the harness several times, and each would empty a file.
      { "$real" "$@" --test-args --logfile=/dev/fd/9 2> >(without_warning) 9>&1 >&8 | cat >"$report.log"; code=${PIPESTATUS[0]}; } 8>&1
      convert_libtest_log "$code" '' "$CARGO_PKG_NAME/doc"
      exit "$code"
    fi
    ;;
esac
exec "$real" "$@"
