"""Counts and lists of names, as a sentence has them."""

from collections.abc import Iterable, Sequence


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def name_list(names: Iterable[str]) -> str:
    """The first few names, for a one-line summary."""
    distinct: Sequence[str] = list(dict.fromkeys(names))
    shown = ", ".join(" ".join(name.split())[:120] for name in distinct[:3])
    return shown if len(distinct) <= 3 else f"{shown} and {len(distinct) - 3} more"
