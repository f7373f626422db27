"""The commands `mergewright serve` and `mergewright worker`."""

import asyncio
import gc
import signal
from contextlib import AsyncExitStack
from pathlib import Path

import structlog

from controller.cli.command import Config, command
from controller.cli.exits import Exit
from controller.engine.reverts import watch_reverts
from controller.engine.worker import drain, working
from controller.process import locks, readiness
from controller.process.background import in_background
from controller.process.databases import postgres_url, sqlite_path
from controller.process.janitor import run_janitor
from controller.process.logs import start_logging
from controller.process.reload import watch_settings
from controller.process.runtime import Runtime, open_runtime
from controller.settings import Settings
from controller.settings.loader import find_settings, load_settings
from controller.user_input import UsageError
from controller.web.server import listening

log = structlog.get_logger()


@command
async def serve(*, config: Config = None) -> Exit:
    path = find_settings(config)
    return await _run(load_settings(path), path, listens=True)


@command
async def worker(*, config: Config = None) -> Exit:
    path = find_settings(config)
    settings = load_settings(path)
    if postgres_url(settings) is None:
        raise UsageError(
            "An extra worker needs database_url. On SQLite, `mergewright serve` does all the work."
        )
    return await _run(settings, path, listens=False)


async def _run(settings: Settings, path: Path | None, *, listens: bool) -> Exit:
    signals: asyncio.Queue[int] = asyncio.Queue()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, number)
    async with AsyncExitStack() as stack:
        stack.enter_context(locks.server_lock(settings.data_dir))
        runtime = await stack.enter_async_context(open_runtime(settings))
        start_logging(runtime.redact)
        _warn_of_unused_sqlite(settings)
        if not settings.agents:
            log.warning(
                "there is no agent, so workflows will pause; `mergewright init --forge none` adds one"
            )
        sandbox = await runtime.open_sandbox()
        await runtime.store.polls.poll_all_now(settings.forges)
        await runtime.store.notifications.retry_all_now()
        await runtime.store.workflows.reschedule()
        # Listen before starting work, so that a port in use does not cut off jobs that have just begun.
        address = await stack.enter_async_context(listening(runtime)) if listens else None
        await stack.enter_async_context(working(runtime))
        await stack.enter_async_context(in_background(watch_settings(runtime, path)))
        await stack.enter_async_context(in_background(run_janitor(runtime)))
        await stack.enter_async_context(in_background(watch_reverts(runtime)))
        stack.enter_context(readiness.ready(settings.data_dir, sandbox.limits_by))
        worker_id = runtime.store.workflows.worker
        log.info("ready", address=address, worker=worker_id, sandbox=sandbox.how, limits=sandbox.limits_by)
        gc.freeze()  # Objects made so far live until exit, and scanning them would delay webhooks.
        await signals.get()
        await _drain(runtime, signals)
    return Exit.COMPLETED


async def _drain(runtime: Runtime, signals: asyncio.Queue[int]) -> None:
    """Wait for running jobs to finish, until `drain_seconds` have passed or a second signal arrives."""
    seconds = runtime.settings.server.drain_seconds
    log.info("draining", seconds=seconds)
    waits = asyncio.create_task(runtime.dispatcher.drain(seconds)), asyncio.create_task(signals.get())
    await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
    for wait in waits:
        wait.cancel()
    await drain(runtime, 0)


def _warn_of_unused_sqlite(settings: Settings) -> None:
    if postgres_url(settings) and sqlite_path(settings).exists():
        log.warning(
            "this SQLite database is not in use; `mergewright move-to-postgres` brings it over",
            file=str(sqlite_path(settings)),
        )
