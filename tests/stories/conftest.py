import pytest

from tests.support.world import open_world


@pytest.fixture
async def world(request, tmp_path):
    """`@pytest.mark.world(policy={...}, files={...})` passes arguments to `open_world`."""
    options = {}
    for mark in reversed(list(request.node.iter_markers("world"))):
        options |= mark.kwargs
    async with open_world(tmp_path, **options) as opened:
        yield opened
