"""The service's client of `programs/launcher.py`, the one process from which all sandboxes are forked."""

import asyncio
import marshal
import os
import socket
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from sandbox.isolation.account import HostAccount, explain_failure, find_program
from sandbox.utils import memory_file

PROGRAMS = Path(__file__).with_name("programs")
PYTHON = Path(getattr(sys, "_base_executable", sys.executable)).resolve()
# A program gains its rights in a new user namespace only if it starts after the ids are mapped.
AFTER_MAPPING = 'echo >&0 && read -r _ && exec "$@"'


class Launcher:
    """A handle on the launcher process, which is started on demand and again if it dies."""

    def __init__(self, account: HostAccount) -> None:
        self._account = account
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._starting = asyncio.Lock()

    async def ensure_running(self) -> None:
        async with self._starting:
            if self._running is None or self._running[0].poll() is not None:
                self.close()
                self._running = await asyncio.to_thread(self._start)

    def submit(self, job: Mapping[str, object], control: int, errors: int) -> None:
        assert self._running is not None
        with memory_file(marshal.dumps(dict(job))) as job_file:
            socket.send_fds(self._running[1], [b"."], [job_file, control, errors])

    def close(self) -> None:
        if self._running is not None:
            (process, channel), self._running = self._running, None
            channel.close()
            process.kill()
            process.communicate()

    def _start(self) -> tuple[subprocess.Popen[bytes], socket.socket]:
        argv = [str(PYTHON), "-I", "-S", str(PROGRAMS / "launcher.py")]
        own_namespace = self._account.how != "sudo"
        if own_namespace:
            argv = [
                find_program("unshare", "util-linux"),
                "--user",
                "/bin/sh",
                "-c",
                AFTER_MAPPING,
                "-",
                *argv,
            ]
        channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            process = subprocess.Popen(
                argv,
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=subprocess.PIPE,
                env={},
                cwd="/",
                start_new_session=True,
            )
        try:
            if own_namespace:
                if not channel.recv(1):
                    raise explain_failure(self._account, process.communicate()[1].decode(errors="replace"))
                self._map_ids(process.pid)
                channel.send(b"\n")
        except BaseException:
            channel.close()
            process.kill()
            process.wait()
            raise
        return process, channel

    def _map_ids(self, pid: int) -> None:
        """Writes the id maps of the launcher's user namespace.

        The service becomes root in the namespace; the sandbox account keeps its number.
        """
        account = self._account
        for kind, own, other in ("uid", os.geteuid(), account.uid), ("gid", os.getegid(), account.gid):
            if account.how == "root":
                ranges = [line.split() for line in Path(f"/proc/self/{kind}_map").read_text().splitlines()]
                try:
                    Path(f"/proc/{pid}/{kind}_map").write_text(
                        "".join(f"{a} {a} {n}\n" for a, _, n in ranges)
                    )
                except OSError as error:
                    raise explain_failure(account, str(error)) from error
            else:
                argv = [find_program(f"new{kind}map", "uidmap"), *map(str, (pid, 0, own, 1, other, other, 1))]
                mapped = subprocess.run(argv, env={}, capture_output=True, text=True)
                if mapped.returncode:
                    raise explain_failure(account, mapped.stderr)
