"""The `test-integrity` gate asks where a test is deleted, skipped or emptied, and flags what may weaken one."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import PurePosixPath

from policy.config.gate_names import GateName
from policy.config.keys import Policy
from policy.gates.additions import first_changed_line, has_new_content, text_of
from policy.gates.commands import vanished_tests
from policy.gates.findings import blocker, flag, gate_result
from policy.gates.runner_settings import SHADOWS, settings_in
from policy.gates.weakened_tests import compare_tests, gained, quoted
from policy.languages.comments import without_comments
from policy.languages.inventory import Inventory, take_inventory
from policy.languages.source import TooComplex
from policy.languages.syntax import OTHER, language_of
from policy.model.diff import SUBMODULE, Blob, FileChange
from policy.model.evidence import CommandRun, GateResult, GateState
from policy.model.results import Finding
from policy.path_patterns import matches
from policy.text.phrases import counted, name_list

MAX_FLAGS_PER_FILE = 3
"""The reviewer answers each flag, so a sweeping edit must not make hundreds."""

_WORD = re.compile(r"[\w-]++")
_DATA = (".snap", ".json", ".txt", ".md", ".yaml", ".yml", ".csv", ".xml", ".toml", ".html", ".ini")


def judge_integrity(
    policy: Policy, changes: Sequence[FileChange], secret_paths: Collection[str | None] = ()
) -> GateResult:
    """Judge the gate. Nothing is quoted from the files of `secret_paths`."""
    unquoted = {"message": "This may weaken a test. It is not quoted, because the file may hold a secret."}
    findings = (
        each.model_copy(update=unquoted) if each.path in secret_paths else each
        for each in _findings(policy, changes)
    )
    return _verdict(_with_few_flags(findings))


def _findings(policy: Policy, changes: Sequence[FileChange]) -> Iterator[Finding]:
    files: list[tuple[FileChange, Inventory, Inventory]] = []
    for change in changes:
        yield from _runner_changes(policy, change)
        try:
            files.append((change, inventory_of(policy, change.old), inventory_of(policy, change.new)))
        except TooComplex:
            if has_new_content(change) or change.new is None or _leaves_tests(policy, change):
                yield blocker("This file is too large or too complex to compare its tests.", change.path)
    # A script to which a first test is added has not lost the rest.
    files = [
        (
            change,
            Inventory(assertions=old.assertions)
            if _is_script(old) and new.cases and not _is_script(new)
            else old,
            new,
        )
        for change, old, new in files
    ]
    yield from compare_tests(
        [case for _, old, _ in files for case in old.cases],
        [case for _, _, new in files for case in new.cases],
        {change.old.path: change.new.path for change in changes if change.old and change.new},
        _new_lines_beside_tests(policy, files),
    )
    kept = {each for _, _, new in files for each in new.assertions}
    kept |= {each for _, _, new in files for case in new.cases for each in case.assertions}
    for change, old, new in files:
        path = change.path
        if not old.cases and _leaves_tests(policy, change) and text_of(change.old).strip():
            yield blocker("This test file is deleted or no longer among the tests.", change.paths[0])
        for each in gained(old.focuses, new.focuses):
            yield blocker(f"{quoted(each)} switches off every other test.", path, each.line)
        # What a new file of tests skips is its own business, but a helper's skips act on other files.
        skips = gained(old.possible_skips, new.possible_skips) if old.cases or not new.cases else []
        for each in (*gained(old.hooks, new.hooks), *skips):
            yield flag(f"{quoted(each)} may keep tests from running or failing.", path, each.line)
        if change.new and matches(policy.test_paths, path) and not _is_script(old):
            for each in [each for each in old.assertions if each not in kept][:1]:
                yield flag(f"A helper of the tests no longer has {quoted(each)}.", path)


def _new_lines_beside_tests(
    policy: Policy, files: Sequence[tuple[FileChange, Inventory, Inventory]]
) -> list[str]:
    """What tests' files, helpers and data gain outside the tests, such as the rows of a table.

    A new file with no tests counts only if a file with tests names it, since nothing else would read it.
    """

    def lines(blob: Blob | None, path: str) -> list[str]:
        code = without_comments(text_of(blob), path)
        return [line.strip() for line in code.split("\n")]

    old_tests = [case for _, old, _ in files for case in old.cases]
    if not old_tests:
        return []
    files = [each for each in files if matches(policy.test_paths, each[0].path)]
    known = {line for change, _, _ in files for line in lines(change.old, change.path)}
    words = {word for change, _, new in files if new.cases for word in _WORD.findall(text_of(change.new))}
    gained_lines = []
    for change, _, new in files:
        is_read = change.old or new.cases or PurePosixPath(change.path).stem in words
        if is_read and not language_of(change.path).tests_in_source:
            within = {case.line + each for case in new.cases for each in range(case.code.count("\n") + 1)}
            numbered = enumerate(lines(change.new, change.path), 1)
            gained_lines += [line for number, line in numbered if number not in within and line not in known]
    return gained_lines


def _is_script(inventory: Inventory) -> bool:
    return any(case.is_script for case in inventory.cases)


def with_test_counts(
    integrity: GateResult, runs: Iterable[tuple[CommandRun, CommandRun | None]]
) -> GateResult:
    """Add a finding for each command that runs fewer tests than before. `runs` pairs a run with the base's."""
    findings = [
        (flag if _are_rows(gone, run) else blocker)(
            f"{run.name} no longer runs {counted(len(gone), 'test')} of the base: {name_list(gone)}."
        )
        for run, on_base in runs
        if (gone := vanished_tests(run, on_base))
    ]
    if not findings or integrity.state == GateState.WAIVED:
        return integrity
    return _verdict([*integrity.findings, *findings])


