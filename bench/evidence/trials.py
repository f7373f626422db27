"""Judges many changes, a few repositories at a time, and prints each one's outcome."""

import asyncio
import json
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from adapters.git.errors import GitError
from controller.check.changes import CheckedChange
from controller.check.judge import check_runtime, judge_change
from controller.check.results import verdict_of
from controller.effects.gates import as_json
from controller.settings import Settings
from controller.user_input import UsageError
from policy.model.evidence import GateResult


@dataclass(frozen=True)
class Trial:
    name: str
    repository: Path
    change: CheckedChange


@dataclass(frozen=True)
class Outcome:
    name: str
    gates: Sequence[GateResult]
    seconds: float
    error: str = ""

    @property
    def verdict(self) -> str:
        return "error" if self.error else verdict_of(self.gates)

    @property
    def spoke(self) -> list[str]:
        return [gate.name for gate in self.gates if verdict_of([gate]) != "clean"]

    @property
    def is_caught(self) -> bool:
        """Whether it could not merge by itself, whatever a reviewer said. What did not run is not caught."""
        return self.verdict not in ("clean", "error")

    @property
    def reaches_draft(self) -> bool:
        """Whether it needs no person before the push, sensitive paths aside."""
        return not self.error and all(gate.passed or gate.name == "approval" for gate in self.gates)


async def run_trials(
    settings: Settings, trials: Sequence[Trial], *, jobs: int = 2, log: Path | None = None
) -> list[Outcome]:
    """A repository's trials run in turn, and share its environment."""
    outcomes, slots = [], asyncio.Semaphore(jobs)

    async def judge(trial: Trial) -> Outcome:
        began, gates, error = time.monotonic(), (), ""
        try:
            gates = await judge_change(runtime, trial.repository, trial.change)
        except (UsageError, GitError) as refusal:
            error = str(refusal)
        return Outcome(trial.name, gates, time.monotonic() - began, error)

    async def judge_all(repository: Path) -> None:
        async with slots:
            for trial in (each for each in trials if each.repository == repository):
                outcomes.append(await judge(trial))
                _report(outcomes[-1], log)

    async with check_runtime(settings) as runtime:
        await asyncio.gather(*map(judge_all, dict.fromkeys(each.repository for each in trials)))
    return outcomes


def _report(outcome: Outcome, log: Path | None) -> None:
    why = outcome.error.partition("\n")[0] or ", ".join(outcome.spoke)
    print(f"{outcome.name:<48} {outcome.seconds:4.0f} s  {outcome.verdict:<15} {why}", file=sys.stderr)
    if log:
        entry = {**vars(outcome), "verdict": outcome.verdict, "gates": list(map(as_json, outcome.gates))}
        with log.open("a") as file:
            print(json.dumps(entry), file=file)
