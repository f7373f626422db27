"""A local clone whose files, tests, history and newest change are all in proportion to a scale."""

from pathlib import Path
from random import Random

from bench.growth import texts
from demo import project
from tests.support.repos import make_repo

# Each of these is multiplied by the scale.
MODULES, COMMITS, FILES = 100, 20, 6
LINES_A_FILE, TESTS_A_FIX = 50, 10
BRANCH = "topic"


def fixed_sample() -> dict[str, str]:
    files = project.files()
    return files | {"durations.py": files["durations.py"].replace("total = int(", "total += int(")}


def new_files(random: Random, count: int) -> dict[str, str]:
    return {f"part_{number}.py": texts.code(random, LINES_A_FILE) for number in range(count)}


def _unit(number: int, operator: str) -> dict[str, str]:
    return {f"units/unit_{number}.py": f"def convert(amount):\n    return amount {operator} {number + 3}\n"}


def _fix(number: int) -> dict[str, str]:
    """It mends one unit, and brings tests that fail without it."""
    tests = "".join(
        f"\n    def test_{amount}(self):\n        self.assertEqual(convert({amount}), {amount * (number + 3)})\n"
        for amount in range(2, TESTS_A_FIX + 2)
    )
    heading = (
        f"import unittest\n\nfrom units.unit_{number} import convert\n\n\nclass Unit(unittest.TestCase):"
    )
    return _unit(number, "*") | {f"tests/test_unit_{number}.py": heading + tests}


def _commit(branch: str, message: str, files: dict[str, str], parent: str = "") -> str:
    """For `git fast-import`."""
    edits = (f"M 100644 inline {path}\ndata {len(text.encode())}\n{text}\n" for path, text in files.items())
    author = "committer maintainer <maintainer@example.com> 0 +0000"
    start = f"from refs/heads/{parent}\n" if parent else ""
    return f"commit refs/heads/{branch}\n{author}\ndata {len(message)}\n{message}\n{start}{''.join(edits)}"


def make_clone(path: Path, scale: int) -> None:
    """Each commit of `main` is a fix with its tests. `BRANCH` has one more, with new files beside it."""
    units = {name: text for number in range(MODULES * scale) for name, text in _unit(number, "+").items()}
    last = COMMITS * scale
    commits = [
        _commit("main", "Start", fixed_sample() | units),
        *(_commit("main", f"Fix the factor of unit {number}", _fix(number)) for number in range(last)),
        _commit(BRANCH, "Fix one more unit", _fix(last) | new_files(Random(0), FILES * scale - 2), "main"),
    ]
    repo = make_repo(path)
    repo.git("fast-import", "--quiet", stdin="".join(commits).encode())
    repo.git("reset", "-q", "--hard")
