"""One thing to time, and how it fared."""

import resource
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from statistics import median
from time import perf_counter, process_time
from typing import Literal, NamedTuple

from sqlalchemy import Engine, event

from bench.growth.installation import Installation, Stage

MAX_AGAINST_JOB = 1.5
SURE_ROUNDS, MAX_ROUNDS, ENOUGH_SECONDS, LONG_SECONDS = 3, 9, 0.3, 1
Group = Literal["routes", "pages", "commands", "jobs", "background jobs"]
Action = Callable[[], Awaitable[object]]

_COUNTS = Counter[str]()


@dataclass(frozen=True)
class Probe:
    group: Group
    name: str
    """As the application lists it."""
    arrange: Callable[[Installation], Awaitable[Action]]
    """Only the action that it returns is timed."""
    variant: str = ""
    grows_with: str = ""
    """What its job is linear in. Without one, the job is constant."""
    stage: Stage = Stage.ANSWERING

    def __str__(self) -> str:
        return f"`{self.name.replace('/api/autonomous', '…')}`" + (f" {self.variant}" if self.variant else "")


class Cost(NamedTuple):
    """What an action used."""

    seconds: float
    cpu_seconds: float
    """Of this process, which holds the server and the forge, and of those that it starts. Sandboxes are left out."""
    statements: float
    """The SQL statements of this process."""
    forge_requests: float


@dataclass(frozen=True)
class Timing:
    probe: Probe
    usual: Cost
    large: Cost
    scale: int

    @property
    def growth(self) -> float:
        return self.large.cpu_seconds / self.usual.cpu_seconds

    @property
    def against_job(self) -> float:
        return self.growth / (self.scale if self.probe.grows_with else 1)

    @property
    def is_met(self) -> bool:
        return self.against_job <= MAX_AGAINST_JOB


def count_statements() -> None:
    """Call it once, before any database is opened."""
    event.listen(Engine, "before_cursor_execute", lambda *_: _COUNTS.update(["statements"]))


async def time(probe: Probe, installations: Sequence[Installation]) -> Timing:
    """The sizes take turns, so that a busy moment meets both. What is slow runs once, unless it seems to grow."""
    rounds: list[list[Cost]] = []
    while True:
        rounds.append([await _once(probe, each) for each in installations])
        timing = Timing(probe, *map(_median, zip(*rounds, strict=True)), installations[-1].scale)
        spent = sum(each.cpu_seconds for costs in rounds for each in costs)
        is_sure = len(rounds) >= SURE_ROUNDS or (spent >= LONG_SECONDS and timing.is_met)
        if len(rounds) == MAX_ROUNDS or (is_sure and spent >= ENOUGH_SECONDS):
            return timing


def _median(costs: Sequence[Cost]) -> Cost:
    return Cost(*map(median, zip(*costs, strict=True)))


def _so_far(installation: Installation) -> Cost:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu_seconds = process_time() + children.ru_utime + children.ru_stime
    return Cost(perf_counter(), cpu_seconds, _COUNTS["statements"], len(installation.world.github.calls))


async def _once(probe: Probe, installation: Installation) -> Cost:
    await installation.reach(probe.stage)
    action = await probe.arrange(installation)
    before = _so_far(installation)
    await action()
    return Cost(*(now - then for now, then in zip(_so_far(installation), before, strict=True)))
