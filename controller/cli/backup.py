"""The commands `mergewright backup` and `mergewright move-to-postgres`."""

import os
import time
from collections.abc import Iterator
from contextlib import aclosing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from cyclopts import Parameter

from controller.cli.command import Config, command
from controller.cli.exits import Exit
from controller.process import locks
from controller.process.databases import open_database, postgres_url, sqlite_path
from controller.settings.loader import find_settings, load_settings
from controller.user_input import UsageError
from state.maintenance import database_copy


@command
async def backup(
    file: Annotated[
        Path, Parameter(help="Must not exist yet. It is an SQLite database, whichever kind is in use.")
    ],
    /,
    *,
    config: Config = None,
) -> Exit:
    settings = load_settings(find_settings(config))
    if os.path.lexists(file):
        raise UsageError(f"{file} exists already; give the backup a new name.")
    with _draft_in(file.parent) as draft:
        if postgres_url(settings):
            async with aclosing(open_database(settings, time.time)[0]) as database:
                await database_copy.export(database, draft)
        else:
            database_copy.snapshot(sqlite_path(settings), draft)
        with draft.open("rb") as written:
            os.fsync(written.fileno())
        draft.rename(file)
    print(f"Saved the database as {file}.")
    return Exit.COMPLETED


@command
async def move_to_postgres(
    file: Annotated[
        Path | None, Parameter(help="A backup. Default: the SQLite database in data_dir.")
    ] = None,
    /,
    *,
    config: Config = None,
) -> Exit:
    settings = load_settings(find_settings(config))
    if postgres_url(settings) is None:
        raise UsageError("Set database_url to an empty PostgreSQL database first.")
    own = sqlite_path(settings)
    source = file or own
    with locks.server_lock(settings.data_dir), _draft_in(settings.data_dir) as draft:
        database_copy.snapshot(source, draft)
        async with aclosing(open_database(settings, time.time)[0]) as database:
            count = await database_copy.fill(database, draft)
        print(f"Workflows now in PostgreSQL: {count}.")
        if source.resolve() == own.resolve():
            # A server that started on it again would repeat what the others do.
            print(f"The old database is kept as {own.rename(f'{own}.moved')}.")
    return Exit.COMPLETED


@contextmanager
def _draft_in(folder: Path) -> Iterator[Path]:
    """Yield a temporary file that only its owner can read. It is removed unless the caller renames it."""
    try:
        scratch = TemporaryDirectory(prefix=".mergewright-", dir=folder)
    except OSError as error:
        raise UsageError(f"Cannot write in {folder}: {error.strerror}. Choose another folder.") from None
    with scratch:
        draft = Path(scratch.name) / "draft.db"
        draft.touch(mode=0o600)
        yield draft
