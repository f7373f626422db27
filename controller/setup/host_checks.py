"""Doctor's checks of this machine's files, git, database and port. None changes what a running server uses."""

import os
import pwd
import re
import shlex
import stat
import time
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from pathlib import Path

from sqlalchemy import text

from adapters.forges.onboarding import Diagnostic
from adapters.git.mirrors.storage import version_problem
from adapters.git.process import Git
from controller.process import locks
from controller.process.databases import open_database, postgres_url, sqlite_path
from controller.settings import Settings
from controller.settings.loader import unknown_variables
from controller.web.server import open_listener
from policy.config.toml_file import BadConfig, parse_toml
from state import migrations

_SECRET_KEYS = re.compile(r"token|secret|password|api.key|private.key$|database.url|proxy$", re.IGNORECASE)
_MAY_CREATE = text("SELECT has_schema_privilege(current_schema(), 'CREATE')")


def probe_data_dir(settings: Settings) -> bool:
    """Whether a server uses the data folder. Refuses another account's, which our files would lock out."""
    folder = settings.data_dir
    with locks.explain_write_errors():
        owner = folder.stat().st_uid if folder.exists() else os.geteuid()
    if owner != os.geteuid() and (os.geteuid() == 0 or not os.access(folder, os.W_OK)):
        name = f"#{owner}"
        with suppress(KeyError):
            name = pwd.getpwuid(owner).pw_name
        raise BadConfig(
            f"{folder} belongs to {name}. Run this as that account, with `sudo -u {shlex.quote(name)}`."
        )
    return locks.is_served(folder)


async def check_settings_files(settings: Settings, path: Path | None) -> AsyncIterator[Diagnostic]:
    if path:
        yield Diagnostic("ok", str(path))
    else:
        yield Diagnostic("note", "There is no file. `mergewright init` writes one.")
    private = [forge.private_key_file for forge in settings.forges.values()]
    if path and _holds_secrets(parse_toml(path.read_bytes(), str(path))):
        private.append(path)
    for file in filter(None, private):
        if file.exists() and file.stat().st_mode & (stat.S_IROTH | stat.S_IWOTH):
            yield Diagnostic(
                "FAIL", f"Every account may read a secret. Run: chmod 600 {shlex.quote(str(file))}"
            )
    for problem in unknown_variables(os.environ):
        yield Diagnostic("note", problem)


def _holds_secrets(value: object, key: str = "") -> bool:
    if isinstance(value, dict):
        return any(_holds_secrets(each, name) for name, each in value.items())
    if isinstance(value, list):
        return key.lower() == "notify" or any(map(_holds_secrets, value))
    return isinstance(value, str) and bool(_SECRET_KEYS.search(key))


async def check_git() -> AsyncIterator[Diagnostic]:
    version = (await Git({"PATH": os.environ.get("PATH", os.defpath)}, {})("version")).line
    problem = version_problem(version)
    yield Diagnostic("FAIL" if problem else "ok", problem or version)


async def check_database(settings: Settings) -> AsyncIterator[Diagnostic]:
    is_postgres = postgres_url(settings) is not None
    which = "PostgreSQL" if is_postgres else f"SQLite, in {sqlite_path(settings)},"
    version = None
    if is_postgres or sqlite_path(settings).exists():
        async with aclosing(open_database(settings, time.time)[0]) as opened:
            version = await opened.read(migrations.version_of)
            if is_postgres and not version and not await opened.read(lambda each: each.scalar(_MAY_CREATE)):
                yield Diagnostic(
                    "FAIL", "The role may not create tables. Run: ALTER DATABASE <name> OWNER TO <role>"
                )
                return
    if version == migrations.KNOWN[-1]:
        yield Diagnostic("ok", f"{which} is up to date.")
    else:
        yield Diagnostic("ok", f"{which} will be {'upgraded' if version else 'set up'} at the next start.")


async def check_server(settings: Settings, is_serving: bool) -> AsyncIterator[Diagnostic]:
    if is_serving:
        yield Diagnostic("ok", "It is running.")
    else:
        open_listener(server := settings.server).close()
        yield Diagnostic("ok", f"It is not running, and can listen on {server.host}:{server.port}.")
