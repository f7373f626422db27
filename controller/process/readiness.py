"""How a process that has started says so: to systemd, and in its data folder for `doctor`."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from controller.process.locks import explain_write_errors

LIMITS_FILE = "limits"


@contextmanager
def ready(data_dir: Path, limits_by: str) -> Iterator[None]:
    path = data_dir / LIMITS_FILE
    with explain_write_errors():
        path.write_text(limits_by)
    try:
        _notify_systemd()
        yield
    finally:
        path.unlink(missing_ok=True)


def served_limits(data_dir: Path) -> str | None:
    """What enforces the running server's limits. Another process cannot find that out by trying."""
    with suppress(FileNotFoundError):
        return (data_dir / LIMITS_FILE).read_text()
    return None


def _notify_systemd() -> None:
    """Under `Type=notify`, `systemctl start` waits for this message; see sd_notify(3)."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        # The variable may be inherited from a service that does not listen to this process.
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.sendto(b"READY=1", f"\0{address[1:]}" if address.startswith("@") else address)
