"""Strips the comments from code, in more languages than those whose tests can be read."""

import re
from typing import NamedTuple

from policy.languages import lexers

_MAX_INDENT = 400
_SUFFIXES = {
    lexers.PYTHON: "py pyi",
    lexers.SCRIPT: "rb sh bash pl pm r ex exs jl cr nim",
    lexers.JAVASCRIPT: "js jsx mjs cjs ts tsx mts cts vue svelte",
    lexers.GO: "go",
    lexers.RUST: "rs",
    lexers.JAVA: "java kt",
    lexers.C: "c h cc cpp cxx hpp m scala cs swift zig",
    lexers.DART: "dart groovy",
    lexers.PHP: "php",
    lexers.DASHES: "lua hs elm sql",
}
_LEXERS = {suffix: lexer for lexer, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}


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
    lexer = _LEXERS.get(_suffix(path))

    def replacement(found: re.Match[str]) -> str:
        is_comment = found["comment"] or (lexer is lexers.PYTHON and _is_docstring(found))
        return blanked(found[0]) if is_comment else found[0]

    return lexer.tokens.sub(replacement, text) if lexer else text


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
