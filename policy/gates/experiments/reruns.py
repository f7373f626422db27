"""The `flaky-tests` gate: a failing test is run again before a change is blamed for it."""

from collections import Counter
from dataclasses import replace

from policy.config.gate_names import GateName
from policy.config.keys import GateCommand
from policy.gates.experiments.trials import Experiment, TestedChange
from policy.gates.findings import flag, gate_result
from policy.model.evidence import CommandRun, GateResult, GateState, TestOutcome
from policy.text.phrases import name_list

WHOLE_RERUNS = 2
"""How often a command whose tests cannot be selected is run again, whatever that costs."""
RUNS_TO_COMPARE, FAILURES_TO_BLAME = 14, 2
"""A test that fails 30% of the time on the base passes so many runs there once in 150 times."""


def rerun_failures(tested: TestedChange) -> Experiment[list[GateResult]]:
    """Replace each of `tested.runs` whose failures do not last. Flag a flake that the change brings."""
    added, never_passed = set(), list[str]()
    for command in tested.test_commands:
        tested.runs[command.name] = yield from _settle(tested, command, never_passed)
        added |= tested.flaky & tested.new_tests(command, TestOutcome.PASSED)
    if not tested.flaky:
        return []
    made_flaky = set[str]()
    for command in tested.test_commands:
        tested.spent = 0
        made_flaky |= yield from _made_flaky(tested, command)
    tested.spent = 0  # Bad luck must not leave the other experiments less time.
    summary = f"Failed, and passed when run again: {name_list(sorted(tested.flaky))}."
    flags = [flag(f"The new test {test} fails at some times and passes at others.") for test in sorted(added)]
    flags += [
        flag(f"{test} fails at times on this change, and in none of {RUNS_TO_COMPARE} runs on the base.")
        for test in sorted(made_flaky)
    ]
    flags += [
        flag(
            f"Each test of {name} passed at some time, but the command never did, so a later step may not have run."
        )
        for name in never_passed
    ]
    return [
        gate_result(GateName.FLAKY_TESTS, GateState.FLAGGED if flags else GateState.NOTED, summary, flags)
    ]


def _made_flaky(tested: TestedChange, command: GateCommand) -> Experiment[set[str]]:
    """The old tests that keep failing at times on the revision, and never do on the base. None, if time runs out."""
    base = tested.on_base.get(command.name)
    if not (base and tested.changes):
        return set()
    tests = tested.flaky & base.tests_that(TestOutcome.PASSED)
    alone, failures = tested.only_tests(command, tests) or command, Counter[str]()
    for index in range(RUNS_TO_COMPARE):
        if not tests or not tested.can_afford(alone, times=RUNS_TO_COMPARE):
            return set()
        run = yield from tested.run(None, alone, is_repeat=index > 0)
        failures.update(tests & run.failures)
        if all(failures[test] >= FAILURES_TO_BLAME for test in tests):
            break
    tests = {test for test in tests if failures[test] >= FAILURES_TO_BLAME}
    for index in range(RUNS_TO_COMPARE):
        if not tests or not tested.can_afford(alone):
            return set()
        tests &= (yield from tested.run((), alone, is_repeat=index > 0)).tests_that(TestOutcome.PASSED)
    return tests


def rerun_base(tested: TestedChange) -> Experiment[None]:
    """With no report, one flaky failure on the base would hide all that its tests can tell."""
    for command in tested.test_commands if tested.parts.tests else ():
        for _ in range(tested.effort.reruns):
            base = tested.on_base.get(command.name)
            if not base or base.passed or base.tests is not None or not tested.can_afford(command, times=4):
                break
            tested.on_base[command.name] = yield from tested.run((), command)


def _settle(tested: TestedChange, command: GateCommand, never_passed: list[str]) -> Experiment[CommandRun]:
    """Adds the command to `never_passed` if it is cleared though it did not exit with 0 once."""
    run, base = tested.runs[command.name], tested.on_base.get(command.name)
    old = base.failures if base else set()
    did_not_build = run.tests is None and base is not None and base.tests is not None
    if run.passed or run.timed_out or did_not_build or run.tests_that(TestOutcome.NOT_LOADED) - old:
        return run
    # Failures that the base has too are not blamed on the change, so they get only spare time.
    is_blamed = bool(run.failures - old) or base is None or base.passed
    failing = run.failures - old or run.failures
    least = WHOLE_RERUNS if is_blamed else 0
    if alone := tested.only_tests(command, failing):
        if not (yield from _pass_alone(tested, alone, failing, is_blamed)):
            return run
        # A test that passes alone may still be broken by those before it, so only the whole command clears it.
        least = tested.effort.reruns
    elif run.tests is not None and not failing:
        return run
    for attempt in range(tested.effort.reruns):
        if attempt >= least and not tested.can_afford(command):
            break
        again = yield from tested.run(None, command)
        run = _merged(tested, run, again)
        # Flakes that fail in turn clear each other, but keep what follows the tests from running.
        is_settled = run.tests and not run.failures & failing and run.failures <= old
        if again.passed if run.passed else is_settled:
            return run
    never_passed += [command.name] if run.passed else []
    return run


def _pass_alone(
    tested: TestedChange, alone: GateCommand, failing: set[str], is_blamed: bool
) -> Experiment[bool]:
    for _ in range(tested.effort.reruns):
        if not failing or not (is_blamed or tested.can_afford(alone, times=tested.effort.reruns * 2)):
            break
        failing = failing - (yield from tested.run(None, alone)).tests_that(TestOutcome.PASSED)
    return not failing


def _merged(tested: TestedChange, first: CommandRun, again: CommandRun) -> CommandRun:
    """One run in which each test has its better outcome."""
    if first.tests is None and again.passed:
        tested.flaky.add(first.name)
        return replace(again, seconds=first.seconds)
    if first.tests is None or again.tests is None or not first.failures <= again.executed | again.failures:
        return first
    passed = first.tests_that(TestOutcome.PASSED) | again.tests_that(TestOutcome.PASSED)
    tested.flaky |= passed & (first.failures | again.failures)
    tests = {test: TestOutcome.PASSED if test in passed else was for test, was in again.tests.items()}
    is_cleared = bool(again.failures) and again.failures <= passed and not again.timed_out
    return replace(again, tests=tests, exit_code=0 if is_cleared else again.exit_code, seconds=first.seconds)
