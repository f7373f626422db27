"""Strips the comments from code, in more languages than those whose tests can be read."""

import re
from typing import NamedTuple

_MAX_INDENT = 400
_DOUBLE = r'"(?:\\.|[^"\\\n])*+"?'
_SINGLE = r"'(?:\\.|[^'\\\n])*+'?"
_SLASHES = r"//[^\n]*+|/\*.*?(?:\*/|\Z)"
_TRIPLE = r"\"\"\".*?(?:\"\"\"|\Z)|'''.*?(?:'''|\Z)"
_SYNTAXES = {
    "py pyi": (r"#[^\n]*+", f"{_TRIPLE}|{_DOUBLE}|{_SINGLE}"),
    "rb sh bash pl pm r ex exs jl cr nim": (r"(?<![$\w/])#(?!\{)[^\n]*+", f"{_DOUBLE}|{_SINGLE}"),
    "js jsx mjs cjs ts tsx mts cts vue svelte go": (
        _SLASHES,
        rf"\\.|`(?:\\.|[^`\\])*+`?|{_DOUBLE}|{_SINGLE}",
    ),
    "rs c h cc cpp cxx hpp m java kt scala groovy cs swift dart zig": (
        _SLASHES,
        rf"{_DOUBLE}|'(?:\\.|[^'\\])'",
    ),
    "php": (rf"{_SLASHES}|#(?!\[)[^\n]*+", f"{_DOUBLE}|{_SINGLE}"),
    "lua hs elm sql": (r"--[^\n]*+", _DOUBLE),
}
_LEXERS = {
    suffix: re.compile(f"(?P<comment>{comment})|{string}", re.DOTALL)
    for suffixes, (comment, string) in _SYNTAXES.items()
    for suffix in suffixes.split()
}


class Line(NamedTuple):
    """A line that is not blank."""

    number: int
    text: str


def lines_of(text: str) -> list[Line]:
    return [Line(number, line.rstrip()) for number, line in enumerate(text.split("\n"), 1) if line.strip()]


def has_known_comments(path: str) -> bool:
    return _suffix(path) in _LEXERS


def without_comments(text: str, path: str) -> str:
    """The same lines without comments and docstrings. A language that is not known here keeps them."""

    def replacement(found: re.Match[str]) -> str:
        return blanked(found[0]) if found["comment"] or _is_docstring(found) else found[0]

    return _LEXERS[_suffix(path)].sub(replacement, text) if has_known_comments(path) else text


def _suffix(path: str) -> str:
    return path.rpartition(".")[2].lower()


def _is_docstring(found: re.Match[str]) -> bool:
    if not found[0].startswith(('"""', "'''")):
        return False
    before = found.string[max(found.start() - _MAX_INDENT, 0) : found.start()].removesuffix("r")
    return not before.rpartition("\n")[2].strip() and not before.rstrip().endswith(tuple("(,=[+\\{"))


def blanked(text: str) -> str:
    """Only its line ends, so that the lines after it keep their numbers."""
    return "\n" * text.count("\n")
