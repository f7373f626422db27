"""Workspaces and diffs: a change to 60 files in a repository of 50,000, beside `git clone`."""

import asyncio
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Awaitable
from pathlib import Path
from typing import TypeVar

from adapters.git.mirror import Mirror
from adapters.git.remote import Remote
from adapters.git.workspace import Workspaces
from bench.table import Row, show
from sandbox.network import Network
from tests.support.repos import git, make_repo
from tests.support.sandboxes import open_sandbox, shell

FILES = 50_000
CHANGED = 60
ROUNDS = 3
SHARE_OF_A_CLONE = {
    "new checkout": 1.25,
    "snapshot": 0.5,
    "checkout in place": 0.5,
    "clean checkout in place": 0.5,
}
CHANGES_SECONDS = 0.1

Result = TypeVar("Result")


def _path(number: int) -> str:
    return f"p{number // 1000}/m{number // 20}/f{number}.py"


def _large_repository(path: Path) -> None:
    stream = ["commit refs/heads/main\ncommitter maintainer <maintainer@example.com> 0 +0000\ndata 0\n"]
    for number in range(FILES):
        text = "".join(f"value_{line} = {number * line}\n" for line in range(40))
        stream.append(f"M 100644 inline {_path(number)}\ndata {len(text)}\n{text}")
    make_repo(path).git("fast-import", "--quiet", stdin="".join(stream).encode())


async def _time_all(root: Path, workspaces: Workspaces) -> dict[str, float]:
    seconds: dict[str, list[float]] = defaultdict(list)

    async def timed(what: str, work: Awaitable[Result]) -> Result:
        start = time.perf_counter()
        result = await work
        seconds[what].append(time.perf_counter() - start)
        return result

    _large_repository(root / "origin")
    mirror = Mirror(root / "mirror", Network())
    base = await mirror.fetch(Remote(str(root / "origin")), "main")
    assert base
    paths = " ".join(_path(number * (FILES // CHANGED)) for number in range(CHANGED))
    for turn in range(ROUNDS):
        await timed("clone", asyncio.to_thread(git, root, "clone", "-q", "origin", f"clone{turn}"))
        workspace = workspaces.open(f"w{turn}", "main", mirror, "large")
        await timed("new checkout", workspace.checkout(base, clean=True))
        await workspace.run(shell(f"echo 'turn = {turn}' | tee -a {paths}"))
        tree = (await timed("snapshot", workspace.snapshot())).tree
        assert len(await timed("changes", mirror.changes(base, tree))) == CHANGED
        assert not await timed("checkout in place", workspace.checkout(base, clean=False))
        assert not await timed("clean checkout in place", workspace.checkout(base, tree, clean=True))
    return {what: statistics.median(times) for what, times in seconds.items()}


async def measure() -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        async with open_sandbox(Path(folder, "sandbox")) as sandbox:
            took = await _time_all(Path(folder), Workspaces(sandbox))
    clone = took["clone"]
    targets = {what: (share * clone, f"{share} of a clone") for what, share in SHARE_OF_A_CLONE.items()}
    targets["changes"] = (CHANGES_SECONDS, f"{CHANGES_SECONDS * 1000:.0f} ms")
    return [
        Row(
            what=f"{what}, {FILES:,} files" + ("" if what == "new checkout" else f", {CHANGED} changed"),
            measured=f"{took[what] * 1000:.0f} ms",
            target=f"at most {target}",
            met=took[what] <= limit,
            beside=f"`git clone`: {clone * 1000:.0f} ms",
        )
        for what, (limit, target) in targets.items()
    ]


if __name__ == "__main__":
    show(asyncio.run(measure()))
