"""Copies whole databases: backups, which are always SQLite files, and the move to PostgreSQL."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import aclosing, closing, contextmanager
from pathlib import Path

from sqlalchemy import URL, Connection, Insert, NullPool, Table, create_engine, func, insert, select

from policy.errors import Refused
from state import migrations
from state.sql.database import Database, Sqlite, outage_at
from state.sql.queries import count_rows
from state.sql.tables import artifacts, charges, metadata, workflows

ROWS_AT_ONCE = 200


def snapshot(source: Path, target: Path) -> None:
    """Copy an SQLite database consistently, even while a server writes. `target` must be empty or missing."""
    if not source.is_file():
        raise Refused(f"There is no database at {source}. Check the path, and data_dir.")
    with _opened(source) as connection:
        if migrations.version_of(connection) is None:
            raise Refused(f"{source} is not a Mergewright database.")
    with _reporting_outages(target), closing(sqlite3.connect(source, timeout=30)) as driver:
        driver.execute("VACUUM INTO ?", (str(target),))


async def export(source: Database, target: Path) -> None:
    if await source.read(migrations.version_of) != migrations.KNOWN[-1]:
        raise Refused("The database is empty, or from an older Mergewright; back it up with that version.")
    await _upgrade(target)

    def work(connection: Connection) -> None:
        with _opened(target) as file:
            _copy(connection, file, insert)

    await source.read(work)


async def fill(target: Database, source: Path) -> int:
    """Migrate `source`, copy it to PostgreSQL in one transaction, and return its number of workflows."""
    await _upgrade(source)
    await migrations.upgrade(target)

    def work(connection: Connection) -> int:
        if count_rows(connection, workflows) or count_rows(connection, charges):
            raise Refused("The PostgreSQL database holds workflows already; give database_url an empty one.")
        with _opened(source) as file:
            _copy(file, connection, target.insert_if_new)
        for table in metadata.sorted_tables:
            if (id := table.autoincrement_column) is not None:
                counter = func.pg_get_serial_sequence(table.name, id.name)
                connection.execute(select(func.setval(counter, func.max(id))))
        return count_rows(connection, workflows)

    return await target.write(work)


async def _upgrade(path: Path) -> None:
    async with aclosing(Sqlite(path)) as database:
        await migrations.upgrade(database)


def _copy(source: Connection, target: Connection, insertion: Callable[[Table], Insert]) -> None:
    for table in metadata.sorted_tables:
        query = select(table).execution_options(yield_per=1 if table is artifacts else ROWS_AT_ONCE)
        for rows in source.execute(query).mappings().partitions():
            target.execute(insertion(table), [dict(row) for row in rows])


@contextmanager
def _opened(path: Path) -> Iterator[Connection]:
    engine = create_engine(URL.create("sqlite", database=str(path)), poolclass=NullPool)
    with _reporting_outages(path), engine.begin() as connection:
        yield connection


@contextmanager
def _reporting_outages(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if outage := outage_at(path, error):
            raise outage from error
        raise
