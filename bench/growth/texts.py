"""Prose and code that never repeat, drawn from what every Python has: its help texts and its library."""

import re
from functools import cache
from pathlib import Path
from pydoc_data.topics import topics
from random import Random

_PROSE = "\n".join(topics.values())
_WORDS = re.findall(r"\b[a-z]{2,}\b", _PROSE)


@cache
def _source_lines() -> list[str]:
    modules = sorted(Path(re.__file__).parents[1].glob("[a-z]*.py"))
    return [line for path in modules for line in path.read_text(errors="replace").splitlines()]


def title(random: Random) -> str:
    return " ".join(random.choices(_WORDS, k=random.randint(4, 10))).capitalize()


def prose(random: Random, characters: int) -> str:
    start = random.randrange(len(_PROSE) - characters)
    return _PROSE[start : start + characters]


def code(random: Random, lines: int) -> str:
    start = random.randrange(len(_source_lines()) - lines)
    return "".join(f"{line}\n" for line in _source_lines()[start : start + lines])
