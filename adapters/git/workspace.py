"""Checkouts in which agents and commands run. The sandbox's account owns them; we never open one."""

import asyncio
import gzip
import io
import posixpath
import re
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, get_args

from adapters.git import caches
from adapters.git.caches import CACHE, LastingCache, Usage
from adapters.git.errors import BadSnapshot, GitError
from adapters.git.left_out import summarise
from adapters.git.maintenance import maintain, output_of, run_job
from adapters.git.mirror import Mirror
from adapters.git.names import fields
from policy.changes import LeftOut
from policy.results import Line
from sandbox.brake import Brake
from sandbox.launch import HOME, IsolationUnavailable, Launch, Mount, Outcome
from sandbox.runner import Sandbox

WORK = "/work"
MAX_HOME_BYTES = 64 * 2**20
LARGE_INDEX_BYTES = 200_000
"""Some 2,000 files. Below that, a new checkout is as quick as a spare one."""

_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,199}")
_EXPORT = """
cd /line
mapfile -t paths <<<"$PATHS"
for path in "${paths[@]}"; do [ ! -e "$path" ] || find "$path" -type f -print0; done |
  tar --create --null --no-recursion --hard-dereference --mode=u+rw --files-from=-
"""


@dataclass(frozen=True, slots=True)
class Snapshot:
    tree: str
    left_out: tuple[LeftOut, ...]


class Workspace:
    """Seen from inside as /work, with read-only git metadata. Get one from `Workspaces.open`."""

    def __init__(self, sandbox: Sandbox, workflow: str, name: str, mirror: Mirror, cache_key: str) -> None:
        self._sandbox, self._workflow, self._mirror = sandbox, workflow, mirror
        self._folder = _folder_of(sandbox, workflow) / "workspaces" / _checked(name)
        self._lasting = LastingCache(sandbox, cache_key)
        self._objects = Mount(mirror.path / "objects", "/objects")
        self._lock = asyncio.Lock()
        self._made: set[Path] = set()
        self._holds: tuple[str, str] | None = None
        """The commit and tree of the last checkout, until something runs that may write to the files."""
        self._worth_keeping_at: str | None = None
        """The commit of the last checkout, if it was a large one."""
        self._cache_is_due = True
        self._is_pristine = False
        """Only a commit's own files are here, and nothing but its `setup` has run on them."""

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
                await self._lasting.take_spare(self._folder)
                answer, _ = await job(clean=True, spare=None)
            created: bool = is_spare or answer["created"]
            self._worth_keeping_at = commit if answer["index_bytes"] >= LARGE_INDEX_BYTES else None
            self._cache_is_due = answer["cache_is_due"]
            self._is_pristine = (was_pristine or created or clean) and wanted == own_tree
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

    async def run(
        self,
        launch: Launch,
        *,
        line: str | None = None,
        read_only: bool = False,
        fills_cache: bool = False,
        on_line: Callable[[bytes], None] | None = None,
        brake: Brake | None = None,
    ) -> Outcome:
        """HOME is the line's own, or with no line that of the workspace's commands.

        With `fills_cache`, what a successful run downloads is kept for the repository, provided that
        nothing else has run here since a new or clean checkout of the commit's own tree.
        """
        home = _home_of(self._sandbox, self._workflow, line) if line else self._folder / "home"
        async with self._lock:
            self._is_pristine &= fills_cache and line is None
            self._holds = self._holds if read_only else None
            await self._make(*([home] if line else []))
            if self._cache_is_due:
                await self._lasting.copy_into(self._folder)
                self._cache_is_due = False
        mounts = [
            Mount(self._folder / "tree", WORK, writable=not read_only),
            Mount(self._folder / "git", "/git"),
            self._objects,
            Mount(home, HOME, writable=True),
            Mount(self._folder / "cache", CACHE, writable=True),
        ]
        placed = replace(
            launch,
            cwd=WORK if launch.cwd == "/" else posixpath.join(WORK, launch.cwd),
            env=caches.environment(launch.env),
            mounts=[*launch.mounts, *mounts],
        )
        try:
            outcome = await self._sandbox.run(placed, on_line=on_line, brake=brake)
        except IsolationUnavailable:
            self.forget()
            raise
        async with self._lock:
            if fills_cache and self._is_pristine and outcome.exit_code == 0:
                await self._lasting.keep(self._folder / "cache")
        return outcome

    async def leave_as_spare(self) -> None:
        """For the repository's next workflow, which gets it with nothing of this one's left in it."""
        if self._worth_keeping_at:
            await self.checkout(self._worth_keeping_at, clean=True)
            async with self._lock:
                self.forget()
                await self._lasting.leave_spare(self._folder)

    def has_made(self, folder: Path) -> bool:
        return folder in self._made

    def forget(self) -> None:
        """Its folders are gone, or about to go."""
        self._made.clear()
        self._worth_keeping_at = None
        self._cache_is_due, self._is_pristine, self._holds = True, False, None

    async def _job(self, job: str, **arguments: object) -> tuple[dict[str, Any], bytes]:
        """The caller holds the lock."""
        own = Mount(self._folder, "/workspace", writable=True)
        mounts = [own, self._objects, Mount(self._lasting.folder, "/lasting")]
        if self._made:
            # If another worker has removed our folders, they cannot be mounted. Any other cause comes again.
            with suppress(IsolationUnavailable):
                return await run_job(self._sandbox, mounts, job, **arguments)
            self.forget()
        await self._make()
        return await run_job(self._sandbox, mounts, job, **arguments)

    async def _make(self, *more: Path) -> None:
        """Every line's home comes with the workspace's own folder, since each launch has its price."""
        homes = [_home_of(self._sandbox, self._workflow, line) for line in get_args(Line)]
        if missing := {self._folder, self._lasting.folder, *homes, *more} - self._made:
            await self._sandbox.make_folders(*missing)
            self._made |= missing


