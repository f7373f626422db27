"""Which of upstream's files are laid over a result, and which tests must then pass.

The case is checked by the same functions, with an empty change as the result. So doing nothing cannot resolve it.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from policy.config.keys import GateCommand, Policy
from policy.gates.experiments.parts import code_and_tests, exact_text, with_text
from policy.gates.file_roles import is_test_file
from policy.gates.runner_settings import SHADOWS, settings_in
from policy.languages.test_ids import file_of, scope_of
from policy.model.diff import Blob, FileChange
from policy.model.evidence import CommandRun, TestOutcome
from policy.path_patterns import matches
from policy.text.phrases import counted, name_list

TestId = tuple[str, str]
"""A command's name, and a test's id. The id is empty for a command that gives only an exit code."""


@dataclass(frozen=True, slots=True)
class Required:
    """The tests that a result must pass."""

    fail_to_pass: frozenset[TestId]
    pass_to_pass: frozenset[TestId]


def commands_to_run(policy: Policy) -> Sequence[GateCommand]:
    """Up to the last that runs tests, since an earlier one may build what it needs."""
    places = [at for at, each in enumerate(policy.commands, 1) if each.is_test]
    return policy.commands[: max(places, default=None)]


def with_upstream_tests(
    policy: Policy, result: Sequence[FileChange], upstream: Sequence[FileChange], listed: Collection[str] = ()
) -> list[FileChange]:
    """The result's source with upstream's tests, helpers, fixtures and runner settings, as changes to the base.

    None of the result's own tests stays. `listed` are paths that count as tests wherever they lie.
    """
    base = {each.old.path: each.old for each in (*result, *upstream) if each.old}
    ours, theirs = _applied(base, result), _applied(base, upstream)
    laid = []
    for path in sorted({*base, *ours, *theirs}):
        old, own, true = base.get(path), ours.get(path), theirs.get(path)
        is_test = any(is_test_file(policy, each) for each in (old, own, true) if each)
        if is_test or path in listed or matches(SHADOWS, path):
            new = true
        elif _runner_settings(policy, path, own) != (wanted := _runner_settings(policy, path, true)):
            # Upstream's file may hold its fix too, and is taken only where an empty result gets it as well.
            new = old if _runner_settings(policy, path, old) == wanted else true
        else:
            new = _with_inline_tests(own, true)
        if new != old:
            laid.append(FileChange(old, new))
    return laid


def _applied(files: Mapping[str, Blob], changes: Sequence[FileChange]) -> dict[str, Blob]:
    gone = {each.old.path for each in changes if each.old}
    kept = {path: blob for path, blob in files.items() if path not in gone}
    return kept | {each.new.path: each.new for each in changes if each.new}


def _runner_settings(policy: Policy, path: str, blob: Blob | None) -> list[object]:
    return [each.relevant(exact_text(blob)) for each in settings_in(policy, path)]


def _with_inline_tests(own: Blob | None, true: Blob | None) -> Blob | None:
    if own is None or own.content is None:
        return own
    (code, tests), wanted = code_and_tests(own), code_and_tests(true)[1] if true else ""
    return own if tests == wanted else with_text(own, f"{code}\n{wanted}\n")


def passed_in(runs: Sequence[CommandRun]) -> set[TestId]:
    passed = {(run.name, test) for run in runs for test in run.tests_that(TestOutcome.PASSED)}
    return passed | {(run.name, "") for run in runs if run.passed and not run.tests}


def required_tests(
    policy: Policy, before: Sequence[Sequence[CommandRun]], after: Sequence[Sequence[CommandRun]]
) -> Required:
    """Each side has several rounds of the commands. A test whose result varies on either side counts for nothing."""
    names = {each.name for each in policy.commands if each.is_test} or {each.name for each in policy.commands}
    passing = {each for each in set.intersection(*map(passed_in, after)) if each[0] in names}
    passed_before = [passed_in(each) for each in before]
    failures_after = {run.name: run.failures for run in after[0]}
    # A test is also missing from a report when its file does not load, or when the runner stops at a failure.
    failing = set.intersection(
        *(
            {
                run.name
                for run in runs
                if run.failures - failures_after.get(run.name, set()) or _is_broken(run)
            }
            for runs in before
        )
    )
    never_passed = passing.difference(*passed_before)
    return Required(
        frozenset(each for each in never_passed if each[0] in failing and not _is_in_source(policy, each[1])),
        frozenset(passing.intersection(*passed_before)),
    )


def _is_broken(run: CommandRun) -> bool:
    return not run.passed and not run.failures


def _is_in_source(policy: Policy, test: str) -> bool:
    """A doctest comes with upstream's source, so no other solution can have a new one."""
    file = file_of(test)
    is_laid = (
        not file or file.endswith(".rs") or is_test_file(policy, Blob(path=file, mode="", sha="", size=0))
    )
    return not is_laid or scope_of(test).endswith("/doc")


def why_unresolved(required: Required, passed: Collection[TestId]) -> str | None:
    """A test that is missing from the report has not passed."""
    for tests, words in (
        (required.fail_to_pass, "that upstream's change made pass"),
        (required.pass_to_pass, "that passed before"),
    ):
        if failed := sorted(test or command for command, test in tests.difference(passed)):
            return f"It fails {len(failed)} of {counted(len(tests), 'test')} {words}: {name_list(failed)}."
    return None
