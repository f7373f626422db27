"""Commands for the operator."""

from pathlib import Path

from cyclopts import App

from controller.cli.exits import Exit, launch
from controller.cli.options import Config


def register(app: App) -> None:
    for command in (worker, backup, move_to_postgres):
        app.command(command)


def worker(*, config: Config = None) -> Exit:
    """Do work beside a server, on another machine. Needs database_url."""
    from controller.cli.serve import work

    return launch(work(config))


def backup(file: Path, /, *, config: Config = None) -> Exit:
    """Copy the database to a file, also while the server runs.

    Parameters
    ----------
    file
        Must not exist yet. It is an SQLite database, whichever kind is in use.
    """
    from controller.cli.copying import backup

    return launch(backup(file, config))


def move_to_postgres(file: Path | None = None, /, *, config: Config = None) -> Exit:
    """Fill the empty PostgreSQL database that database_url names.

    Parameters
    ----------
    file
        A backup. Default: the SQLite database in data_dir.
    """
    from controller.cli.copying import move_to_postgres

    return launch(move_to_postgres(file, config))
