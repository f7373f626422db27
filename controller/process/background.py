"""Runs work in the background, for the duration of an `async with` block."""

import asyncio
from collections.abc import AsyncIterator, Coroutine, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

import structlog

from state.errors import DatabaseUnavailable


@asynccontextmanager
async def in_background(work: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
    """Run `work` as a task. On exit, cancel it, wait for it, and raise its error if it failed."""
    task = asyncio.create_task(work)
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])
        if not task.cancelled():
            task.result()


@contextmanager
def logging_errors(message: str) -> Iterator[None]:
    """Log an error and carry on, for periodic work that the next round tries again."""
    try:
        yield
    except DatabaseUnavailable as error:
        structlog.get_logger().warning("database unavailable", error=str(error))
    except Exception:
        structlog.get_logger().exception(message)
