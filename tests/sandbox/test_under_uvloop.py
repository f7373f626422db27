"""The commands run on uvloop, and the other tests on asyncio's own loop."""

import asyncio

import pytest
import uvloop

from sandbox.launch import IsolationUnavailable, Mount
from tests.support.sandboxes import open_sandbox, output_of, shell


def test_a_sandbox_that_dies_before_reading_its_request_is_noticed(tmp_path):
    async def story():
        (tmp_path / "empty").mkdir()
        no_room = [Mount(tmp_path / "empty", "/data"), Mount(tmp_path / "empty", "/data/inner")]
        async with open_sandbox(tmp_path / "sandbox") as sandbox, asyncio.timeout(60):
            with pytest.raises(IsolationUnavailable, match="/data/inner"):
                await sandbox.run(shell("true", mounts=no_room))

    uvloop.run(story())


@pytest.mark.parametrize("writable", [False, True])
def test_a_tool_whose_place_a_workspace_takes_is_neither_mounted_nor_on_the_path(tmp_path, writable):
    async def story():
        (tmp_path / "place/tool/bin").mkdir(parents=True)
        (tmp_path / "workspace").mkdir()
        over = [Mount(tmp_path / "workspace", str(tmp_path / "place"), writable=writable)]
        async with open_sandbox(tmp_path / "sandbox", tools=[tmp_path / "place/tool"]) as sandbox:
            assert "place" not in await output_of(sandbox, "echo $PATH", mounts=over)

    uvloop.run(story())
