"""The `Database` protocol, and its implementation on SQLite."""

import asyncio
import sqlite3
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Protocol, TypeVar

from sqlalchemy import URL, Connection, Engine, Insert, Table, create_engine, event
from sqlalchemy.dialects import sqlite
from sqlalchemy.exc import DatabaseError
from sqlalchemy.ext.asyncio import create_async_engine

from state.errors import DatabaseUnavailable

T = TypeVar("T")

BUSY_SECONDS = 30


class Database(Protocol):
    """Runs work, a function of a connection, in a transaction: perhaps twice, and on another thread."""

    async def read(self, work: Callable[[Connection], T]) -> T: ...

    async def write(self, work: Callable[[Connection], T]) -> T:
        """Return once the transaction is durable."""

    async def write_without_timeout(self, work: Callable[[Connection], T]) -> T:
        """Write with no limit of time, for work that grows with the database."""

    def insert_if_new(self, table: Table) -> Insert: ...

    def advisory_lock(self, connection: Connection, subject: str) -> None:
        """Take the lock named `subject`, and hold it until the transaction ends."""

    async def aclose(self) -> None: ...


def shielded(work: Coroutine[Any, Any, T], among: set[asyncio.Task[Any]]) -> Awaitable[T]:
    """Run `work` to its end, tracked in `among`, even if the caller is cancelled. Its error is then dropped."""

    def ended(task: asyncio.Task[T]) -> None:
        among.discard(task)
        if not task.cancelled():
            task.exception()

    among.add(task := asyncio.create_task(work))
    task.add_done_callback(ended)
    return asyncio.shield(task)


Queued = tuple[Callable[[Connection], Any], "asyncio.Future[Any]"]


class Sqlite:
    """The database for one machine. Its one writer commits together all work that came during the last commit."""

    def __init__(self, path: Path) -> None:
        if not path.exists():
            path.touch(mode=0o600)
        self._path = path
        url, options = URL.create("sqlite", database=str(path)), {"timeout": BUSY_SECONDS}
        # Each connection has a thread and a page cache of its own, so a burst of reads queues for a few.
        self._readers = create_async_engine(
            url.set(drivername="sqlite+aiosqlite"), connect_args=options, max_overflow=0, pool_timeout=None
        )
        self._writer = create_engine(url, connect_args=options)
        _configure(self._writer)
        _configure(self._readers.sync_engine)
        event.listen(self._readers.sync_engine, "begin", lambda reader: reader.exec_driver_sql("BEGIN"))
        # The writer is synchronous: a batch costs one thread switch, where aiosqlite makes several a statement.
        self._thread = ThreadPoolExecutor(1, "sqlite-writer")
        self._queue: list[Queued] = []
        self._reading: set[asyncio.Task[Any]] = set()
        self._writing: asyncio.Task[None] | None = None

    async def read(self, work: Callable[[Connection], T]) -> T:
        # A connection that is abandoned half way through a statement would be lost to the pool.
        return await shielded(self._read(work), self._reading)

    async def _read(self, work: Callable[[Connection], T]) -> T:
        try:
            async with self._readers.connect() as connection:
                return await connection.run_sync(work)
        except DatabaseError as error:
            raise outage_at(self._path, error) or error from None

    async def write(self, work: Callable[[Connection], T]) -> T:
        done: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._queue.append((work, done))
        if self._writing is None or self._writing.done():
            self._writing = asyncio.create_task(self._write_all())
        return await done

    async def write_without_timeout(self, work: Callable[[Connection], T]) -> T:
        return await self.write(work)

    async def _write_all(self) -> None:
        limit: int | None = None
        while self._queue:
            batch, limit = self._queue[:limit], None
            del self._queue[: len(batch)]
            results: list[object] = []
            try:
                await asyncio.get_running_loop().run_in_executor(self._thread, self._commit, batch, results)
            except Exception as error:
                outage = outage_at(self._path, error)
                if outage or len(results) == len(batch):
                    _fail(batch, outage or error)
                elif results:
                    # The error may depend on the earlier work that it rolled back, so commit that first, alone.
                    self._queue[:0], limit = batch, len(results)
                else:
                    _fail(batch[:1], error)
                    self._queue[:0] = batch[1:]
            else:
                for (_, done), result in zip(batch, results, strict=True):
                    with suppress(asyncio.InvalidStateError):
                        done.set_result(result)

    def _commit(self, batch: list[Queued], results: list[object]) -> None:
        with self._writer.begin() as connection:
            # On the driver's cursor, since an event listener would slow every statement of webhook intake.
            connection.connection.cursor().execute("BEGIN IMMEDIATE")
            for work, _ in batch:
                results.append(work(connection))

    def insert_if_new(self, table: Table) -> Insert:
        return _insert_if_new(table)

    def advisory_lock(self, connection: Connection, subject: str) -> None:
        """There is only one writer."""

    async def aclose(self) -> None:
        await asyncio.gather(*self._reading, return_exceptions=True)
        if self._writing:
            await self._writing
        await self._readers.dispose()
        await asyncio.get_running_loop().run_in_executor(self._thread, self._writer.dispose)
        self._thread.shutdown()


@cache
def _insert_if_new(table: Table) -> Insert:
    return sqlite.insert(table).on_conflict_do_nothing()


def outage_at(path: Path, error: Exception) -> DatabaseUnavailable | None:
    """Translate an error of the file or its disk. Return None for an error of a statement."""
    cause = error.orig if isinstance(error, DatabaseError) else error
    if type(cause) not in (sqlite3.OperationalError, sqlite3.DatabaseError):
        return None
    return DatabaseUnavailable(f"{path} cannot be used: {cause}. Check the file, and its disk's free space.")


def _fail(batch: list[Queued], error: Exception) -> None:
    for _, done in batch:
        with suppress(asyncio.InvalidStateError):
            done.set_exception(error)


def _configure(engine: Engine) -> None:
    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        # The driver would begin only before the first write, too late for a read that the write depends on.
        connection.isolation_level = None
        cursor = connection.cursor()
        for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON"):
            cursor.execute(f"PRAGMA {pragma}")
        cursor.close()
