"""A real PostgreSQL on loopback: `async with database_url() as url`.

One server serves the whole test process. A test that stops or restarts a server takes its own from `server()`.
"""

import asyncio
import atexit
import ctypes
import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import asynccontextmanager, suppress
from functools import cache
from pathlib import Path

import asyncpg

_PR_SET_PDEATHSIG = 1


@cache
def _programs():
    on_path = shutil.which("initdb")
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    if not on_path and not debian:
        raise RuntimeError("PostgreSQL is not installed; run scripts/tools/postgres.sh.")
    return Path(on_path or debian[-1]).resolve().parent


def _account():
    """PostgreSQL refuses to run as root."""
    if os.geteuid():
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def _die_with_the_tests():
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGQUIT)


class Server:
    def __init__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="mergewright-postgres-"))
        self._password = secrets.token_hex(8)
        self._process = None
        (self._folder / "password").write_text(self._password)
        if account := _account():
            for path in (self._folder, self._folder / "password"):
                os.chown(path, account["user"], account["group"])
        options = ["-U", "tests", "--pwfile=password", "-A", "password", "-E", "UTF8", "--no-locale", "-N"]
        if self._spawn("initdb", *options).wait():
            raise RuntimeError((self._folder / "log").read_text())
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]

    def _spawn(self, program, *arguments):
        with (self._folder / "log").open("ab") as log:
            return subprocess.Popen(
                [_programs() / program, "-D", "data", *arguments],
                cwd=self._folder,
                env={},
                stdout=log,
                stderr=log,
                preexec_fn=_die_with_the_tests,
                **_account(),
            )

    def url(self, database="postgres"):
        return f"postgresql://tests:{self._password}@127.0.0.1:{self.port}/{database}"

    async def start(self):
        if self._process is None:
            # Without fsync a commit still outlives the server's death, though not the machine's.
            self._process = self._spawn("postgres", "-h", "127.0.0.1", "-p", str(self.port), "-k", "", "-F")
        while self._process.poll() is None:
            with suppress(OSError, asyncpg.CannotConnectNowError):
                return await self._execute("SELECT 1")
            await asyncio.sleep(0.02)
        raise RuntimeError((self._folder / "log").read_text())

    def crash(self):
        """With no checkpoint and no goodbye: the next start recovers from the log."""
        if self._process:
            self._process.send_signal(signal.SIGQUIT)
            self._process.wait()
            self._process = None

    def remove(self):
        self.crash()
        shutil.rmtree(self._folder)

    async def new_database(self):
        name = f"test_{secrets.token_hex(6)}"
        await self._execute(f"CREATE DATABASE {name}")
        return self.url(name)

    async def drop_database(self, url):
        await self._execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")

    async def _execute(self, statement):
        await query(self.url(), statement)


async def query(url, statement, *arguments):
    connection = await asyncpg.connect(url)
    try:
        return await connection.fetch(statement, *arguments)
    finally:
        await connection.close()


@asynccontextmanager
async def server():
    own = Server()
    try:
        await own.start()
        yield own
    finally:
        own.remove()


@cache
def _shared_server():
    shared = Server()
    atexit.register(shared.remove)
    return shared


@asynccontextmanager
async def database_url():
    """Of a new, empty database."""
    shared = _shared_server()
    await shared.start()
    url = await shared.new_database()
    try:
        yield url
    finally:
        await shared.drop_database(url)
