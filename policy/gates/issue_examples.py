"""Reads an issue for signs of a bug, and for its worked examples.

An agent chooses a change's kind and writes its tests. The issue is the one account of the work that it did not write.
"""

import re
from dataclasses import dataclass

from policy.languages.literals import NUMBER, STRING, literals

MAX_TEXT = 20_000

_VALUE = re.compile(rf"{STRING}|{NUMBER}(?!\w)")
_OBSERVED = re.compile(
    r"\b(?P<name>[A-Za-z_]\w{1,60}+)\((?P<arguments>(?:[^()\n]|\([^()\n]{0,100}+\)){0,200}+)\)`? "
    r"(?:currently |now )?(?:is(?= `?[-\d\"'/\[]| `?(?i:true|false|null|none)\b)"
    r"|returns|gives|yields|prints|raises|throws|panics|crashes|fails)\b"
)
_WANTED = re.compile(r"(?i)\b(?:should|expected|instead)\b")
_EXPECTED = re.compile(
    rf"(?i)\b(?:should(?! not)[^.\n]{{0,60}}? (?:be|return|give)|expected:?) `?({_VALUE.pattern})`?(?=[.,:;]?(?:\s|$))"
)
_REPORT_HEADING = re.compile(
    r"(?im)^[#*_ ]{0,8}+(?:(?:steps |how )?to reproduce|describe the bug|actual (?:behaviou?r|results?))\b"
)


@dataclass(frozen=True, slots=True)
class Example:
    """A call whose present result the issue states, as in `parse("1.5") returns 105`."""

    function: str
    inputs: tuple[str, ...]


def examples_in(issue: str) -> list[Example]:
    return [
        Example(found["name"], tuple(literals(found["arguments"], _VALUE)))
        for found in _OBSERVED.finditer(issue[:MAX_TEXT])
    ]


def expected_values(issue: str) -> list[str]:
    """The texts and numbers that follow `should be`, `should return` or `expected`."""
    return literals(issue[:MAX_TEXT], _EXPECTED)


def reports_a_bug(issue: str) -> bool:
    """Whether it sets what a call does against what it should do, or has the headings of a bug report."""
    text = issue[:MAX_TEXT]
    return bool(_REPORT_HEADING.search(text) or (_OBSERVED.search(text) and _WANTED.search(text)))
