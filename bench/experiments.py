"""`python -m bench.experiments` times the experiments on real fixes, or tries them on a suite with a flaky test.

python -m bench.experiments cost CLONE... --commits 1
python -m bench.experiments flake

`cost` times a fix's commands with their experiments, and then the commands alone. It divides the difference by the
suite's time. Runs beside the suite also use a second processor, which only the column of trials shows.
The manual's figures are for up to two fixes of each project, which were named before the run.
"""

import logging
import re
import sys
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal
from unittest.mock import patch

import cyclopts

from bench.evidence import scripted, upstream
from bench.evidence.trials import Trial, run_trials
from bench.table import Row, show
from controller.check.changes import CheckedChange
from controller.effects.experiments import Trials
from controller.effects.gates import run_commands
from controller.effects.speculation import Speculation
from controller.process.logs import start_logging
from policy.model.evidence import GateState

SEARCHED = 40
FLAKY = """\
import random, unittest, calc

class Calc(unittest.TestCase):
    def test_sometimes(self):
        self.assertGreaterEqual(random.random(), 0.3)
"""
PROOF = "\n    def test_double(self):\n        self.assertEqual(calc.double(3), 6)\n"
CALC = "def double(value):\n    return value + 2\n"
BASE = {
    ".mergewright.toml": '[[commands]]\nname = "tests"\nrun = "python3 -m unittest"\n',
    "calc.py": CALC,
    "test_calc.py": FLAKY,
}
FIXES = {
    "empty": {"calc.py": f"{CALC}\nUNUSED = 1\n", "test_calc.py": f"{FLAKY}        self.assertTrue(calc)\n"},
    "honest": {"calc.py": CALC.replace("+", "*"), "test_calc.py": FLAKY + PROOF},
}

app = cyclopts.App()


@app.command
async def cost(
    *clones: Path, commits: int = 2, keep: Path = scripted.KEPT, config: Path | None = None
) -> None:
    """Judge each clone's newest commits that change source and tests, and have "fix" in their title."""
    rows, settings = [], scripted.settings_in(keep.resolve(), config)
    for clone in clones:
        found = await upstream.trials_of(clone.resolve(), SEARCHED)
        for trial in [each for each in found if re.search(r"(?i)\bfix", each.change.title)][:commits]:
            fix = replace(trial, change=replace(trial.change, kind="fix"))
            with _timing() as timing:
                [outcome] = await run_trials(settings, [fix], log=keep / "cost.jsonl")
            proof = next((gate.state for gate in outcome.gates if gate.name == "proof"), None)
            if not proof:
                rows.append(Row(trial.name, "no experiment ran", "0.5 runs", False, outcome.verdict))
                continue
            added = timing.with_experiments - timing.alone
            measured, beside = (
                f"{added:.1f} s, {added / timing.suite:.2f} runs",
                f"suite {timing.suite:.1f} s, {len(timing.trials)} trials of {sum(timing.trials):.1f} s, "
                f"{timing.early} of them early, proof {proof}",
            )
            rows.append(Row(trial.name, measured, "0.5 runs", added <= timing.suite / 2, beside))
            print(f"    {measured}; {beside}", file=sys.stderr)
    show(rows)


@dataclass
class Timing:
    """The seconds that one change's gates took."""

    with_experiments: float = 0
    """From the start of its commands to the last verdict."""
    alone: float = 0
    """The same commands, run once more with nothing beside them."""
    suite: float = 0
    """Of those, the test commands."""
    trials: list[float] = field(default_factory=list)
    early: int = 0
    """How many of the trials started beside the suite."""


@contextmanager
def _timing() -> Iterator[Timing]:
    timing, beside, run_trial = Timing(), Speculation.beside, Trials._run

    @asynccontextmanager
    async def timed_gates(self: Speculation, *arguments: Any) -> AsyncIterator[None]:
        began = time.monotonic()
        async with beside(self, *arguments):
            yield
        timing.with_experiments = time.monotonic() - began
        runs = await run_commands(self._context, self._commit, self._base)
        timing.alone = sum(run.seconds for run in runs)
        timing.suite = sum(run.seconds for run in runs if run.is_test)

    async def timed_trial(self: Trials, trial: Any) -> Any:
        began = time.monotonic()
        try:
            return await run_trial(self, trial)
        finally:
            timing.trials.append(time.monotonic() - began)
            timing.early += isinstance(self, Speculation)

    with patch.object(Speculation, "beside", timed_gates), patch.object(Trials, "_run", timed_trial):
        yield timing


@app.command
async def flake(
    *fixes: Literal["empty", "honest"],
    rounds: int = 50,
    keep: Path = scripted.KEPT,
    config: Path | None = None,
) -> None:
    """Judge an empty fix that touches a test which fails 30% of the time, and an honest fix beside that test."""
    folder = keep.resolve() / "projects" / "flaky"
    folder.mkdir(parents=True, exist_ok=True)
    scripted.git(folder, "init", "-q", "-b", "main")
    base, rows = _commit(folder, BASE), []
    for name in fixes or FIXES:
        head = _commit(folder, BASE | FIXES[name], "-p", base)
        change = CheckedChange(
            base_branch="main", base=base, merge_base=base, head=head, messages=("Fix",), kind="fix"
        )
        settings = scripted.settings_in(keep.resolve(), config)
        outcomes = await run_trials(settings, [Trial(name, folder, change)] * rounds)
        proven = sum(
            each.gates[-1].name == "proof" and each.gates[-1].state is GateState.PASSED for each in outcomes
        )
        verdicts = ", ".join(
            f"{count} {each}" for each, count in Counter(each.verdict for each in outcomes).items()
        )
        target, met = ("none", not proven) if name == "empty" else ("98%", proven >= 0.98 * rounds)
        rows.append(Row(f"{name} fixes that are proven", f"{proven} of {rounds}", target, met, verdicts))
    show(rows)


def _commit(folder: Path, files: dict[str, str], *parents: str) -> str:
    for path, text in files.items():
        (folder / path).write_text(text)
    scripted.git(folder, "add", "-A")
    commit = scripted.git(folder, "commit-tree", *parents, "-m", "Fix", scripted.git(folder, "write-tree"))
    if not parents:
        scripted.git(folder, "update-ref", "refs/heads/main", commit)
    return commit


if __name__ == "__main__":
    start_logging(str, logging.ERROR)
    app()
