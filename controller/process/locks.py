"""File locks on the data folder, which one server or any number of foreground runs may use."""

import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from policy.config.toml_file import BadConfig

OWNER = "owner"


class LockHeld(BadConfig):
    """Another process holds the lock on the data folder or the workflow."""


@contextmanager
def explain_write_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BadConfig(
            f"Cannot write {error.filename}: {error.strerror}. Set data_dir to a folder of yours."
        ) from None


def make_data_dir(data_dir: Path) -> None:
    with explain_write_errors():
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)


@contextmanager
def _lock(data_dir: Path, name: str, *, shared: bool, message: str) -> Iterator[None]:
    """Hold a lock, or raise LockHeld. The kernel releases it when the process ends, however it ends."""
    make_data_dir(data_dir)
    with explain_write_errors():
        (data_dir / "locks").mkdir(exist_ok=True)
        file = (data_dir / "locks" / name).open("a")
    with file:
        try:
            fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except BlockingIOError:
            raise LockHeld(message) from None
        yield


def server_lock(data_dir: Path) -> AbstractContextManager[None]:
    message = f"Another Mergewright process is using {data_dir}; end it, or give this one its own data_dir."
    return _lock(data_dir, OWNER, shared=False, message=message)


def foreground_lock(data_dir: Path) -> AbstractContextManager[None]:
    message = f"A Mergewright server is using {data_dir}; give this run its own data_dir."
    return _lock(data_dir, OWNER, shared=True, message=message)


def is_served(data_dir: Path) -> bool:
    with suppress(LockHeld), foreground_lock(data_dir):
        return False
    return True


def workflow_lock_files(data_dir: Path) -> list[Path]:
    return [path for path in data_dir.glob("locks/*") if path.name != OWNER]


def workflow_lock(data_dir: Path, workflow: str) -> AbstractContextManager[None]:
    return _lock(data_dir, workflow, shared=False, message=f"Another process is running workflow {workflow}.")


@contextmanager
def shared_folder_lock(folder: Path) -> Iterator[tuple[bool, Callable[[], None]]]:
    """Lock a folder that several processes use. Yields whether this one is alone, and so may clean up.

    The others wait until it calls the function that is yielded too.
    """
    lock = os.open(folder, os.O_RDONLY)

    def admit_others() -> None:
        fcntl.flock(lock, fcntl.LOCK_SH)

    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_alone = True
        except BlockingIOError:
            admit_others()
            is_alone = False
        yield is_alone, admit_others
    finally:
        os.close(lock)
