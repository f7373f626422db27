"""Checkouts in which agents and commands run. The sandbox's account owns them; we never open one."""

import asyncio
import posixpath
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from adapters.git import caches
from adapters.git.caches import CACHE, LastingCache
from adapters.git.errors import BadSnapshot, GitError
from adapters.git.folders import Folders
from adapters.git.keeper import Displaced, Keeper
from adapters.git.left_out import summarise
from adapters.git.mirror import Mirror
from policy.changes import LeftOut
from policy.results import Line
from sandbox.brake import Brake
from sandbox.launch import HOME, IsolationUnavailable, Launch, Mount, Outcome
from sandbox.runner import Sandbox

WORK = "/work"
LARGE_INDEX_BYTES = 200_000
"""Some 2,000 files. Below that, a new checkout is as quick as a spare one."""


@dataclass(frozen=True, slots=True)
class Snapshot:
    tree: str
    left_out: tuple[LeftOut, ...]


class Workspace:
    """Seen from inside as /work, with read-only git metadata. Get one from `Workspaces.open`."""

    def __init__(self, sandbox: Sandbox, folders: Folders, name: str, mirror: Mirror, cache_key: str) -> None:
        self._sandbox, self._folders, self._mirror = sandbox, folders, mirror
        self._folder = folders.workspace(name)
        self._lasting = LastingCache(sandbox, cache_key)
        folders.foresee(self._folder, self._lasting.folder)
        self._objects = Mount(mirror.path / "objects", "/objects")
        self._lock = asyncio.Lock()
        self._keeper: Keeper | None = None
        self._holds: tuple[str, str] | None = None
        """The commit and tree of the last checkout, until something runs that may write to the files."""
        self._worth_keeping_at: str | None = None
        """The commit of the last checkout, if it was a large one."""
        self._cache_is_due = True
        self._is_pristine = False
        """Only a commit's own files are here, and nothing but its `setup` has run on them."""
        self._is_unused = False
        """Nothing has run since a new or clean checkout, so the next one may keep the copy of the cache."""

    async def checkout(self, commit: str, tree: str | None = None, *, clean: bool) -> bool:
        """Makes HEAD `commit` and the files exactly `tree`, touching only what differs.

        Untracked files go. With `clean`, so do ignored files, the commands' home and the disposable cache.
        True means that the workspace was missing or beyond repair and is new, so `setup` has not run in it.
        """
        own_tree = await self._mirror.tree_of(commit)
        wanted = await self._mirror.tree_of(tree) if tree else own_tree
        async with self._lock:
            if self._holds == (commit, wanted) and not clean:
                return False
            was_pristine, self._is_pristine, self._holds = self._is_pristine, False, None
            job = partial(
                self._job, "checkout", commit=commit, tree=wanted, shallow=self._mirror.shallow_commits()
            )
            answer, _ = await job(clean=clean, spare=self._folder.name)
            if is_spare := "has_spare" in answer:
                await self._dismiss_keeper()
                self._is_unused = False
                await self._lasting.take_spare(self._folder)
                answer, _ = await job(clean=True, spare=None)
            created: bool = is_spare or answer["created"]
            self._worth_keeping_at = commit if answer["index_bytes"] >= LARGE_INDEX_BYTES else None
            self._cache_is_due = answer["cache_is_due"]
            self._is_pristine = (was_pristine or created or clean) and wanted == own_tree
            self._is_unused |= created or clean
            self._holds = commit, wanted
            return created

    async def snapshot(self) -> Snapshot:
        """Puts the files into the mirror as a tree. Call it when nothing runs in the workspace."""
        async with self._lock:
            answer, pack = await self._job("snapshot")
        if "refused" in answer:
            raise _refusal(answer["refused"])
        try:
            await self._mirror.unpack(pack)
        except GitError as error:
            if "fsck error" not in str(error):
                raise
            raise _refusal(str(error)) from None
        return Snapshot(answer["tree"], summarise(answer["left_out"]))

    async def ignore_new_files(self) -> None:
        """The untracked files that are here now count as ignored, until a clean checkout removes them."""
        async with self._lock:
            await self._job("ignore_new_files")

    async def copy_cache(self) -> None:
        """Ahead of the first run, which otherwise waits for it."""
        async with self._lock:
            await self._have_cache()

    async def run(
        self,
        launch: Launch,
        *,
        line: Line | None = None,
        read_only: bool = False,
        fills_cache: bool = False,
        on_line: Callable[[bytes], None] | None = None,
        brake: Brake | None = None,
    ) -> Outcome:
        """HOME is the line's own, or with no line that of the workspace's commands.

        A read-only run installs nothing, so no download cache is copied for it.

        With `fills_cache`, what a successful run downloads is kept for the repository, provided that
        nothing else has run here since a new or clean checkout of the commit's own tree.
        """
        home = self._folders.home(line) if line else self._folder / "home"
        async with self._lock:
            self._is_pristine &= fills_cache and line is None
            self._holds = self._holds if read_only else None
            self._is_unused = False
            await self._folders.make()
            if not read_only:
                await self._have_cache()
            has_cache = not self._cache_is_due
        mounts = [
            Mount(self._folder / "tree", WORK, writable=not read_only),
            Mount(self._folder / "git", "/git"),
            self._objects,
            Mount(home, HOME, writable=True),
            *([Mount(self._folder / "cache", CACHE, writable=True)] if has_cache else []),
        ]
        placed = replace(
            launch,
            cwd=WORK if launch.cwd == "/" else posixpath.join(WORK, launch.cwd),
            env=caches.environment(launch.env, CACHE if has_cache else "/tmp/cache"),
            mounts=[*launch.mounts, *mounts],
        )
        try:
            outcome = await self._sandbox.run(placed, on_line=on_line, brake=brake)
        except IsolationUnavailable:
            await self.forget()
            raise
        async with self._lock:
            if fills_cache and self._is_pristine and outcome.exit_code == 0:
                await self._lasting.keep(self._folder / "cache")
        return outcome

    async def leave_as_spare(self) -> None:
        """For the repository's next workflow, which gets it with nothing of this one's left in it."""
        if self._worth_keeping_at:
            self._is_unused = False
            await self.checkout(self._worth_keeping_at, clean=True)
            async with self._lock:
                await self.forget()
                await self._lasting.leave_spare(self._folder)

    def warm_up(self) -> None:
        """Starts, without waiting for it, what the first checkout needs."""
        self._awake()

    def rest(self) -> None:
        """Ends its one process, unless that is at work."""
        if self._keeper and not self._lock.locked():
            self._keeper.end()
            self._keeper = None

    async def forget(self) -> None:
        """Its folders are gone, or about to go."""
        self._folders.forget()
        self._worth_keeping_at, self._is_unused = None, False
        self._cache_is_due, self._is_pristine, self._holds = True, False, None
        await self._dismiss_keeper()

    async def _have_cache(self) -> None:
        if self._cache_is_due:
            await self._lasting.copy_into(self._folder)
            self._cache_is_due = False

    async def _dismiss_keeper(self) -> None:
        keeper, self._keeper = self._keeper, None
        if keeper:
            await keeper.aclose()

    def _awake(self) -> Keeper:
        if not (self._keeper and self._keeper.is_alive):
            own = Mount(self._folder, "/workspace", writable=True)
            mounts = [own, self._objects, Mount(self._lasting.folder, "/lasting")]
            self._keeper = Keeper(self._sandbox, mounts, self._make_folders)
        return self._keeper

    async def _make_folders(self) -> None:
        await asyncio.gather(self._mirror.create(), self._folders.make())

    async def _job(self, job: str, **arguments: object) -> tuple[dict[str, Any], bytes]:
        """The caller holds the lock."""
        # If another worker has removed our folders, they cannot be mounted. Any other cause comes again.
        with suppress(Displaced, IsolationUnavailable):
            return await self._awake().ask(job, is_unused=self._is_unused, **arguments)
        await self.forget()
        return await self._awake().ask(job, is_unused=self._is_unused, **arguments)


def _refusal(cause: str) -> BadSnapshot:
    return BadSnapshot(
        f"Your changes cannot be recorded: {cause}\n"
        "Mend or delete the files in question, or list them in .gitignore if they are not part of the change."
    )
