"""Syntax highlighting and line numbers for the page's diffs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby, pairwise

from markupsafe import Markup
from pygments import highlight
from pygments.formatters.html import HtmlFormatter
from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class_for_filename

from policy.text.characters import reveal_invisible
from policy.text.patches import FilePatch

MAX_HIGHLIGHTED = 200_000
MAX_HIGHLIGHTED_LINE = 500
"""Some lexers need far more than linear time for a long line."""
_FORMATTER = HtmlFormatter(nowrap=True)
_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)")
_KINDS = {"+": "added", "-": "removed", " ": "same"}
_NOTES = ("new file", "deleted file", "old mode", "new mode", "rename from", "Binary files")


@dataclass(slots=True)
class DiffLine:
    """One line of a diff, with its old and new line numbers. A line that is not code is of the kind "hunk"."""

    kind: str
    text: str
    old: int | None = None
    new: int | None = None
    ending: str = ""
    """CRLF or LF, for a changed line of a file that has both, since nothing else may tell it from another."""


@dataclass(slots=True)
class DiffFile:
    """One file of a diff, ready for the template."""

    path: str
    notes: list[str]
    lines: list[DiffLine]
    patch: FilePatch


def highlight_diff(patches: Sequence[FilePatch]) -> list[DiffFile]:
    files, remaining = [_file(patch) for patch in patches], MAX_HIGHLIGHTED
    for file in files:
        lengths = [len(line.text) for line in file.lines if line.kind != "hunk"]
        if lengths and sum(lengths) <= remaining and max(lengths) <= MAX_HIGHLIGHTED_LINE:
            remaining -= sum(lengths)
            # One hunk at a time, so that a string left open in one does not colour the next.
            for is_code, lines in groupby(file.lines, lambda line: line.kind != "hunk"):
                if is_code:
                    _colour(file.path, list(lines))
    return files


def _file(patch: FilePatch) -> DiffFile:
    notes = [
        "binary" if text.startswith("Binary") else _escape_hidden(text).replace("file mode 100644", "file")
        for text in patch.header.split("\n")
        if text.startswith(_NOTES)
    ]
    lines, old, new, endings = [], 0, 0, _endings(patch.lines)
    if is_mixed := {"CRLF", "LF"} <= set(endings):
        notes.append("line endings differ")
    for text, ending in zip(patch.lines, endings, strict=True):
        if hunk := _HUNK.match(text):
            old, new = int(hunk[1]), int(hunk[2])
        if kind := _KINDS.get(text[:1]):
            in_old, in_new, code = (
                kind != "added",
                kind != "removed",
                text[1 : -1 if ending == "CRLF" else None],
            )
            numbers, shown = (old if in_old else None, new if in_new else None), is_mixed and kind != "same"
            lines.append(DiffLine(kind, _escape_hidden(code), *numbers, ending if shown else ""))
            old, new = old + in_old, new + in_new
        else:
            lines.append(DiffLine("hunk", _escape_hidden(text)))
    return DiffFile(_escape_hidden(patch.paths[-1]), notes, lines, patch)


def _endings(lines: Sequence[str]) -> list[str]:
    """A line that git follows with "No newline at end of file" has none."""
    return [
        "" if text[:1] not in _KINDS or after.startswith("\\ No") else "CRLF" if text.endswith("\r") else "LF"
        for text, after in pairwise((*lines, ""))
    ]


def _escape_hidden(text: str) -> str:
    return reveal_invisible(text, "\u27e8U+{:04X}\u27e9")


def _colour(path: str, lines: list[DiffLine]) -> None:
    if lexer := _lexer(path.rpartition("/")[2]):
        html = highlight("".join(f"{line.text}\n" for line in lines), lexer, _FORMATTER)
        coloured = html.split("\n")[:-1]
        if len(coloured) == len(lines):
            for line, text in zip(lines, coloured, strict=True):
                line.text = Markup(text)


@lru_cache(maxsize=256)
def _lexer(name: str) -> Lexer | None:
    found = find_lexer_class_for_filename(name)
    return found(stripnl=False) if found else None