def _are_rows(gone: Collection[str], run: CommandRun) -> bool:
    """Whether only rows are taken from tables whose tests still run. In a loop, that would be a flag too."""
    running = {test.partition("[")[0] for test in run.executed if "[" in test}
    return all(test not in (run.tests or ()) and test.partition("[")[0] in running for test in gone)


def inventory_of(policy: Policy, blob: Blob | None) -> Inventory:
    if not blob or blob.mode == SUBMODULE:
        return Inventory()
    language, is_named = language_of(blob.path), _is_named_for_tests(policy, blob)
    is_test_file = is_named if language is OTHER else matches(policy.test_paths, blob.path)
    if not is_test_file and not language.tests_in_source:
        return Inventory()
    if blob.content is None:
        raise TooComplex
    if not is_test_file and b"test" not in blob.content:
        return Inventory()
    return take_inventory(blob.path, text_of(blob), language, is_named_for_tests=is_named)


def _with_few_flags(findings: Iterable[Finding]) -> Iterator[Finding]:
    flags: dict[str | None, list[Finding]] = {}
    for finding in dict.fromkeys(findings):
        if finding.severity == "blocker":
            yield finding
        else:
            flags.setdefault(finding.path, []).append(finding)
    for path, found in flags.items():
        yield from found[:MAX_FLAGS_PER_FILE]
        if rest := found[MAX_FLAGS_PER_FILE:]:
            yield flag(f"This file has {counted(len(rest), 'more change')} to what its tests check.", path)


def _verdict(findings: Iterable[Finding]) -> GateResult:
    findings = list(dict.fromkeys(findings))
    if blockers := [finding for finding in findings if finding.severity == "blocker"]:
        places = name_list(finding.path for finding in blockers if finding.path)
        summary = f"Existing tests may now check less: {places}." if places else blockers[0].message
        return gate_result(GateName.TEST_INTEGRITY, GateState.NEEDS_APPROVAL, summary, findings)
    if findings:
        places = name_list(finding.path for finding in findings if finding.path)
        return gate_result(
            GateName.TEST_INTEGRITY,
            GateState.FLAGGED,
            f"What the tests check has changed: {places}.",
            findings,
        )
    return gate_result(
        GateName.TEST_INTEGRITY, GateState.PASSED, "No existing test was removed, switched off or emptied."
    )


def _leaves_tests(policy: Policy, change: FileChange) -> bool:
    return _is_named_for_tests(policy, change.old) and not _is_named_for_tests(policy, change.new)


def _is_named_for_tests(policy: Policy, blob: Blob | None) -> bool:
    """Whether a file's name marks it as a test. This decides for files whose tests cannot be listed."""
    name = blob.path.rpartition("/")[2] if blob and matches(policy.test_paths, blob.path) else ""
    is_support = name.endswith(_DATA) or re.search(r"(?i)helper|util", name)
    return not is_support and bool(
        re.search(r"(?:\b|_)(?:test|spec)s?[._-]|Tests?\.|\.(?:t|bats|feature)$", name)
    )


def _runner_changes(policy: Policy, change: FileChange) -> Iterator[Finding]:
    is_new_path = change.old is None or change.old.path != change.path
    if is_new_path and matches(SHADOWS, change.path):
        yield blocker("This file would be loaded in place of the test runner, or before it.", change.path, 1)
    for path in change.paths:
        old, new = (side if side and side.path == path else None for side in (change.old, change.new))
        is_unseen = any(side and side.content is None for side in (old, new))
        if any(
            is_unseen or (each.relevant(text_of(old)) or None) != (each.relevant(text_of(new)) or None)
            for each in settings_in(policy, path)
            if old or not each.starts_a_package
        ):
            yield flag(
                "This changes which tests run, or how.", path, first_changed_line(FileChange(old, new))
            )
