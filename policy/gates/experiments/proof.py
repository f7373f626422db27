"""The `proof` gate: a fix comes with a test of its own that always fails without it, and passes with it."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from policy.config.keys import GateCommand
from policy.gates.additions import text_of
from policy.gates.environment_faults import environment_fault
from policy.gates.experiments.edited_tests import edited_ids
from policy.gates.experiments.hunks import Undoing, source_hunks, undo_hunks
from policy.gates.experiments.trials import Experiment, TestedChange
from policy.gates.experiments.unprovable import why_no_test_can_fail
from policy.languages.test_ids import file_of, is_mentioned, short_name
from policy.model.diff import FileChange
from policy.model.evidence import CommandRun, GateState, TestOutcome
from policy.text.phrases import name_list

NEW_TEST_RUNS, WHOLE_RUNS = 2, 3
"""How often a new test, or a command whose tests cannot be selected, fails on the base even if time is up."""
HUNKS_FOR_PROOF = 3

_CALL = re.compile(r"\w{2,60}+\([^()\n]{2,200}+\)")
_INPUT = re.compile(r"""\(["']([^\s"']{4,100}+)["']""")
_RED_SUITE = re.compile(
    r"(?i)\b(?:failing|broken|red) tests?\b|\b(?:tests?|suite) (?:is |are )?(?:fail|red\b|broken)"
)
_MISSING_NAME = re.compile(
    r"\b(?:Import|ModuleNotFound|Name|Reference)Error\b|has no attribute|unexpected keyword argument"
    r"|[Cc]annot find|is not a function"
    r"|undefined(?::| method| function| reference)|uninitialized constant|implicit declaration|undeclared"
)
"""Without a report, such output keeps a failure from being proof. It never makes one."""


@dataclass(frozen=True, slots=True)
class Proof:
    """A verdict on a fix, and the tests that speak for it."""

    state: GateState
    summary: str
    tests: frozenset[str] = frozenset()
    output: str = ""
    undoing: Undoing | None = None
    """If hunks were undone to reach it."""
    passing_on_base: frozenset[str] = frozenset()


def prove(tested: TestedChange, command: GateCommand, broken: Collection[str]) -> Experiment[Proof]:
    """Try to prove a fix with one command. `broken` are the base's tests that the change breaks."""
    run, failing, unloaded, is_direct = yield from _run_on_base(tested, command)
    own = _own_tests(tested, command, failing)
    if own:
        tests = own - set(broken) or own
        proof = yield from _repeat(
            tested, command, tested.parts.tests, tests, has_failed=is_direct, is_flagged=own <= set(broken)
        )
        if proof.state is GateState.PASSED and proof.tests <= set(broken):
            summary = f"Only tests whose expectations were changed fail on the base: {_names(own)}."
            proof = replace(proof, state=GateState.NOTED, summary=summary)
        if proof.state is not GateState.FAILED:
            return replace(proof, output=run.output)
    if unloaded:
        return replace((yield from _prove_by_hunks(tested, command, unloaded, run)), output=run.output)
    if others := failing - own:
        proof = yield from _repeat(tested, command, tested.parts.tests, others)
        if proof.state is GateState.PASSED:
            summary = (
                f"This change makes {_names(proof.tests)} pass, which it does not touch nor the issue name."
            )
            return Proof(GateState.FLAGGED, f"{summary} So it may have fixed something else.", proof.tests)
    if excuse := why_no_test_can_fail(tested, command):
        return _unproven(excuse)
    summary = (
        "No test of this change fails on the base; add one that fails without the fix and passes with it."
    )
    passing = tested.new_tests(command, TestOutcome.PASSED) & run.tests_that(TestOutcome.PASSED)
    return Proof(GateState.FAILED, summary, output=run.output, passing_on_base=frozenset(passing))


def _run_on_base(
    tested: TestedChange, command: GateCommand
) -> Experiment[tuple[CommandRun, set[str], set[str], bool]]:
    """Of what passes on the revision, find what fails on the base's code, and what cannot run there.

    The new tests go first, then the edited ones, the changed files, and all. The last value says that the first of
    these runs found them, by id. With no report, the command's name stands for its tests.
    """
    revision, base = tested.runs[command.name], tested.on_base[command.name]
    passing, new = _outcomes(revision)[0], tested.new_tests(command, TestOutcome.PASSED)
    paths = [each.new.path for each in tested.parts.tests if each.new]
    run, unloaded = base, set()
    edited = edited_ids(tested.policy, tested.parts.tests, base.tests or ()) & passing
    by_id = [each for tests in (new, edited) if (each := tested.only_tests(command, tests))]
    selections = [*by_id, tested.only_files(command, paths), command]
    for selected in dict.fromkeys(filter(None, selections) if tested.parts.tests else ()):
        run = yield from tested.run(tested.parts.tests, selected)
        failing = _outcomes(run, has_report=revision.tests is not None)[1] & passing
        lacking = {test for test in failing if _lacks_a_new_name(tested, run.messages.get(test, ""))}
        failing -= lacking
        if _own_tests(tested, command, failing):
            return run, failing, set(), selected in by_id[:1]
        lacking |= run.tests_that(TestOutcome.NOT_LOADED) - revision.failures
        if not run.passed and (lacking or not _ran(run, revision)):
            unloaded = (new or _own_tests(tested, command, passing) or passing) - run.tests_that(
                TestOutcome.PASSED
            )
            break
    else:
        # A doctest, or a test inside a new source file, does not exist on the base.
        return run, _outcomes(run)[1] & passing, new - (run.tests or {}).keys(), False
    return run, base.tests_that(TestOutcome.FAILED) & passing, unloaded, False


def _outcomes(run: CommandRun, *, has_report: bool = False) -> tuple[set[str], set[str]]:
    """What passed, and what ran and failed. `has_report` says that a run which gets to its tests gives one."""
    if run.tests is not None or has_report:
        return run.tests_that(TestOutcome.PASSED), run.tests_that(TestOutcome.FAILED)
    if run.passed:
        return {run.name}, set()
    is_stopped = run.timed_out or environment_fault(run) or _MISSING_NAME.search(run.output)
    return set(), set() if is_stopped else {run.name}


def _lacks_a_new_name(tested: TestedChange, message: str) -> bool:
    """Whether a test fails only because it uses a name that the change brings. In a real bug, the name is old."""
    if not _MISSING_NAME.search(message):
        return False
    words = set(re.findall(r"(?<=['\"`.:])\w++|\w++(?= is not)", message))
    return not words.isdisjoint(tested.new_names)


def _ran(run: CommandRun, revision: CommandRun) -> bool:
    return bool(run.executed) or any(_outcomes(run, has_report=revision.tests is not None))


def _own_tests(tested: TestedChange, command: GateCommand, tests: set[str]) -> set[str]:
    """Those that the change added or touched, or the issue names. They may be a whole suite."""
    base, own = tested.on_base[command.name], _named_tests(tested, tests)
    if command.name in tests and (
        (tested.parts.tests and base.passed) or command.run in tested.issue or _quotes_a_test(tested, None)
    ):
        own.add(command.name)
    if not (tests := tests - own - {command.name}):
        return own
    if base.tests is not None:
        own |= tests - base.tests.keys()
    # A fixture or helper can touch any test, which shows in that the test passed before.
    files = {file_of(each) for each in tested.runs[command.name].tests or ()}
    if any(each.path not in files for each in tested.parts.tests):
        own |= tests - base.failures
    changed = {each.path: text_of(each.new) for each in tested.parts.tests if each.new}

    def is_touched(test: str) -> bool:
        file = file_of(test)
        return file in changed if file else any(is_mentioned(test, text) for text in changed.values())

    return own.union(filter(is_touched, tests - own))


def _named_tests(tested: TestedChange, tests: set[str]) -> set[str]:
    """Those whose file or every word the issue has. An issue about the failing tests as a whole names all."""
    if _RED_SUITE.search(tested.issue):
        return set(tests)
    in_issue = _words(tested.issue)
    files = {
        file
        for file in set(map(file_of, tests))
        if file and (file in tested.issue or (file in tested.files and _quotes_a_test(tested, file)))
    }
    return {
        test
        for test in tests
        if file_of(test) in files or set() < _words(short_name(test)) - {"test"} <= in_issue
    }


def _words(text: str) -> set[str]:
    return {word.lower().removesuffix("s") for word in re.findall(r"[A-Z]?[a-z]{3,}", text)}


def _quotes_a_test(tested: TestedChange, file: str | None) -> bool:
    """Whether the issue has a call that the test file makes too, or one of its inputs that is more than a word."""
    text = "\n".join(
        text.decode(errors="replace") for path, text in tested.files.items() if file in (path, None)
    )
    inputs = {each for each in _INPUT.findall(text) if not each.isalpha()}
    return bool(
        _calls(tested.issue) & _calls(text) or inputs.intersection(re.split(r"[\s`'\"]+", tested.issue))
    )


def _calls(text: str) -> set[str]:
    return {call.replace("'", '"').replace(" ", "") for call in _CALL.findall(text)}


def _repeat(
    tested: TestedChange,
    command: GateCommand,
    tree: Sequence[FileChange],
    tests: set[str],
    where: str = "on the base",
    *,
    has_failed: bool = False,
    is_flagged: bool = False,
) -> Experiment[Proof]:
    """Keep the tests that, run alone, fail each time on `tree` and pass each time on the revision.

    `has_failed` counts the run that found them. `is_flagged` says that a person will look at them anyway.
    """
    has_report, new = (
        tested.runs[command.name].tests is not None,
        tested.new_tests(command, TestOutcome.PASSED),
    )
    tests = tests & new or tests
    paths = [each.new.path for each in tested.parts.tests if each.new]
    alone = (
        tested.only_tests(command, tests) if has_report else tested.only_files(command, paths)
    ) or command
    failures = first = int(tested.is_whole(alone) or has_failed)
    least = NEW_TEST_RUNS if is_flagged else _least_failures(tested, alone, tests)
    is_steady = least == NEW_TEST_RUNS and not (tested.flaky or tested.names_chance)
    most = tested.effort.steady_on_base if is_steady else tested.effort.alone_on_base
    # With a flake in sight, or no way to run the tests alone, more runs could well change the verdict.
    has_time = tested.can_afford if tested.flaky or tested.is_whole(alone) else tested.can_spare
    while failures < most and (failures < least or has_time(alone, times=4)):
        run = yield from tested.run(tree, alone, is_repeat=failures > first or has_failed)
        if not (still := tests & _outcomes(run, has_report=has_report)[1]):
            if tests <= new or _named_tests(tested, tests):
                return _unproven(f"{_names(tests)} fails {where} only at times, or not alone")
            return Proof(GateState.FAILED, "")
        tests, failures = still, failures + 1
    if not (passing := (yield from _pass_on_revision(tested, alone, tests, failures))):
        return _unproven(f"{_names(tests)} passes on it only at times, or not alone")
    summary = f"Fails {where} and passes on this change: {_names(passing)}."
    if failures > 1:
        how = " alone" if has_report and not tested.is_whole(alone) else ""
        summary += f" It failed in each of {failures} runs{how}."
    if not has_report:
        summary += " With no test report, only the exit code tells."
    elif tested.is_whole(alone):
        summary += " The command cannot select tests, so it was not run alone."
    return Proof(GateState.PASSED, summary, frozenset(passing))


def _least_failures(tested: TestedChange, alone: GateCommand, tests: set[str]) -> int:
    """A flake that the suite already has, perhaps under another name, is far likelier than one that is new."""
    before, now = tested.on_base[alone.name].executed, tested.runs[alone.name].executed
    if tested.flaky & tests or (tested.adds_chance and not tested.is_whole(alone)):
        return tested.effort.alone_on_base
    if before and before <= now and tests.isdisjoint(before):
        return NEW_TEST_RUNS
    return WHOLE_RUNS if tested.is_whole(alone) else tested.effort.alone_on_base


def _pass_on_revision(
    tested: TestedChange, alone: GateCommand, tests: set[str], failures: int
) -> Experiment[set[str]]:
    if tested.runs[alone.name].tests is None and failures >= tested.effort.alone_on_base:
        # An exit code cannot tell these tests from a flaky one beside them, so the failures must suffice.
        for _ in range(0 if tested.is_whole(alone) else tested.effort.reruns):
            if (yield from tested.run(None, alone)).passed:
                return tests
        return tests if tested.is_whole(alone) or not tested.effort.reruns else set()
    tests = tests - tested.flaky
    for passes in range(tested.effort.alone_on_revision):
        is_spare = failures >= tested.effort.alone_on_base and tested.can_afford(alone, times=2)
        if not tests or ((passes or tested.is_whole(alone)) and not is_spare):
            break
        run = yield from tested.run(None, alone)
        tests &= _outcomes(run, has_report=tested.runs[alone.name].tests is not None)[0]
    return tests


def _unproven(why: str, tests: Collection[str] = ()) -> Proof:
    return Proof(GateState.FLAGGED, f"Nothing proves this fix: {why}.", frozenset(tests))


def _prove_by_hunks(
    tested: TestedChange, command: GateCommand, tests: set[str], on_base: CommandRun
) -> Experiment[Proof]:
    """Tests that need a new name can still fail when the name stays, and a hunk that uses it is undone."""
    has_report = tested.runs[command.name].tests is not None
    how = "run out of time" if on_base.timed_out else "do not load, do not exist or crash"
    unproven = _unproven(f"on the base its tests {how}, so they cannot fail there ({_names(tests)})", tests)
    if len(source_hunks(tested)) < 2 or on_base.timed_out:
        return unproven
    alone = tested.only_tests(command, tests) if has_report else None
    undoing = yield from undo_hunks(
        tested, alone or command, tests if has_report else (), least=HUNKS_FOR_PROOF if alone else 0
    )
    for tree, run in undoing.noticed:
        failed = tests & run.tests_that(TestOutcome.FAILED)
        if failing := {test for test in failed if not _MISSING_NAME.search(run.messages.get(test, ""))}:
            where = "with one hunk of the fix undone"
            proof = yield from _repeat(tested, command, tree, failing, where, has_failed=failing == tests)
            return replace(proof if proof.state is GateState.PASSED else unproven, undoing=undoing)
    return replace(unproven, undoing=undoing)


def _names(tests: Collection[str]) -> str:
    return name_list(sorted(tests))
