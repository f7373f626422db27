"""How each language spells comments and strings. Every pattern is linear, since the text comes from an agent."""

import re
from dataclasses import dataclass
from functools import cached_property

UNTIL_QUOTE = r'"(?:[^"\\\n]++|\\[\s\S])*+'
"""A string in double quotes, up to the one that closes it."""

_DOUBLE = f'{UNTIL_QUOTE}"?'
_QUOTED = _DOUBLE + "|" + _DOUBLE.replace('"', "'")
_TRIPLE = r'"""(?:[^"\\]++|\\[\s\S]|"(?!""))*+(?:""")?'
_CHARACTER = r"'(?:[^'\\\n]|\\[^\n][^'\n]{0,8}+)'"
_JS_REGEX = r"/(?:(?<=[(,=:]/)|(?<=[(,=:] /))(?:[^/\\\n\[]|\\.|\[[^\]\n]{0,80}+\]){1,200}+/"
_SLASHES = r"//[^\n]*+|/\*(?:[^*]++|\*(?!/))*+(?:\*/)?"


@dataclass(frozen=True)
class Lexer:
    """The patterns that tell comments and strings from the rest of the code."""

    comment: str
    string: str = _QUOTED
    """An unclosed string must still match, or the search for its end is repeated."""

    @cached_property
    def tokens(self) -> re.Pattern[str]:
        """Matches a string, or a comment as the group `comment`."""
        return re.compile(f"(?P<comment>{self.comment})|{self.string}", re.MULTILINE)


PYTHON = Lexer(r"#[^\n]*+", "|".join((_TRIPLE, _TRIPLE.replace('"', "'"), _QUOTED)))
# A backslash outside a string is in a regular expression whose start was not recognised.
JAVASCRIPT = Lexer(_SLASHES, rf"{_QUOTED}|`(?:[^`\\]++|\\[\s\S])*+`?|{_JS_REGEX}|\\.")
GO = Lexer(rf"(?!//go:(?:build|embed)|// \+build)(?:{_SLASHES})", rf"{_QUOTED}|`[^`]*+`?")
"""Takes build tags and embedded files for code, since they decide what is compiled."""
RUST = Lexer(
    _SLASHES,
    r'\bb?r(?P<fence>#{0,255}+)"(?:[^"]++|"(?!(?P=fence)))*+(?:"(?P=fence))?'
    rf'|"(?:[^"\\]++|\\[\s\S])*+"?|{_CHARACTER}',
)
C = Lexer(_SLASHES, f"{_DOUBLE}|{_CHARACTER}")
JAVA = Lexer(_SLASHES, f"{_TRIPLE}|{C.string}")
DART = Lexer(_SLASHES, PYTHON.string)
PHP = Lexer(rf"{_SLASHES}|#(?!\[)[^\n]*+")
RUBY = Lexer(r"#[^\n]*+|^=begin(?:\n(?!=end)|.)*+")
"""Takes all that may be a comment for one, so that a test which is commented out never counts."""
SCRIPT = Lexer(r"(?<![$\w/])#(?!\{)[^\n]*+")
"""Leaves a `#` that may be code, as in `$#` or a heredoc's `#{name}`, so that an edit there always counts."""
DASHES = Lexer(r"--[^\n]*+", _DOUBLE)
UNKNOWN = Lexer(r"^[ \t]*+(?:#|//|-- )[^\n]*+")
