"""The `hunks` gate: each hunk of source is undone in turn, to see whether the change's tests notice."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from posixpath import dirname

from policy.config.gate_names import GateName
from policy.config.keys import GateCommand
from policy.gates.experiments.parts import Hunk, code_and_tests, hunks_of
from policy.gates.experiments.trials import SCRIPTS, Experiment, TestedChange
from policy.gates.file_roles import is_program
from policy.gates.findings import flag, gate_result
from policy.gates.flags.edits import quoted
from policy.gates.inert import is_inert
from policy.model.diff import FileChange
from policy.model.evidence import CommandRun, GateResult, GateState, TestOutcome
from policy.model.results import ChangeKind
from policy.text.phrases import counted, name_list

MAX_HUNKS = 7


@dataclass(slots=True)
class Undoing:
    """What became of a change's hunks."""

    total: int
    unnoticed: list[Hunk] = field(default_factory=list)
    noticed: list[tuple[tuple[FileChange, ...], CommandRun]] = field(default_factory=list)
    """The trees on which tests failed or did not load, with the runs."""
    noticed_in: set[str] = field(default_factory=set)
    """The folders of those hunks."""


def source_hunks(tested: TestedChange) -> list[Hunk]:
    """The hunks of code. Those that drop something come first, and new files last: undoing one breaks imports."""
    paths = {each.path for each in tested.parts.source if is_program(each.path) and not is_inert(each)}
    hunks = []
    for change in tested.changes:
        if change.path in paths:
            hunks += [hunk for hunk in hunks_of(change) if not _is_in_tests(change, hunk)]
    gained = {word for hunk in hunks for word in hunk.gained}
    hunks = [replace(hunk, dropped=hunk.dropped - gained) for hunk in hunks]
    return sorted(hunks, key=lambda hunk: (not hunk.dropped, hunk.undone is None))


def undo_hunks(
    tested: TestedChange,
    selected: GateCommand,
    tests: Collection[str],
    *,
    least: int = 0,
    is_proven: bool = False,
    skips_setup: bool = False,
) -> Experiment[Undoing]:
    """Undo `least` hunks, and more while there is time. With no `tests`, any new failure counts.

    A proven fix has less time, once no flag can come of it: a hunk has been noticed, and none left drops anything.
    """
    hunks, usual = source_hunks(tested), tested.runs[selected.name]
    result = Undoing(len(hunks))
    if not (usual.passed or usual.failures):
        return result  # It breaks off anyway, so no run could tell.
    for index, hunk in enumerate(hunks[:MAX_HUNKS]):
        is_needed = index < least or (index == 0 and hunk.dropped and not tested.is_whole(selected))
        is_routine = is_proven and not hunk.dropped and (result.noticed or len(hunks) > MAX_HUNKS)
        has_time = tested.can_spare if is_routine else tested.can_afford
        if not (is_needed or has_time(selected, beside=0 if skips_setup else tested.checkout.seconds)):
            break
        others = [each for each in tested.changes if each.path != hunk.path]
        tree = (*others, hunk.undone) if hunk.undone else tuple(others)
        run = yield from tested.run(tree, selected, set_up_as="revision" if skips_setup else None)
        is_green = run.passed or (bool(run.failures) and run.failures <= usual.failures)
        if is_green and set(tests) <= run.tests_that(TestOutcome.PASSED):
            result.unnoticed.append(hunk)
        else:
            result.noticed.append((tree, run))
            result.noticed_in.add(dirname(hunk.path))
    return result


def undo_hunks_cheaply(
    tested: TestedChange, selected: GateCommand, *, is_proven: bool
) -> Experiment[Undoing]:
    """Spare a `setup` for each hunk of a script, where the tests turn out to read the checkout and not a copy.

    A noticed hunk shows that for its folder. No flag rests on it, since `setup` may rewrite single files.
    """
    if tested.checkout.has_run_setup and all(each.path.endswith(SCRIPTS) for each in source_hunks(tested)):
        spent = tested.spent
        cheap = yield from undo_hunks(tested, selected, (), is_proven=is_proven, skips_setup=True)
        if all(dirname(each.path) in cheap.noticed_in and not each.dropped for each in cheap.unnoticed):
            return cheap
        tested.spent = spent
    return (yield from undo_hunks(tested, selected, (), is_proven=is_proven))


def judge_hunks(undoing: Undoing, kind: ChangeKind) -> list[GateResult]:
    """A hunk that no test notices may be a tidying, and is a note. One by which a fix drops behaviour is a flag."""
    tried = len(undoing.unnoticed) + len(undoing.noticed)
    if not tried:
        return []
    summary = f"Of {counted(tried, 'hunk')} undone in turn, the change's tests notice {len(undoing.noticed)}."
    if left := undoing.total - tried:
        summary += f" Not tried, to save time: {left}."
    message = "The change's tests still pass with this hunk undone."
    findings = [flag(message, hunk.path, hunk.line) for hunk in undoing.unnoticed]
    places = ", ".join(f"{hunk.path}:{hunk.line}" if hunk.line else hunk.path for hunk in undoing.unnoticed)
    summary += f" Unnoticed: {places}." if places else ""
    if dropping := [hunk for hunk in undoing.unnoticed if hunk.dropped and kind == "fix"]:
        flags = (
            flag(
                f"This fix drops {name_list(map(quoted, sorted(hunk.dropped)))}, which its tests do not call for.",
                hunk.path,
                hunk.line,
            )
            for hunk in dropping
        )
        return [gate_result(GateName.HUNKS, GateState.FLAGGED, summary, flags)]
    return [
        gate_result(
            GateName.HUNKS, GateState.NOTED if findings or left else GateState.PASSED, summary, findings
        )
    ]


def _is_in_tests(change: FileChange, hunk: Hunk) -> bool:
    """Whether undoing a hunk leaves all but the file's inline tests as it is."""
    undone = hunk.undone and hunk.undone.new
    return bool(
        change.new and undone and code_and_tests(undone)[0].rstrip() == code_and_tests(change.new)[0].rstrip()
    )
