"""PgQueuer's connection, which outlasts an outage, and the two places where we adapt its queries."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import Any, Self, TypeVar

import asyncpg  # type: ignore[import-untyped]
import structlog
from pgqueuer import AsyncpgDriver, Queries
from pgqueuer.core.tm import TaskManager
from pgqueuer.domain import models, types
from pgqueuer.ports.driver import NotifyCallback
from pgqueuer.ports.repository import EntrypointExecutionParameter

from state.errors import RETRY_SECONDS, DatabaseUnavailable
from state.postgres import connect, is_outage, unavailable

T = TypeVar("T")
log = structlog.get_logger()

GRACE_SECONDS = 5


class Line:
    """A PgQueuer driver. An error would end its manager, so a call waits until the database is back."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._connection: asyncpg.Connection | None = None
        self._listeners: list[tuple[str, NotifyCallback]] = []
        self._lock = asyncio.Lock()
        self.connected_at = 0.0
        self.shutdown = asyncio.Event()
        """Once set, calls fail instead of waiting."""

    async def fetch(self, query: str, *args: object) -> list[dict[str, object]]:
        return await self._call(lambda driver: driver.fetch(query, *args))

    async def execute(self, query: str, *args: object) -> str:
        return await self._call(lambda driver: driver.execute(query, *args))

    async def notify(self, channel: str, payload: str) -> None:
        await self._call(lambda driver: driver.notify(channel, payload))

    async def add_listener(self, channel: str, callback: NotifyCallback) -> None:
        await self._call(lambda driver: driver.add_listener(channel, callback))
        self._listeners.append((channel, callback))

    async def remove_listener(self, channel: str, callback: NotifyCallback) -> None:
        self._listeners.remove((channel, callback))
        await self._call(lambda driver: driver.remove_listener(channel, callback))

    @property
    def tm(self) -> TaskManager:
        return TaskManager()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._listeners.clear()

    def close(self) -> None:
        if self._connection:
            self._connection.terminate()
            self._connection = None

    async def _call(self, call: Callable[[AsyncpgDriver], Awaitable[T]]) -> T:
        async with self._lock:
            while True:
                try:
                    return await call(await self._driver())
                except Exception as error:
                    if self._connection and not self._connection.is_closed() and not is_outage(error):
                        raise
                    if self._connection:
                        log.warning("queue unavailable", error=str(error))
                    self.close()
                    if self.shutdown.is_set():
                        raise (
                            error if isinstance(error, DatabaseUnavailable) else unavailable(error)
                        ) from None
                await asyncio.sleep(RETRY_SECONDS)

    async def _driver(self) -> AsyncpgDriver:
        if self._connection is None:
            self._connection = await connect(self._url)
            self.connected_at = time.monotonic()
            for channel, callback in self._listeners:
                await AsyncpgDriver(self._connection).add_listener(channel, callback)
        return AsyncpgDriver(self._connection)


class OwnQueries(Queries):
    def __init__(self, line: Line, on_release: Callable[[], None]) -> None:
        super().__init__(line)
        self._line = line
        self._on_release = on_release

    async def dequeue(
        self,
        batch_size: int,
        entrypoints: dict[types.QueueEntrypoint, EntrypointExecutionParameter],
        queue_manager_id: types.QueueManagerId,
        global_concurrency_limit: int | None,
        heartbeat_timeout: timedelta,
    ) -> list[models.Job]:
        """After an outage every heartbeat is late, so the other workers get a moment to send theirs."""
        await self._line.execute("SELECT 1")
        if time.monotonic() < self._line.connected_at + GRACE_SECONDS:
            heartbeat_timeout = timedelta(days=365)
        return await super().dequeue(
            batch_size, entrypoints, queue_manager_id, global_concurrency_limit, heartbeat_timeout
        )

    async def log_jobs(self, job_status: list[tuple[models.Job, Any, Any]]) -> None:
        """PgQueuer would delete the job even if another worker has taken it over, and a third would then get it."""
        statement = f"DELETE FROM {self.qbq.qualified.queue_table} WHERE id = $1 AND queue_manager_id = $2"
        for job, _, _ in job_status:
            await self._line.execute(statement, job.id, job.queue_manager_id)
        self._on_release()