class Workspaces:
    """All that workflows keep in the sandbox's area: workspaces, the lines' homes and download caches."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._area = [Mount(sandbox.area, "/area")]
        self._open: dict[str, dict[str, Workspace]] = {}

    def open(self, workflow: str, name: str, mirror: Mirror, cache_key: str) -> Workspace:
        """Does no I/O. The same workflow and name give the same object, until `remove`."""
        named = self._open.setdefault(_checked(workflow), {})
        if name not in named:
            named[name] = Workspace(self._sandbox, workflow, name, mirror, cache_key)
        return named[name]

    async def remove(self, workflow: str, *, leaving_spares: bool = False) -> None:
        """Its workspaces and homes. A workflow that has none is no error."""
        for workspace in self._open.pop(workflow, {}).values():
            if leaving_spares:
                with suppress(GitError, IsolationUnavailable):
                    await workspace.leave_as_spare()
            workspace.forget()
        # Stamps go first, so that a removal which is cut short cannot pass for an agent's deletions.
        script = 'cd /area; rm -f "$FOLDER"/workspaces/*/stamp; rm -rf "$FOLDER"'
        mounts = [Mount(self._sandbox.area, "/area", writable=True)]
        env = {"FOLDER": f"workflows/{_checked(workflow)}"}
        await maintain(self._sandbox, "remove the workspaces", script, mounts, env=env)

    async def listed(self) -> list[str]:
        """The workflows that have anything on this machine."""
        script = "[ ! -d /area/workflows ] || find /area/workflows -mindepth 1 -maxdepth 1 -printf '%f\\0'"
        found = await maintain(self._sandbox, "list the workspaces", script, self._area)
        return sorted(name.decode() for name in fields(found))

    async def export_home(self, workflow: str, line: str, paths: Sequence[str]) -> bytes:
        """The regular files under `paths`, as a gzipped tar. Empty if they come to more than 64 MiB."""
        if not paths:
            return b""
        outcome = await self._sandbox.maintain(
            _EXPORT,
            mounts=[await self._home(workflow, line, writable=False)],
            env={"PATHS": "\n".join(f"./{path}" for path in paths)},
            max_output=MAX_HOME_BYTES,
        )
        if outcome.truncated:
            return b""
        archive = output_of(outcome, "save the transcripts")
        return await asyncio.to_thread(gzip.compress, archive, 1, mtime=0)

    async def import_home(self, workflow: str, line: str, archive: bytes) -> None:
        """Lays what `export_home` gave over the line's home."""
        if archive:
            files = await asyncio.to_thread(_decompressed, archive)
            mounts = [await self._home(workflow, line, writable=True)]
            await maintain(self._sandbox, "restore the transcripts", "tar -x -C /line", mounts, stdin=files)

    async def caches(self) -> list[Usage]:
        return await caches.usage(self._sandbox)

    async def remove_cache(self, key: str) -> None:
        await LastingCache(self._sandbox, key).empty()

    async def disk_used(self) -> int:
        """By workspaces, homes and caches, in bytes."""
        # du fails, yet still counts, when a running command deletes a file under it.
        script = "{ du -sB1 /area || true; } | cut -f1"
        return int(await maintain(self._sandbox, "measure the workspaces", script, self._area))

    async def _home(self, workflow: str, line: str, *, writable: bool) -> Mount:
        home = _home_of(self._sandbox, workflow, line)
        if not any(workspace.has_made(home) for workspace in self._open.get(workflow, {}).values()):
            await self._sandbox.make_folders(home)
        return Mount(home, "/line", writable=writable)


def _checked(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise ValueError(f"{name[:80]!r} cannot name a folder. Use letters, digits, '_', '.' and '-'.")
    return name


def _folder_of(sandbox: Sandbox, workflow: str) -> Path:
    return sandbox.area / "workflows" / _checked(workflow)


def _home_of(sandbox: Sandbox, workflow: str, line: str) -> Path:
    return _folder_of(sandbox, workflow) / "homes" / _checked(line)


def _refusal(cause: str) -> BadSnapshot:
    return BadSnapshot(
        f"Your changes cannot be recorded: {cause}\n"
        "Mend or delete the files in question, or list them in .gitignore if they are not part of the change."
    )


def _decompressed(archive: bytes) -> bytes:
    try:
        files = gzip.GzipFile(fileobj=io.BytesIO(archive)).read(MAX_HOME_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise GitError(f"The saved transcripts are damaged: {error}") from None
    if len(files) > MAX_HOME_BYTES:
        raise GitError(f"The saved transcripts hold more than {MAX_HOME_BYTES // 2**20} MiB.")
    return files
