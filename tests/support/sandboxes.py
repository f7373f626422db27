"""The real sandbox, for tests. Import the `sandbox` fixture, or use `open_sandbox`."""

from contextlib import aclosing, asynccontextmanager

import pytest

from sandbox.launch import Launch, Mount
from sandbox.runner import Sandbox


@asynccontextmanager
async def open_sandbox(root, **options):
    """Empties the area afterwards: an ordinary user could not delete what the sandbox account owns."""
    async with aclosing(await Sandbox.open(root, **options)) as opened:
        try:
            yield opened
        finally:
            await empty_area(opened)


async def empty_area(opened):
    await opened.maintain(
        "find /area -mindepth 1 -delete", mounts=[Mount(opened.area, "/area", writable=True)]
    )


@pytest.fixture
async def sandbox(tmp_path):
    async with open_sandbox(tmp_path / "sandbox") as opened:
        yield opened


def shell(script, **options):
    return Launch(argv=["bash", "-c", script], **options)
