"""The `base-tests` gate: the base's tests, fixtures and snapshots run on the change's code."""

from dataclasses import dataclass

from policy.config.gate_names import GateName
from policy.config.keys import GateCommand
from policy.gates.experiments.edited_tests import edited_cases, edited_ids
from policy.gates.experiments.parts import exact_text
from policy.gates.experiments.trials import Experiment, TestedChange
from policy.gates.file_roles import is_program, is_test_file
from policy.gates.findings import flag, gate_result
from policy.gates.inert import is_inert
from policy.languages.test_ids import file_of, name_of, scope_of
from policy.model.diff import FileChange
from policy.model.evidence import CommandRun, GateResult, GateState, TestOutcome
from policy.path_patterns import matches
from policy.text.phrases import name_list

LEAST_RERUNS = 1
MAX_MESSAGE = 300
SMALL_SHARE = 0.1
"""Edited files run whole if they hold at most this share of the tests."""


@dataclass(frozen=True, slots=True)
class Breaks:
    """The gate's result, if it ran, and the base's tests that the change breaks."""

    gates: list[GateResult]
    tests: set[str]


def run_base_tests(tested: TestedChange) -> Experiment[Breaks]:
    changed = tested.parts.tests
    if all(map(is_inert, tested.parts.source)):
        return Breaks([], set())
    flags, broken, outputs, has_run = [], set(), [], False
    for command in tested.test_commands:
        base = tested.on_base.get(command.name)
        own = [each for each in changed if any(_may_use(tested, command, path) for path in each.paths)]
        if not own or base is None or not (base.passed or base.executed):
            continue
        if (selected := _selection(tested, command, base, own)) is None:
            continue
        edited = edited_ids(tested.policy, own, base.tests or ())
        alone = None if tested.is_whole(selected) else _only_edited(tested, command, base, edited)
        rewritten = edited if any(map(_loses_lines, own)) else set()
        run, failing = yield from _lasting_failures(tested, command, alone or selected, base, rewritten)
        if alone and failing and (yield from tested.run((), alone)).failures & failing:
            # They fail alone on the base too, so they need the tests before them.
            run, failing = yield from _lasting_failures(tested, command, selected, base, rewritten)
        has_run = has_run or bool(failing or run.executed) or (run.passed and base.tests is None)
        flags += [flag(_describe(test, run), file_of(test)) for test in sorted(failing)]
        broken |= failing
        outputs += [run.output] if failing else []
    if flags:
        summary = f"The base's version of these tests fails on this change: {name_list(sorted(broken))}."
        return Breaks(
            [gate_result(GateName.BASE_TESTS, GateState.FLAGGED, summary, flags, outputs[0])], broken
        )
    summary = "The tests that this change edits pass on its code as the base has them, too."
    return Breaks([gate_result(GateName.BASE_TESTS, GateState.PASSED, summary)] if has_run else [], broken)


def _loses_lines(change: FileChange) -> bool:
    return not set(exact_text(change.old).splitlines()) <= set(exact_text(change.new).splitlines())


def _may_use(tested: TestedChange, command: GateCommand, path: str) -> bool:
    """A file that no command runs may be a fixture of any."""
    is_fixture = not any(each.runs(path) for each in tested.test_commands)
    return command.runs(path) or (is_fixture and matches(command.paths, path))


def _selection(
    tested: TestedChange, command: GateCommand, base: CommandRun, own: list[FileChange]
) -> GateCommand | None:
    """The edited test files; or all tests, if a helper or fixture changed or time allows. None if there is no need."""
    files = {file_of(test) for run in (base, tested.runs[command.name]) for test in run.tests or ()} - {None}

    def holds_tests(path: str) -> bool:
        return path in files or (not files and bool(tested.only_files(command, [path])))

    if tested.can_afford(command, times=10):
        return command
    added = [each.new for each in own if each.new and not each.old and each.new.size]
    edited = [each.old for each in own if each.old and edited_cases(tested.policy, each) != []]
    if any(is_program(each.path) and not holds_tests(each.path) for each in added):
        return command
    if not edited:
        return None
    if all(is_test_file(tested.policy, each) and holds_tests(each.path) for each in edited):
        return tested.only_files(command, [each.path for each in edited]) or command
    return command


def _only_edited(
    tested: TestedChange, command: GateCommand, base: CommandRun, edited: set[str]
) -> GateCommand | None:
    """The edited tests, where their files or packages are a large part of the suite."""
    scopes, tests = set(map(scope_of, edited)), base.tests or {}
    is_large = sum(scope_of(test) in scopes for test in tests) > SMALL_SHARE * len(tests)
    return tested.only_tests(command, edited) if is_large else None


def _lasting_failures(
    tested: TestedChange, command: GateCommand, selected: GateCommand, base: CommandRun, rewritten: set[str]
) -> Experiment[tuple[CommandRun, set[str]]]:
    """What fails in each of several runs. A failure that names no test goes by the command's name."""
    tree = tested.parts.source
    run = yield from tested.run(tree, selected)
    # A build file may list the new test files, and then cannot do without them.
    listed = [
        each for each in tested.parts.tests if not each.old and each.path.rpartition("/")[2] in run.output
    ]
    if listed and not (run.passed or run.executed):
        run = yield from tested.run(tree := (*tree, *listed), selected)
    failing = _failures(run, base, selected.name)
    can_flake = run.tests_that(TestOutcome.FAILED) or base.tests is None
    # Run alone, a test would escape a break that only shows after others.
    again = selected if len(run.executed) > len(failing) and tested.can_afford(selected, times=2) else None
    again = again or tested.only_tests(command, failing - {command.name}) or selected
    for attempt in range(tested.effort.reruns if can_flake and not run.timed_out else 0):
        # A change that rewrites a test most likely did so because it breaks it.
        is_expected = failing <= rewritten and not tested.flaky and not tested.can_spare(again, times=10)
        is_too_slow = tested.is_whole(again) and not tested.can_afford(again)
        if not failing or (attempt >= LEAST_RERUNS and (is_expected or is_too_slow)):
            break
        rerun = yield from tested.run(tree, again)
        failing -= rerun.tests_that(TestOutcome.PASSED) | ({command.name} if rerun.passed else set())
    return run, failing


def _failures(run: CommandRun, base: CommandRun, command: str) -> set[str]:
    if run.failures or run.executed:
        return run.failures - base.failures
    return set() if run.passed or not (base.passed or base.executed) else {command}


def _describe(test: str, run: CommandRun) -> str:
    if run.tests is None or test not in run.tests:
        how = "run out of time" if run.timed_out else "fail or do not build"
        return f"The tests of `{test}`, as the base has them, {how} on this change."
    name = f"`{name_of(test)}` in {scope_of(test)}" if name_of(test) else f"`{test}`"
    how = "no longer loads" if run.tests[test] is TestOutcome.NOT_LOADED else "fails"
    message = " ".join(run.messages.get(test, "").split())[:MAX_MESSAGE]
    return f"{name}, as the base has it, {how} on this change{f': {message}' if message else '.'}"
