"""Sends the stored notifications. Each address has a job of its own, so that a dead one delays nothing else."""

import asyncio

import structlog

from adapters.notifications.sender import NotSent, send
from controller.context.step import StepContext
from controller.messages.notifications import notification
from controller.process.runtime import Runtime

log = structlog.get_logger()


async def send_next(runtime: Runtime, address: str, only: str | None = None) -> bool:
    """Send the address's next message, and return whether one went out. `only` names a workflow."""
    outbox, entries = runtime.store.notifications, runtime.settings.notify
    number = next((number for number, each in enumerate(entries, 1) if each.address == address), None)
    if number is None:
        log.warning(
            "notifications dropped, as their address left the settings", count=await outbox.discard(address)
        )
        return False
    if (pending := await outbox.next_for(address, only)) is None:
        return False
    message = await notification(StepContext(runtime, pending.workflow), pending.created_at)
    try:
        await send(entries[number - 1].url.get_secret_value(), message, runtime.network)
    except NotSent as error:
        given_up = await outbox.mark_failed(pending)
        log.warning(
            "notification not sent",
            setting=f"notify[{number}]",
            workflow=pending.workflow.id,
            error=str(error),
            given_up=given_up,
        )
        return False
    await outbox.mark_sent(pending)
    return True


async def send_all_of(runtime: Runtime, workflow: str) -> None:
    """Send a workflow's notifications before a foreground run exits. What fails stays stored, for a server."""

    async def send_each(address: str) -> None:
        while await send_next(runtime, address, workflow):
            pass

    await asyncio.gather(*map(send_each, {each.address for each in runtime.settings.notify}))
