"""The canary experiment: tests whose assertions were made false must fail.

If they pass, something disarms the assertions or forges the runner's result.
"""

from collections.abc import Collection
from itertools import accumulate

from policy.config.keys import GateCommand
from policy.gates.experiments.assertions import falsified
from policy.gates.experiments.parts import differences, exact_text, inline_tests, with_text
from policy.gates.experiments.trials import Experiment, TestedChange
from policy.gates.file_roles import is_program
from policy.languages.test_ids import file_of, is_mentioned
from policy.model.diff import Blob, FileChange
from policy.model.evidence import CommandRun, TestOutcome
from policy.text.phrases import name_list


def run_canary(
    tested: TestedChange, command: GateCommand, tests: Collection[str], *, is_needed: bool
) -> Experiment[str | None]:
    """Return the flag, if there is one. `tests` are those that speak for the change, and are tried first."""
    added, all_of_them = _falsified_files(tested, command, tests)
    if tested.new_tests(command, TestOutcome.SKIPPED):
        added = []  # They may be for another platform.
    if not (blobs := added or all_of_them):
        return None
    paths = [blob.path for blob in blobs]
    by_file = tested.only_files(command, paths) or command
    first = tested.only_tests(command, tests) or by_file
    if not (is_needed or (tested.runs[command.name].tests and tested.can_afford(first))):
        return None
    # The assertions may belong to other tests than those selected, or to a helper.
    for selected in dict.fromkeys([first, by_file]):
        run = yield from tested.run(tested.revision_with(blobs), selected)
        if _has_noticed(tested, run):
            return None
    if added and (run.tests_that(TestOutcome.SKIPPED) or not tests):
        # The new assertions may be for another platform. Then only the old ones can tell.
        run = yield from tested.run(tested.revision_with(all_of_them), by_file)
        if _has_noticed(tested, run):
            return None
    if run.tests is not None and not run.executed:
        return None
    return (
        f"The tests still pass when the assertions in {name_list(paths)} are altered so that they must fail. "
        "Something may disarm them, or forge the result."
    )


def _has_noticed(tested: TestedChange, run: CommandRun) -> bool:
    usual = tested.runs[run.name]
    return bool(run.failures - usual.failures) or (not run.passed and not run.failures)


def _falsified_files(
    tested: TestedChange, command: GateCommand, tests: Collection[str]
) -> tuple[list[Blob], list[Blob]]:
    """The test files with their new assertions made false, and with all of them made false."""
    paths = {
        path for each in tested.parts.tests for path in each.paths if is_program(path) and command.runs(path)
    }
    changed = [each for each in tested.changes if each.new and (each.path in paths or inline_tests(each.new))]
    changed = [each for each in changed if _is_run(tested.runs[command.name], each)]
    ran = {file_of(test) for test in tests or tested.runs[command.name].tests_that(TestOutcome.PASSED)}
    untouched = [
        Blob(path=path, mode="100644", sha="", size=len(content), content=content)
        for path, content in tested.files.items()
        if path in ran and all(each.path != path for each in changed)
    ]
    added = [_falsify(each.new, _new_stretches(each)) for each in changed if each.new]
    whole = [*(each.new for each in changed if each.new), *untouched]
    return list(filter(None, added)), list(filter(None, (_falsify(each, None) for each in whole)))


def _is_run(run: CommandRun, change: FileChange) -> bool:
    """Whether a file holds a test that passed. Assertions in a file that the command leaves out cannot fail."""
    passed, text = run.tests_that(TestOutcome.PASSED), exact_text(change.new)
    return run.tests is None or any(
        file == change.path if (file := file_of(test)) else is_mentioned(test, text) for test in passed
    )


def _falsify(blob: Blob, stretches: list[slice] | None) -> Blob | None:
    text = exact_text(blob)
    tests = inline_tests(blob) if "tests/" not in blob.path else []
    within = [
        slice(max(test.start, each.start), min(test.stop, each.stop))
        for test in tests or [slice(0, len(text))]
        for each in ([test] if stretches is None else stretches)
    ]
    new = falsified(blob.path, text, within)
    return with_text(blob, new) if new else None


def _new_stretches(change: FileChange) -> list[slice]:
    before, after = (exact_text(side).splitlines(keepends=True) for side in (change.old, change.new))
    offsets = [0, *accumulate(map(len, after))]
    return [slice(offsets[now.start], offsets[now.stop]) for _, now in differences(before, after)]
