"""Resource limits, freezing and killing through cgroups, all of which lie below the service's own."""

import asyncio
import errno
import os
import signal
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from sandbox.launch import ResourceLimits

CONTROLLERS = ("memory", "pids", "cpu")
SERVICE_LEAF = "mergewright-service"
CPU_PERIOD = 100_000


@dataclass(frozen=True, slots=True)
class Cgroup:
    """One group, by its folder for each controller. In version 2 they are all the same folder."""

    version: Literal["cgroup2", "cgroup1"]
    folders: Mapping[str, Path]

    @property
    def distinct_folders(self) -> list[Path]:
        return sorted(set(self.folders.values()))

    @property
    def join_files(self) -> list[str]:
        """The files to which a process writes 0 to join. Moving a lone thread spares a slow global lock."""
        name = "cgroup.procs" if self.version == "cgroup2" else "tasks"
        return [str(folder / name) for folder in self.distinct_folders]

    def child(self, name: str) -> "Cgroup":
        return Cgroup(
            self.version, {controller: folder / name for controller, folder in self.folders.items()}
        )

    def create(self) -> None:
        for folder in self.distinct_folders:
            folder.mkdir()

    def delegate(self) -> None:
        if self.version == "cgroup2":
            self._write("cgroup.subtree_control", " ".join(f"+{name}" for name in CONTROLLERS))

    def limit(self, limits: ResourceLimits) -> None:
        memory, quota = limits.memory_mb << 20, max(1000, round(limits.cpus * CPU_PERIOD))
        self._write("pids.max", limits.processes)
        if self.version == "cgroup2":
            self._write("memory.max", memory)
            self._write("cpu.max", f"{quota} {CPU_PERIOD}")
            swap = ("memory.swap.max", 0)
        else:
            self._write("memory.limit_in_bytes", memory)
            try:
                self._write("cpu.cfs_quota_us", quota)
            except OSError as error:
                # Version 1 refuses a quota above the parent's, which then is the limit.
                if error.errno != errno.EINVAL:
                    raise
            swap = ("memory.memsw.limit_in_bytes", memory)
        if self._file(swap[0]).exists():
            self._write(*swap)

    def freeze(self, frozen: bool) -> None:
        if self.version == "cgroup2":
            self._write("cgroup.freeze", int(frozen))
        else:
            self._write("freezer.state", "FROZEN" if frozen else "THAWED")

    def exceeded_limit(self) -> Literal["memory", "processes"] | None:
        if self._count("memory.events" if self.version == "cgroup2" else "memory.oom_control", "oom_kill"):
            return "memory"
        return "processes" if self._count("pids.events", "max") else None

    def _file(self, name: str) -> Path:
        return self.folders.get(name.partition(".")[0], self.folders["memory"]) / name

    def _write(self, name: str, value: object) -> None:
        self._file(name).write_text(str(value))

    def _count(self, name: str, key: str) -> int:
        return int(dict(line.split() for line in self._file(name).read_text().splitlines()).get(key, 0))


def own_folders(membership: str, mountinfo: str) -> dict[str, Path]:
    """Where a process's cgroups are mounted, by version 1 controller; version 2 has the empty name."""
    paths = {
        controller: Path(path)
        for _, controllers, path in (line.split(":", 2) for line in membership.splitlines())
        for controller in controllers.split(",")
    }
    found: dict[str, Path] = {}
    for line in mountinfo.splitlines():
        fields = line.split(" ")
        top, mount_point, kind, options = fields[3], fields[4], fields[-3], fields[-1]
        for controller in {"cgroup2": [""], "cgroup": options.split(",")}.get(kind, []):
            if controller in paths and paths[controller].is_relative_to(top):
                found.setdefault(controller, mount_point / paths[controller].relative_to(top))
    return found


def service_cgroup() -> Cgroup | None:
    """The service's own cgroup, if the service may create groups with limits below it."""
    own = own_folders(Path("/proc/self/cgroup").read_text(), Path("/proc/self/mountinfo").read_text())
    with suppress(OSError):
        if "" in own and (group := _take_over(own[""])):
            return group
    needed = (*CONTROLLERS, "freezer")
    if all(name in own and os.access(own[name], os.W_OK) for name in needed):
        return Cgroup("cgroup1", {name: own[name] for name in needed})
    return None


def _take_over(folder: Path) -> Cgroup | None:
    """Makes the service's version 2 cgroup the parent of the sandboxes' groups.

    Version 2 gives controllers only to the children of an empty group, so the service moves to a leaf.
    """
    if folder.name == SERVICE_LEAF:
        folder = folder.parent
    if not set(CONTROLLERS) <= set((folder / "cgroup.controllers").read_text().split()):
        return None
    is_top_of_host = not (folder / "cgroup.type").exists()
    if not is_top_of_host and (members := _members(folder)):
        is_top_of_container = folder.is_mount()
        if not is_top_of_container and not all(map(_is_ours, members)):
            return None
        (folder / SERVICE_LEAF).mkdir(exist_ok=True)
        for pid in members:
            with suppress(ProcessLookupError):
                (folder / SERVICE_LEAF / "cgroup.procs").write_text(str(pid))
    group = Cgroup("cgroup2", dict.fromkeys(CONTROLLERS, folder))
    group.delegate()
    return group


def _is_ours(pid: int) -> bool:
    while pid not in (0, os.getpid()):
        pid = int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1])
    return pid != 0


def _members(folder: Path) -> list[int]:
    return [int(pid) for pid in (folder / "cgroup.procs").read_text().split() if pid != "0"]


def kill(folders: Iterable[Path]) -> None:
    for folder in folders:
        with suppress(FileNotFoundError):
            if (folder / "cgroup.kill").exists():
                (folder / "cgroup.kill").write_text("1")
            for pid in _members(folder):
                with suppress(ProcessLookupError, PermissionError):
                    os.kill(pid, signal.SIGKILL)
            # A frozen process takes no signal in version 1, and a frozen init does not see its socket close.
            for name, thawed in ("freezer.state", "THAWED"), ("cgroup.freeze", "0"):
                if (folder / name).exists():
                    (folder / name).write_text(thawed)


async def remove(folders: list[Path]) -> None:
    """Removes the groups, and returns once the last process in them has gone."""
    delay = 0.001
    while folders := [folder for folder in folders if not _removed(folder)]:
        kill(folders)
        await asyncio.sleep(delay)
        delay = min(delay * 2, 0.1)


def _removed(folder: Path) -> bool:
    try:
        folder.rmdir()
    except OSError as error:
        if error.errno not in (errno.EBUSY, errno.ENOENT):
            raise
        return error.errno == errno.ENOENT
    return True
