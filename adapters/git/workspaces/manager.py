"""The manager of all that workflows keep in the sandbox's area: workspaces, agents' homes and environments."""

import asyncio
import gzip
import io
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from adapters.git.errors import GitError
from adapters.git.helper.filenames import fields
from adapters.git.mirrors.mirror import Mirror
from adapters.git.workspaces import environments
from adapters.git.workspaces.environments import Environments, RepositoryCache
from adapters.git.workspaces.maintenance import maintain, output_of
from adapters.git.workspaces.workspace import WorkflowFolders, Workspace
from policy.model.results import SessionLine
from sandbox.launch import Mount
from sandbox.runner import Sandbox

MAX_HOME_BYTES = 64 * 2**20
LINGER_SECONDS = 2
"""Long enough for a workflow to get from one task to the next."""

_EXPORT = """
cd /line
mapfile -t paths <<<"$PATHS"
for path in "${paths[@]}"; do [ ! -e "$path" ] || find "$path" -type f -print0; done |
  tar --create --null --no-recursion --hard-dereference --mode=u+rw --files-from=-
"""


@dataclass
class _WorkflowFiles:
    folders: WorkflowFolders
    named: dict[str, Workspace] = field(default_factory=dict)
    users: int = 0
    idle_timer: asyncio.TimerHandle | None = None

    def stop_helpers(self) -> None:
        for workspace in self.named.values():
            workspace.stop_idle_helper()


class Workspaces:
    """The workspaces of this machine, by workflow."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._open: dict[str, _WorkflowFiles] = {}
        self.fingerprint = sandbox.fingerprint

    def open(self, workflow: str, name: str, mirror: Mirror, cache_key: str) -> Workspace:
        """A workspace, with no I/O. The same workflow and name give the same object, until `remove`."""
        opened = self._opened(workflow)
        if name not in opened.named:
            opened.named[name] = Workspace(self._sandbox, opened.folders, name, mirror, cache_key)
        return opened.named[name]

    @contextmanager
    def keep_helpers_alive(self, workflow: str) -> Iterator[None]:
        """Keeps the workflow's helper processes until soon after the last user leaves."""
        opened = self._opened(workflow)
        opened.users += 1
        if opened.idle_timer:
            opened.idle_timer.cancel()
        try:
            yield
        finally:
            opened.users -= 1
            if not opened.users:
                opened.idle_timer = asyncio.get_running_loop().call_later(LINGER_SECONDS, opened.stop_helpers)

    async def remove(self, workflow: str) -> None:
        """Deletes a workflow's workspaces and homes, if it has any."""
        opened = self._opened(workflow)
        del self._open[workflow]
        await asyncio.gather(*(workspace.invalidate() for workspace in opened.named.values()))
        # These go first, so that a removal which is cut short cannot pass for an agent's deletions.
        script = 'cd /area; rm -f "$FOLDER"/*/*/{stamp,helper,manifest}; rm -rf "$FOLDER"'
        env = {"FOLDER": str(opened.folders.top.relative_to(self._sandbox.area))}
        await maintain(self._sandbox, "remove the workspaces", script, writable=True, env=env)

    async def listed(self) -> list[str]:
        """The workflows that have anything on this machine."""
        script = "[ ! -d /area/workflows ] || find /area/workflows -mindepth 1 -maxdepth 1 -printf '%f\\0'"
        found = await maintain(self._sandbox, "list the workspaces", script)
        return sorted(name.decode() for name in fields(found))

    async def export_home(self, workflow: str, line: SessionLine, paths: Sequence[str]) -> bytes:
        """The regular files under `paths`, as a gzipped tar. Empty if they come to more than 64 MiB."""
        if not paths:
            return b""
        result = await self._sandbox.maintain(
            _EXPORT,
            mounts=[await self._home(workflow, line, writable=False)],
            env={"PATHS": "\n".join(f"./{path}" for path in paths)},
            max_output=MAX_HOME_BYTES,
        )
        if result.truncated:
            return b""
        archive = output_of(result, "save the transcripts")
        return await asyncio.to_thread(gzip.compress, archive, 1, mtime=0)

    async def import_home(self, workflow: str, line: SessionLine, archive: bytes) -> None:
        """Lays what `export_home` gave over the line's home."""
        if archive:
            files = await asyncio.to_thread(_decompressed, archive)
            mounts = [await self._home(workflow, line, writable=True)]
            result = await self._sandbox.maintain("tar -x -C /line", mounts=mounts, stdin=files)
            output_of(result, "restore the transcripts")

    async def caches(self) -> list[RepositoryCache]:
        return await environments.list_caches(self._sandbox)

    async def remove_cache(self, key: str) -> None:
        await Environments.of_repository(self._sandbox, key).empty()

    async def disk_used(self) -> int:
        """The bytes that workspaces, homes and environments take."""
        # du fails, yet still counts, when a running command deletes a file under it.
        script = "{ du -sB1 /area || true; } | cut -f1"
        return int(await maintain(self._sandbox, "measure the workspaces", script))

    def _opened(self, workflow: str) -> _WorkflowFiles:
        if workflow not in self._open:
            self._open[workflow] = _WorkflowFiles(WorkflowFolders(self._sandbox, workflow))
        return self._open[workflow]

    async def _home(self, workflow: str, line: SessionLine, *, writable: bool) -> Mount:
        folders = self._opened(workflow).folders
        await folders.make()
        return Mount(folders.home(line), "/line", writable=writable)


def _decompressed(archive: bytes) -> bytes:
    try:
        files = gzip.GzipFile(fileobj=io.BytesIO(archive)).read(MAX_HOME_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise GitError(f"The saved transcripts are damaged: {error}") from None
    if len(files) > MAX_HOME_BYTES:
        raise GitError(f"The saved transcripts hold more than {MAX_HOME_BYTES // 2**20} MiB.")
    return files
