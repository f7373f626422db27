"""The janitor, which keeps the database and this machine's data folder from growing without end."""

import asyncio
import os
import secrets
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import structlog

from controller.process import locks
from controller.process.background import logging_errors
from controller.process.runtime import Runtime, folder_name
from policy.caches import eviction
from policy.caches.eviction import CacheEntry

log = structlog.get_logger()

INTERVAL_SECONDS = 600
GB = 10**9
DISCARDED = ".discarded-"


async def run_janitor(runtime: Runtime) -> None:
    """Clean up now, for what a crash left, and then at intervals. Only the data folder's owner may."""
    while True:
        await clean_up(runtime)
        await asyncio.sleep(INTERVAL_SECONDS)


async def clean_up(runtime: Runtime) -> None:
    """Clean the disk and then the database, which can erase nothing while the disk is full."""
    for step in (_remove_unused_workspaces, _enforce_disk_limit, _remove_orphaned_files, _expire):
        with logging_errors("clean-up failed"):
            await step(runtime)


async def _expire(runtime: Runtime) -> None:
    storage = runtime.settings.storage
    cutoffs = eviction.cutoffs(runtime.clock(), storage.transcript_days, storage.delivery_days)
    await runtime.store.retention.expire(cutoffs)


async def _remove_orphaned_files(runtime: Runtime) -> None:
    data_dir = runtime.settings.data_dir
    files = [*data_dir.glob("patches/*.patch"), *locks.workflow_lock_files(data_dir)]
    owners = await runtime.store.retention.workspace_owners({file.stem for file in files})
    for file in files:
        if file.stem not in owners:
            file.unlink(missing_ok=True)


async def _remove_unused_workspaces(runtime: Runtime) -> None:
    with runtime.disk.track_busy() as busy:
        on_disk = set(await runtime.workspaces.listed())
        known = on_disk | runtime.disk.known()
        for id in eviction.unused_workspaces(
            known, await runtime.store.retention.workspace_owners(known), busy
        ):
            if id in busy:
                continue
            if id in on_disk:
                await runtime.remove_workspaces(id)
            else:
                runtime.disk.forget(id)
    await _remove_discarded_mirrors(runtime)


async def _enforce_disk_limit(runtime: Runtime) -> None:
    limit = runtime.settings.storage.disk_gb * GB
    with runtime.disk.track_busy() as busy:
        mirrors = await asyncio.to_thread(_measure_mirrors, runtime.mirrors_folder)
        used = await runtime.workspaces.disk_used() + sum(mirrors.values())
        if used <= limit:
            return
        with_workspace = set(await runtime.workspaces.listed())
        for entry in eviction.eviction_order([*await _sandbox_entries(runtime, with_workspace), *mirrors]):
            keys = await _repositories_of(runtime, with_workspace | busy)
            # Nothing is awaited between this check and the removal's first step.
            if eviction.can_evict(
                entry, {id: keys.get(id) for id in busy}, {id: keys[id] for id in with_workspace}
            ):
                await _evict(runtime, entry)
                with_workspace.discard(entry.key)
                mirrors.pop(entry, None)
                used = await runtime.workspaces.disk_used() + sum(mirrors.values())
                if used <= limit:
                    return
        log.warning("running work needs more than storage.disk_gb", used_gb=round(used / GB, 2))


async def _sandbox_entries(runtime: Runtime, workflows: Collection[str]) -> list[CacheEntry]:
    owners = await runtime.store.retention.workspace_owners(workflows)
    return [
        *(CacheEntry("workspace", id, owners[id].updated_at if id in owners else 0) for id in workflows),
        *(CacheEntry("cache", cache.key, cache.last_used) for cache in await runtime.workspaces.caches()),
    ]


async def _repositories_of(runtime: Runtime, workflows: Collection[str]) -> dict[str, str | None]:
    owners = await runtime.store.retention.workspace_owners(workflows)
    return {id: folder_name(owners[id].storage_key) if id in owners else None for id in workflows}


async def _evict(runtime: Runtime, entry: CacheEntry) -> None:
    log.info("making room", removing=entry.kind, key=entry.key)
    if entry.kind == "workspace":
        await runtime.remove_workspaces(entry.key)
    elif entry.kind == "cache":
        await runtime.workspaces.remove_cache(entry.key)
    else:
        # Rename it first, so that neither a new job nor a crash ever finds half a mirror.
        folder = runtime.mirrors_folder
        (folder / f"{entry.key}.git").rename(folder / f"{DISCARDED}{secrets.token_hex(4)}")
        runtime.disk.forget_objects()
        await _remove_discarded_mirrors(runtime)


async def _remove_discarded_mirrors(runtime: Runtime) -> None:
    for path in list(runtime.mirrors_folder.glob(f"{DISCARDED}*")):
        await asyncio.to_thread(shutil.rmtree, path)


def _measure_mirrors(folder: Path) -> dict[CacheEntry, int]:
    """Return each mirror's size. Its newest file gives its last use, since every fetch or revision writes."""
    mirrors = {}
    for mirror in folder.glob("[!.]*.git"):
        stats = []
        for parent, _, names in os.walk(mirror):
            for name in (".", *names):
                with suppress(FileNotFoundError):
                    stats.append(Path(parent, name).lstat())
        last_used = max(each.st_mtime for each in stats)
        mirrors[CacheEntry("mirror", mirror.stem, last_used)] = sum(each.st_blocks * 512 for each in stats)
    return mirrors
