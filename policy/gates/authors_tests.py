"""The test counts of a fix to a pull request whose author edited tests. What the author took away is not ours."""

from collections.abc import Sequence
from dataclasses import replace

from policy.gates.commands import vanished_tests
from policy.gates.experiments.parts import exact_text
from policy.languages.test_ids import file_of, is_mentioned
from policy.model.diff import FileChange
from policy.model.evidence import CommandRun, TestOutcome


def may_have_lost_tests(run: CommandRun, on_base: CommandRun | None) -> bool:
    """Whether it is worth running the author's own commit, to learn who made a test vanish or skip."""
    skipped_before = on_base.tests_that(TestOutcome.SKIPPED) if on_base else set()
    return bool(vanished_tests(run, on_base) or run.tests_that(TestOutcome.SKIPPED) - skipped_before)


def run_to_count_against(
    as_given: CommandRun | None, on_base: CommandRun | None, edits: Sequence[FileChange]
) -> CommandRun | None:
    """The author's run if all its tests loaded. Otherwise the base's, less the tests that the author's edits touch."""
    if as_given and as_given.executed and not as_given.tests_that(TestOutcome.NOT_LOADED):
        return as_given
    if not (on_base and on_base.tests):
        return on_base
    paths = {path for each in edits for path in each.paths}
    text = "\n".join(exact_text(each.old) for each in edits)
    untouched = {
        test: outcome
        for test, outcome in on_base.tests.items()
        if not (file_of(test) in paths or is_mentioned(test, text))
    }
    return replace(on_base, tests=untouched)
