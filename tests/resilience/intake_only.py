"""The server without its sandbox, which the user namespace of a private file system has no account for."""

import asyncio

import structlog

from controller.process.logs import start_logging
from controller.process.runtime import open_runtime
from controller.settings.loader import load_settings
from controller.web.server import listening


async def main():
    async with open_runtime(load_settings(None)) as runtime, listening(runtime) as address:
        start_logging(runtime.redact)
        structlog.get_logger().info("ready", address=address)
        await asyncio.Future()


if __name__ == "__main__":
    asyncio.run(main())
