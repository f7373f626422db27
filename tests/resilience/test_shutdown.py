"""One server on SQLite."""

import asyncio
import signal
import socket

import pytest

from controller.engine.worker import drain, working
from controller.process import readiness
from controller.process.runtime import open_runtime
from controller.settings import Settings
from tests.resilience.processes import open_outside
from tests.support.world import open_world


async def test_a_server_that_is_stopped_and_then_killed_carries_on_where_it_was(tmp_path):
    settings = {"server": {"drain_seconds": 600}, "policy": {"agent_attempts": 2}}
    async with open_outside(tmp_path, **settings) as world:
        drained, killed = world.agent.will_wait("plan"), world.agent.will_wait("plan")
        server = await world.serve()
        await world.labels_issue()
        await world.until(drained.reached.is_set)

        second, extra = await world.launch("serve"), await world.launch("worker")
        assert (await second.exit(), await extra.exit()) == (2, 2)
        assert "Another Mergewright process is using" in second.log[0]
        assert "needs database_url" in extra.log[0]
        assert readiness.served_limits(world.runtime.settings.data_dir) == server.ready["limits"]

        server.send(signal.SIGTERM)
        await world.until(lambda: "draining" in "".join(server.log))
        await world.says("/ai help")
        assert await server.exit(after=signal.SIGTERM) == 0
        assert (await world.workflow()).counters.attempts == 0

        server = await world.serve()
        await world.until(killed.reached.is_set)
        await server.exit(after=signal.SIGKILL)
        await world.serve()
        await world.until_it_waits_for("ci_running")

        assert drained.abandoned and killed.abandoned
        plans = [each.status for each in await world.milestones() if each.kind == "plan"]
        assert plans == ["interrupted", "interrupted", "completed"]
        assert len(await world.said()) == 1


@pytest.mark.parametrize(("given", "bound"), [("{}/notify", "{}/notify"), ("@{}", "\0{}")])
def test_systemd_is_told_when_the_process_is_ready(tmp_path, monkeypatch, given, bound):
    monkeypatch.setenv("NOTIFY_SOCKET", given.format(tmp_path))
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(bound.format(tmp_path))
        with readiness.ready(tmp_path, "cgroup2"):
            assert systemd.recv(64, socket.MSG_DONTWAIT) == b"READY=1"


async def test_a_drain_lets_running_work_finish_and_starts_no_more(tmp_path):
    async with open_world(tmp_path) as world:
        planning = world.agent.will_wait("plan")
        await world.labels_issue()

        draining = asyncio.create_task(drain(world.runtime, 600))
        await asyncio.sleep(0)
        planning.release()
        await draining

        assert [(each.kind, each.status) for each in await world.milestones()][-1] == ("plan", "completed")
        assert not world.runtime.dispatcher.running


async def test_a_process_whose_dispatcher_breaks_does_not_live_on(tmp_path):
    async def broken(handle, capacity):
        raise RuntimeError("broken")

    async def server():
        async with open_runtime(Settings(data_dir=tmp_path)) as runtime:
            runtime.dispatcher.run = broken
            async with working(runtime):
                await asyncio.Future()

    with pytest.raises(RuntimeError, match="broken"):
        await asyncio.create_task(server())
