"""The parts of a workspace, and the programs that act on them."""

import os
import stat
import subprocess
from collections.abc import Iterable
from pathlib import Path

from adapters.git.names import fields

ROOT = Path("/workspace")
TREE, GIT, STAGING = ROOT / "tree", ROOT / "git", ROOT / "staging"
STAMP = ROOT / "stamp"
"""Made when the files were last known to be pristine. No process can set a ctime to hide a change."""
LAST_TREE = ROOT / "last-tree"
"""What the index holds, if the last checkout came to its end."""
FROM_SETUP = ROOT / "from-setup"
POINTER = b"gitdir: /git\n"

GIT_SECONDS = 300

CONFIG = (
    *("core.excludesFile=/dev/null", "core.fsmonitor=false", "core.protectHFS=true", "core.protectNTFS=true"),
    *("core.looseCompression=1", "checkout.workers=0"),
)
ENV = {
    "PATH": os.environ.get("PATH", os.defpath),
    "GIT_DIR": str(GIT),
    "GIT_WORK_TREE": str(TREE),
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ATTR_NOSYSTEM": "1",
}


class Failed(Exception):
    pass


def git(*args: str | bytes, paths: Iterable[bytes] = ()) -> list[bytes]:
    return fields(run_git(*args, stdin=joined(paths)).stdout)


def run_git(*args: str | bytes, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    argv = ["git", *(word for setting in CONFIG for word in ("-c", setting)), *args]
    try:
        done = subprocess.run(argv, input=stdin, capture_output=True, env=ENV, timeout=GIT_SECONDS)
    except subprocess.TimeoutExpired:
        raise Failed(f"git {args[0]!s} did not finish in {GIT_SECONDS} s") from None
    if done.returncode not in ((0, 1) if args[0] == "check-ignore" else (0,)):
        raise Failed(f"git {args[0]!s} says: {done.stderr[-1000:].decode(errors='replace').strip()}")
    return done


def remove(paths: Iterable[bytes]) -> None:
    # Unlike shutil, rm copes with any depth.
    rest = joined(path for path in paths if not is_removed_at_once(path))
    if rest and subprocess.run(["xargs", "-0", "rm", "-rf", "--"], input=rest, env=ENV).returncode:
        raise Failed("some files cannot be removed")


def is_removed_at_once(path: bytes) -> bool:
    """A file, a link or an empty folder needs no further process."""
    try:
        (os.rmdir if stat.S_ISDIR(os.lstat(path).st_mode) else os.unlink)(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return True


def renew(*folders: Path) -> None:
    remove(map(bytes, folders))
    for folder in folders:
        folder.mkdir()
    os.chdir(TREE)


def replace_file(path: Path, content: bytes) -> None:
    draft = path.with_suffix(".new")
    draft.write_bytes(content)
    draft.replace(path)


def joined(paths: Iterable[bytes]) -> bytes:
    return b"".join(path + b"\0" for path in paths)
