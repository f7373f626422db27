"""Opens the database that the settings name."""

import sys
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

from controller.process.locks import explain_write_errors, make_data_dir
from controller.settings import Settings
from policy.config.toml_file import BadConfig
from state.dispatch.in_process import InProcessDispatcher
from state.dispatch.jobs import Dispatcher
from state.sql.database import Database, Sqlite

HAS_POSTGRES_EXTRA = bool(find_spec("asyncpg") and find_spec("pgqueuer"))
if HAS_POSTGRES_EXTRA:
    from state.dispatch.postgres import PostgresDispatcher
    from state.sql.postgres import Postgres

DATABASE_FILE = "mergewright.db"


def sqlite_path(settings: Settings) -> Path:
    return settings.data_dir / DATABASE_FILE


def postgres_url(settings: Settings) -> str | None:
    url = settings.database_url.get_secret_value().strip() if settings.database_url else ""
    if not url:
        return None
    if not url.startswith(("postgresql://", "postgres://")):
        raise BadConfig("database_url must begin with postgresql://. For SQLite, leave it out.")
    if not HAS_POSTGRES_EXTRA:
        raise BadConfig(
            "database_url needs the `postgres` extra. In Mergewright's checkout, run pipx install --force "
            f"'.[postgres]', or {sys.executable} -m pip install '.[postgres]' if you do not use pipx."
        )
    return url


def open_database(
    settings: Settings, clock: Callable[[], float], only: str | None = None
) -> tuple[Database, Dispatcher]:
    url = postgres_url(settings)
    if url and only:
        raise BadConfig(
            "With database_url set, the workers run every workflow. Start this one from the page or the API, "
            "or give --config settings that have no database_url."
        )
    make_data_dir(settings.data_dir)
    if url is None:
        with explain_write_errors():
            sqlite = Sqlite(sqlite_path(settings))
        return sqlite, InProcessDispatcher(sqlite, clock, only)
    postgres = Postgres(url)
    return postgres, PostgresDispatcher(url, postgres, clock)
