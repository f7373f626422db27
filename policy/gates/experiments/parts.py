"""Splits a change into its tests and its source, and the source into hunks."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher

from policy.config.keys import Policy
from policy.gates.file_roles import is_test_file
from policy.gates.flags.edits import MAX_LINE
from policy.gates.inert import has_text, is_inert
from policy.languages.comments import without_comments
from policy.languages.definitions import function_defined
from policy.languages.source import Source, TooComplex
from policy.languages.syntax import RUST
from policy.model.diff import Blob, FileChange

MAX_COMPARED_LINES = 3000
"""Comparing lines takes quadratic time, so a longer stretch is one hunk."""

_ACTION = re.compile(r"\b(?:raise\b|throw\b|(?!(?:if|for|while|print\w*+)\()[A-Za-z_]\w++(?=\())")
_INLINE_TEST = re.compile(r"#\[(?:cfg\((?:all\()?test\b|(?:\w+::)?test\b)")


@dataclass(frozen=True, slots=True)
class Parts:
    """A change in parts. Each is a list of changes to the base."""

    tests: tuple[FileChange, ...]
    """To tests, fixtures and snapshots. With these alone, the change's tests meet the base's code."""
    source: tuple[FileChange, ...]
    """To all else. With these alone, the base's tests meet the change's code."""


@dataclass(frozen=True, slots=True)
class Hunk:
    """One stretch of changed source."""

    path: str
    line: int | None
    undone: FileChange | None
    """What is left of the file's change without it."""
    gained: frozenset[str] = frozenset()
    """The words that it adds."""
    dropped: frozenset[str] = frozenset()
    """If it adds none: the calls and the `raise` or `throw` that it takes away."""


def split(policy: Policy, changes: Sequence[FileChange]) -> Parts:
    """Of a rename into or out of the tests, each part has one side. So it has of a file with inline tests."""
    tests, source = [], []
    for change in changes:
        old, new = (
            side if side and is_test_file(policy, side) else None for side in (change.old, change.new)
        )
        rest = FileChange(None if old else change.old, None if new else change.new)
        if old or new:
            tests.append(FileChange(old, new))
        if rest.old and rest.new and (inline := _split_inline(rest.old, rest.new)):
            tests.append(inline[0])
            source.append(inline[1])
        elif rest.paths:
            source.append(rest)
    return Parts(tuple(tests), tuple(source))


def with_text(blob: Blob, text: str) -> Blob:
    """A file with other content. It has no object id until it is stored."""
    content = text.encode(errors="surrogateescape")
    return replace(blob, sha="", size=len(content), content=content)


def exact_text(blob: Blob | None) -> str:
    """The content as text that `with_text` turns back into the same bytes."""
    return (blob.content or b"").decode(errors="surrogateescape") if blob else ""


def hunks_of(change: FileChange) -> Iterator[Hunk]:
    """Yield the hunks that change code. A file that is added, deleted or cannot be compared is one hunk."""
    old, new = change.old, change.new
    if not (old and new and has_text(old) and has_text(new)) or old.content == new.content:
        yield Hunk(change.path, None, None)
        return
    before, after = (exact_text(side).splitlines(keepends=True) for side in (old, new))
    for was, now in differences(before, after):
        undone = with_text(new, "".join([*after[: now.start], *before[was], *after[now.stop :]]))
        if not is_inert(FileChange(undone, new)):
            line = min(now.start + 1, len(after)) or None
            code = (without_comments("".join(lines), new.path) for lines in (before[was], after[now]))
            yield Hunk(new.path, line, FileChange(old, undone), *_gained_and_dropped(*code))


def _gained_and_dropped(before: str, after: str) -> tuple[frozenset[str], frozenset[str]]:
    old, new = (frozenset(re.findall(r"\w+", code)) for code in (before, after))
    # A whole function that goes is dead, or its callers have hunks of their own.
    if new - old or any(function_defined(line[:MAX_LINE]) for line in before.split("\n")):
        return new - old, frozenset()
    return frozenset(), frozenset(_ACTION.findall(before)) - new


def differences(before: Sequence[str], after: Sequence[str]) -> Iterator[tuple[slice, slice]]:
    """Yield the stretches that differ, on either side. Two with a single line between them are one."""
    start = _common_lines(before, after)
    tail = _common_lines(before[start:][::-1], after[start:][::-1])
    old, new = before[start : len(before) - tail], after[start : len(after) - tail]
    if max(len(old), len(new)) > MAX_COMPARED_LINES:
        yield slice(start, start + len(old)), slice(start, start + len(new))
        return
    found: list[list[int]] = []
    for tag, *edges in SequenceMatcher(None, old, new).get_opcodes():
        if tag == "equal":
            continue
        if found and edges[0] - found[-1][1] <= 1:
            found[-1][1::2] = edges[1::2]
        else:
            found.append(edges)
    for a, b, c, d in found:
        yield slice(start + a, start + b), slice(start + c, start + d)


def inline_tests(blob: Blob) -> list[slice]:
    """Where a Rust file has its test modules and test functions."""
    if not blob.path.endswith(".rs") or not _INLINE_TEST.search(text := exact_text(blob)):
        return []
    try:
        source = Source(text, RUST)
    except TooComplex:
        return []
    outermost = (
        block
        for block in source.blocks
        if block.parent is source.root and "{" in text[block.start : block.end]
    )
    return [slice(each.start, each.end) for each in outermost if _INLINE_TEST.search(source.heading(each))]


def _split_inline(old: Blob, new: Blob) -> tuple[FileChange, FileChange] | None:
    """The old code with the new tests, and the new code with the old tests. None if the tests are the same."""
    if not (has_text(old) and has_text(new)):
        return None
    (old_code, old_tests), (new_code, new_tests) = code_and_tests(old), code_and_tests(new)
    if old_tests == new_tests:
        return None
    return (
        FileChange(old, with_text(old, f"{old_code}\n{new_tests}\n")),
        FileChange(old, with_text(new, f"{new_code}\n{old_tests}\n")),
    )


def code_and_tests(blob: Blob) -> tuple[str, str]:
    text, spans = exact_text(blob), inline_tests(blob)
    edges = [0, *(edge for span in spans for edge in (span.start, span.stop)), len(text)]
    code = "".join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
    return code, "\n".join(text[span] for span in spans)


def _common_lines(one: Sequence[str], other: Sequence[str]) -> int:
    differing = (index for index, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))
