"""Follows a workflow's events until its result, and maps that result to an exit code."""

import asyncio
import signal
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, suppress

from controller.cli.exits import Exit
from controller.cli.progress import Progress
from controller.presentation.schemas import News, Result
from controller.process.background import in_background
from policy.errors import Refused
from policy.model.holds import Reason


async def follow(poll: Callable[[int], Awaitable[News]], progress: Progress, after: int = 0) -> Result:
    with progress:
        while (batch := await poll(after)).result is None:
            for event in batch.events:
                after = event.id
                progress.show(event)
        return batch.result


def on_interrupt(stop: Callable[[], Awaitable[object]]) -> AbstractAsyncContextManager[None]:
    interrupted = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, interrupted.set)

    async def wait() -> None:
        await interrupted.wait()
        with suppress(Refused):
            await stop()

    return in_background(wait())


def report_result(result: Result, progress: Progress) -> Exit:
    progress.finish(result)
    if result.reason is Reason.ISOLATION:
        return Exit.ISOLATION
    ends = {"completed": Exit.COMPLETED, "failed": Exit.FAILED, "cancelled": Exit.FAILED}
    return ends.get(result.status, Exit.PERSON_NEEDED)
