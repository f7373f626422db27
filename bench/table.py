"""One line of the benchmark table, and how it is printed."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    what: str
    measured: str
    target: str
    met: bool
    beside: str = ""


def show(rows: Iterable[Row]) -> None:
    print("| what | measured | beside | target | met |\n|---|---|---|---|---|")
    for row in rows:
        print(f"| {row.what} | {row.measured} | {row.beside} | {row.target} | {'yes' if row.met else 'no'} |")
