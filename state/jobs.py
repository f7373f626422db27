"""How rows reach the workers. Rows say what is due; a dispatcher only gets it looked at soon."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Literal, NamedTuple, Protocol

from sqlalchemy import Column, Connection, func, select

from state.tables import deliveries, polls, workflows

JobKind = Literal["workflow", "task", "delivery", "poll"]
SHORT_JOBS_AT_ONCE = 32
"""In one process. Tasks have the scheduler's cap instead, so that a stop never waits behind one."""


class Job(NamedTuple):
    kind: JobKind
    key: str


Handler = Callable[[Job], Awaitable[None]]


class Dispatcher(Protocol):
    """Never runs one job twice at once, and runs it again if it was scheduled while it ran."""

    def schedule(self, job: Job, at: float = 0) -> None:
        """A hint, given after the commit. A lost one costs time only: the sweep finds the row."""

    @property
    def running(self) -> dict[Job, asyncio.Task[None]]:
        """In this process."""

    async def run(self, handle: Handler) -> None:
        """Until cancelled, which cancels the running jobs too."""

    async def drain(self, seconds: float) -> None:
        """Starts no more jobs, and waits that long at most for the running ones."""


TIMERS: tuple[tuple[JobKind, Column[str]], ...] = (
    ("workflow", workflows.c.id),
    ("delivery", deliveries.c.id),
    ("poll", polls.c.place),
)


def due_jobs(connection: Connection, now: float) -> tuple[list[Job], float | None]:
    """The jobs that should be running, and when the next one is due."""
    jobs = [Job("task", id) for id in connection.scalars(select(workflows.c.id).where(workflows.c.task >= 0))]
    times = []
    for kind, key in TIMERS:
        due_at = key.table.c.due_at
        jobs += [Job(kind, each) for each in connection.scalars(select(key).where(due_at <= now))]
        times.append(connection.scalar(select(func.min(due_at)).where(due_at > now)))
    return jobs, min((time for time in times if time is not None), default=None)
