"""Finds the old tests that a change edits, so that an experiment can run these in place of their whole files."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from policy.config.keys import Policy
from policy.gates.experiments.parts import exact_text
from policy.gates.integrity import inventory_of
from policy.languages.comments import without_comments
from policy.languages.inventory import TestCase
from policy.languages.source import TooComplex
from policy.languages.test_ids import file_of, make_id, short_name
from policy.model.diff import FileChange

_COMMENT = re.compile(r"\s*+(?:#|//)")
_NAMES = re.compile(r"(from [\w.]++ import )(\w++(?:, \w++)++)")
_DECLARATION = re.compile(
    r"(?:from [\w.]++ )?import ([\w.]++)|class (\w++)(?:\([\w.]*+\))?:|\t(\"[\w./-]++\")"
)
"""An import in Python or Go, or the heading of a class."""


def edited_cases(policy: Policy, change: FileChange) -> list[TestCase] | None:
    """The old tests that are edited, deleted or hidden by a namesake. None if more than tests change.

    Beside tests, the file may gain comments, imports of new names, and classes that hold only tests.
    """
    try:
        old, new = (inventory_of(policy, side).cases for side in (change.old, change.new))
    except TooComplex:
        return None
    gone, come, text = _without(old, new), _without(new, old), exact_text(change.old)
    before, after = _lines_outside(text, gone), _lines_outside(exact_text(change.new), come)
    code = without_comments(exact_text(change.new), change.path).splitlines()
    comments = {line for line in after if _COMMENT.match(line)} - {*code, *before}
    kept = [line for line in after if line not in comments and not _declares_a_new_name(line, text)]
    names = {(each.groups, each.name) for each in come}
    hidden = [each for each in old if (each.groups, each.name) in names and each not in gone]
    return [*gone, *hidden] if (gone or come) and before == kept else None


def edited_ids(policy: Policy, changes: Iterable[FileChange], tests: Collection[str]) -> set[str]:
    """The ids among `tests` of all the old tests that these changes edit. Empty if not all can be told."""
    ids, names = set[str](), _by_short_name(tests)
    for change in (each for each in changes if each.old):
        if (cases := edited_cases(policy, change)) is None:
            return set()
        for case in _outermost(cases):
            if not (own := _ids_of(case, names)):
                return set()
            ids |= own
    return ids


def likely_ids(policy: Policy, changes: Iterable[FileChange], tests: Collection[str]) -> set[str]:
    """Guess the ids of the tests that these changes add or edit, from `tests`, the base's. Empty if one has no clue."""
    ids, names, has_files = set[str](), _by_short_name(tests), any(map(file_of, tests))
    for change in changes:
        try:
            old, new = (inventory_of(policy, side).cases for side in (change.old, change.new))
        except TooComplex:
            return set()
        neighbours = ((min(own), each.name) for each in old if (own := _ids_of(each, names)))
        neighbour = next(neighbours, None)
        for case in _outermost(_without(new, old)):
            if has_files:
                separator = "::" if case.path.endswith(".py") else " > "
                ids.add(make_id(separator.join((*reversed(case.groups), case.name)), file=case.path))
            elif neighbour:
                ids.add(neighbour[0].rpartition(neighbour[1])[0] + case.name)
            else:
                return set()
    return ids


def _by_short_name(tests: Iterable[str]) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    for test in tests:
        names.setdefault(short_name(test), []).append(test)
    return names


def _ids_of(case: TestCase, names: Mapping[str, list[str]]) -> set[str]:
    return {test for test in names.get(case.name, ()) if file_of(test) in (None, case.path)}


def _outermost(cases: Iterable[TestCase]) -> Iterator[TestCase]:
    """A subtest runs with the test around it."""
    end = 0
    for case in sorted(cases, key=lambda each: each.line):
        if case.line > end:
            end = _last_line(case)
            yield case


def _declares_a_new_name(line: str, old_text: str) -> bool:
    found = _DECLARATION.fullmatch(line)
    return bool(found and found[found.lastindex or 0] not in old_text)


def _without(cases: Sequence[TestCase], others: Sequence[TestCase]) -> list[TestCase]:
    known = {(each.groups, each.name, each.code.rstrip()) for each in others}
    return [each for each in cases if (each.groups, each.name, each.code.rstrip()) not in known]


def _last_line(case: TestCase) -> int:
    return case.line + case.code.count("\n")


def _lines_outside(text: str, cases: Sequence[TestCase]) -> list[str]:
    inside = {number for case in cases for number in range(case.line, _last_line(case) + 1)}
    closing = {_last_line(case) + 1 for case in cases}
    return [
        each
        for number, line in enumerate(text.splitlines(), 1)
        if line.strip()
        and number not in inside
        and not (number in closing and line.strip(" \t});") in ("", "end"))
        for each in _one_import_a_line(line)
    ]


def _one_import_a_line(line: str) -> list[str]:
    found = _NAMES.fullmatch(line)
    return [found[1] + name for name in found[2].split(", ")] if found else [line]
