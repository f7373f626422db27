"""`mergewright serve`."""

import asyncio
import signal
from pathlib import Path

import structlog

from controller import ownership
from controller.cli.exits import Exit
from controller.logs import start_logging
from controller.reloading import following
from controller.service import open_service
from controller.settings import find_settings, load_settings
from controller.web.server import listening
from controller.worker import working

log = structlog.get_logger()


async def serve(config: Path | None) -> Exit:
    path = find_settings(config)
    settings = load_settings(path)
    told_to_stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, told_to_stop.set)
    with ownership.as_server(settings.data_dir):
        async with open_service(settings) as service:
            start_logging(service.redact)
            sandbox = await service.isolate()
            await service.store.polls.catch_up(settings.forges)
            await service.store.workflows.grant_turns()
            async with working(service), following(service, path), listening(service) as address:
                log.info("ready", address=address, sandbox=sandbox.how, limits=sandbox.limits_by)
                await told_to_stop.wait()
                log.info("draining", seconds=settings.server.drain_seconds)
                await service.dispatcher.drain(settings.server.drain_seconds)
    return Exit.COMPLETED
