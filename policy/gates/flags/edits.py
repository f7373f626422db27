"""Changed files as lines of source and of tests, without their comments. Every pattern here is linear."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from policy.config.keys import Policy
from policy.gates.additions import text_of
from policy.gates.file_roles import is_test_file
from policy.languages.comments import Line, blanked, has_known_comments, lines_of, without_comments
from policy.model.diff import FileChange
from policy.path_patterns import matches

MAX_LINE = 400
"""Patterns see no more of a line than this."""

_INLINE_TESTS = re.compile(
    r"^#\[cfg\(test\)\]\n(?:#\[[^\n]*+\n)?mod \w++ \{.*?(?:^\}|\Z)", re.DOTALL | re.MULTILINE
)
"""Only a test module. A function that exists only under test is source to the flags."""
SIDE_FOLDERS = (
    "/{example,examples,_examples,demo,docs,doc,bench,benches,benchmark,benchmarks,fuzz,fuzzing}/",
)
_TOOLING = (
    *SIDE_FOLDERS,
    "/{scripts,script,tools,build,dist,misc,.github}/",
    "{setup,noxfile,conftest,tasks,gulpfile,Gruntfile,bench,benchmark,*.config,*.conf,*.min,*.test-d,.*rc}.*",
    "{build.rs,generate.*}",
)


@dataclass(frozen=True)
class Edit:
    """One changed file. Its role is `tooling` for code that does not ship, and `other` for what is not code."""

    change: FileChange
    role: Literal["source", "test", "tooling", "other"]

    @property
    def path(self) -> str:
        return self.change.path

    @property
    def suffix(self) -> str:
        return self.path.rpartition(".")[2].lower()

    @cached_property
    def old(self) -> list[Line]:
        return self._parts[0][0]

    @cached_property
    def new(self) -> list[Line]:
        return self._parts[1][0]

    @cached_property
    def added(self) -> list[Line]:
        return added_lines(self.old, self.new)

    @cached_property
    def added_to_tests(self) -> list[Line]:
        return self.added if self.role == "test" else added_lines(self._parts[0][1], self._parts[1][1])

    @cached_property
    def _parts(self) -> list[tuple[list[Line], list[Line]]]:
        """For each side, its code and apart from that the tests that Rust keeps in the same file."""
        parts = []
        for side in (self.change.old, self.change.new):
            code = without_comments(text_of(side), self.path)
            has_inline = self.suffix == "rs" and self.role == "source"
            rest = _INLINE_TESTS.sub(lambda found: blanked(found[0]), code) if has_inline else code
            lines = lines_of(rest)
            parts.append((lines, sorted(set(lines_of(code)) - set(lines)) if has_inline else []))
        return parts


def edits_of(policy: Policy, changes: Sequence[FileChange]) -> list[Edit]:
    def edit(change: FileChange) -> Edit:
        if (side := change.new or change.old) and is_test_file(policy, side):
            return Edit(change, "test")
        is_loaded = all(side.content is not None for side in (change.old, change.new) if side)
        if not is_loaded or not has_known_comments(change.path):
            return Edit(change, "other")
        return Edit(change, "tooling" if matches(_TOOLING, change.path) else "source")

    return [edit(change) for change in changes]


def added_lines(old: Sequence[Line], new: Sequence[Line]) -> list[Line]:
    """The lines that are new, cut to length. One that only moved, or is indented differently, is not."""
    spare, added = Counter(line.text.strip() for line in old), []
    for number, text in new:
        spare[text.strip()] -= 1
        if spare[text.strip()] < 0:
            added.append(Line(number, text[:MAX_LINE]))
    return added


def quoted(text: str) -> str:
    return f"`{' '.join(text.replace('`', '').split())[:100]}`"
