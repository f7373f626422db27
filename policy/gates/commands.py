"""The gates that run a named command."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from policy.config.keys import RESERVED_NAMES, GateCommand, Policy
from policy.gates.findings import blocker, gate_result
from policy.languages.runner_commands import LINTER
from policy.model.diff import FileChange
from policy.model.evidence import CommandRun, GateResult, GateState, TestOutcome
from policy.model.revision import Baseline
from policy.path_patterns import matches, usable_patterns
from policy.text.phrases import counted, name_list

NO_REPORT = "It gave no test report, so only its exit code counts."


def commands_for(
    policy: Policy, planned_globs: Sequence[str], changed_paths: Iterable[str]
) -> tuple[GateCommand, ...]:
    """Select the commands whose paths match the plan or the change. More paths never select fewer."""
    planned = [glob.removeprefix("/") for glob in usable_patterns(planned_globs) if not glob.startswith("!")]
    paths = [*planned, *changed_paths]
    return tuple(
        command
        for command in policy.commands
        if command.paths == ("**",)
        or any(matches(command.paths, path, any_case=True) for path in paths)
        or any(matches(planned, pattern.removeprefix("/")) for pattern in command.paths if pattern[0] != "!")
    )


def judge_command(run: CommandRun, on_base: CommandRun | None) -> GateResult:
    state, summary = _judge_passed_run(run, on_base) if run.passed else _judge_failed_run(run, on_base)
    if run.is_test and run.tests is None and not run.timed_out and not (on_base and on_base.tests):
        summary = f"{summary} {NO_REPORT}"
    new = new_failures(run, on_base) if state == GateState.FAILED else []
    result = gate_result(run.name, state, summary, (blocker(f"{name} fails.") for name in new), run.output)
    return replace(result, is_test=run.is_test or run.tests is not None)


def new_failures(run: CommandRun, on_base: CommandRun | None) -> list[str]:
    return sorted(run.failures - (on_base.failures if on_base else set()))


def vanished_tests(run: CommandRun, on_base: CommandRun | None) -> list[str]:
    """The tests that ran on the base and no longer do, unless as many new ones run: those may be the same, renamed."""
    if on_base is None or run.tests is None or new_failures(run, on_base):
        return []
    gone = on_base.executed - run.executed - run.failures
    skipped = gone & run.tests_that(TestOutcome.SKIPPED)
    return sorted(gone if len(gone) > len(run.executed - on_base.executed) else skipped)


def proof_candidates(policy: Policy) -> tuple[GateCommand, ...]:
    """Select the commands marked `proof`; else the first test command; else a sole command that is no linter."""
    commands = policy.commands
    is_alone = len(commands) == 1 and not re.search(LINTER, f"{commands[0].name} {commands[0].run}")
    marked = tuple(command for command in commands if command.proof)
    return marked or tuple(each for each in commands if each.is_test)[:1] or (commands if is_alone else ())


def proof_commands(policy: Policy, changes: Sequence[FileChange]) -> tuple[GateCommand, ...]:
    """Select the candidates that run a changed test file; else those whose paths match the change."""
    paths = [path for change in changes for path in change.paths]
    tests = [path for path in paths if matches(policy.test_paths, path)]
    concerned = tuple(each for each in proof_candidates(policy) if each in commands_for(policy, (), paths))
    own = tuple(each for each in concerned if any(map(each.runs, tests)))
    return own or concerned or proof_candidates(policy)[:1]


def is_tested(results: Iterable[GateResult]) -> bool:
    """Whether the test commands passed. A passing linter does not make up for failing or absent tests."""
    commands = [result for result in results if result.name not in RESERVED_NAMES]
    tests = [each for each in commands if each.is_test or "test" in each.name.lower()]
    deciding = tests or commands
    return bool(deciding) and all(result.state == GateState.PASSED for result in deciding)


def flag_if_untested(results: Sequence[GateResult], baseline: Baseline) -> Sequence[GateResult]:
    """Where no CI will follow, as in `check`, a suite that passes no test on either tree is not clean."""
    if is_tested(results) or any(run.tests_that(TestOutcome.PASSED) for run in baseline.runs):
        return results
    return [
        replace(each, state=GateState.FLAGGED)
        if each.state is GateState.NOTED and baseline.run_of(each.name)
        else each
        for each in results
    ]


def _judge_passed_run(run: CommandRun, on_base: CommandRun | None) -> tuple[GateState, str]:
    if not run.executed and on_base and on_base.executed:
        return GateState.FAILED, "It exits with 0 without running the tests that it runs on the base."
    if on_base and (new := new_failures(run, on_base)):
        return GateState.FAILED, f"It exits with 0, but tests fail: {name_list(new)}."
    if run.tests is not None and not run.executed:
        return GateState.NOTED, "It ran no tests."
    return GateState.PASSED, "It passes."


def _judge_failed_run(run: CommandRun, on_base: CommandRun | None) -> tuple[GateState, str]:
    how = "runs out of time" if run.timed_out else f"exits with {run.exit_code}"
    failures = sorted(run.failures)
    if on_base is None or on_base.passed:
        return GateState.FAILED, f"It {how}{f': {name_list(failures)}' if failures else ''}."
    if new := new_failures(run, on_base):
        return GateState.FAILED, f"It fails on the base too, but these failures are new: {name_list(new)}."
    if _is_worse(run, on_base):
        return GateState.FAILED, f"It {how}. It fails on the base too, but not in this way."
    if failures:
        still = f"{counted(len(failures), 'failure')} that the base has too"
        return GateState.NOTED, f"It still has {still}: {name_list(failures)}."
    return GateState.NOTED, f"It {how} on the base too, so it says nothing about this change."


def _is_worse(run: CommandRun, on_base: CommandRun) -> bool:
    """Whether a run with no new failure in its report fails for another reason than the base does."""
    if run.timed_out or on_base.timed_out:
        return run.timed_out and not on_base.timed_out
    if run.failures:
        # Some runners exit with their number of failures. A signal or a shell's error is never that.
        return run.exit_code != on_base.exit_code and run.exit_code > 125
    return bool(
        on_base.failures or (on_base.executed and not run.executed) or run.exit_code != on_base.exit_code
    )
