"""10,000 workflows in 100 repositories, all waiting for review: what an hour of that costs.

The workflows are copies of a real one. The share of a core is the processor time of one simulated hour, without the
forge's, plus what a real `serve` uses between polls. The memory is that server's.
"""

import asyncio
import json
import time
from contextlib import AbstractContextManager
from dataclasses import replace
from unittest.mock import patch

from sqlalchemy import delete, insert, select
from starlette.responses import Response

from bench.rig import cpu_seconds, resident_mb, simulated_time, until
from bench.table import Row, show
from demo.fake_github import Call, graph
from demo.fake_github.model import APP_LOGIN, Pull
from demo.served import serve, write_settings
from policy.forge_state.routing import routes_to
from policy.model.forge import repo_key_of
from policy.model.holds import Reason
from policy.model.workflow import Workflow
from state.sql.tables import routes, workflows
from state.workflow import rows
from tests.support.world import FORGE, World

REPOSITORIES, EACH = 100, 100
POLL_SECONDS, IDLE_SECONDS = 300, 5
MAX_PERCENT, MAX_MB = 1, 150


def _copies(world: World, real: Workflow) -> list[Workflow]:
    """Of one that really ran, each with its own issue and pull request on the forge."""
    copies = []
    for number in range(REPOSITORIES):
        repo = world.site.add_repository(f"acme/part{number}", {"README": ""}).repo
        head = repo.git.head("main")
        for _ in range(EACH):
            issue = repo.open_issue(real.request.title, "", "maintainer").number
            pull = Pull(branch=f"ai/issue-{issue}", base="main", head=head, draft=True)
            number = repo.open_issue(real.request.title, "", APP_LOGIN, pull=pull).number
            subject = replace(real.subject, repository=repo.name, issue=issue, branch=pull.branch)
            copy = real.with_publication(pull=replace(real.pull, number=number))
            copies.append(replace(copy, id=f"{len(copies):012x}", subject=subject))
    return copies


async def _fill(world: World, real: Workflow) -> None:
    """A first poll takes everything for news, so the copies get their routes only once that has passed."""
    store = world.runtime.store
    world.site.send_webhooks_to(None)
    copies = _copies(world, real)
    row = await store.transactions.read(lambda each: each.execute(select(workflows)).mappings().one())
    stored = [
        {
            **row,
            "id": each.id,
            "issue": each.subject.issue,
            "pull": each.pull.number,
            "repo_key": repo_key_of(FORGE, each.subject.repository),
            "document": rows.dump(each),
            "live_issue": each.id,
            "live_branch": each.id,
        }
        for each in copies
    ]
    await store.transactions.write(lambda each: each.connection.execute(insert(workflows), stored).close())
    await store.polls.poll_all_now([FORGE])
    await world.settle()
    await _pass(world, 900)
    ways = [
        {"address": address, "workflow_id": each.id, "topics": topics.value}
        for each in copies
        for address, topics in routes_to(each).items()
    ]
    await store.transactions.write(lambda each: each.connection.execute(insert(routes), ways).close())


def _answering_from_memory() -> AbstractContextManager[object]:
    """Nothing changes on the simulated GitHub, which would spend minutes on the same GraphQL answers."""
    answer, given = graph.answer, {}

    def remembered(hub: object, token: object, body: dict) -> Response:
        if (key := json.dumps(body)) not in given:
            given[key] = answer(hub, token, body).body
        return Response(given[key], media_type="application/json")

    return patch.object(graph, "answer", remembered)


async def _pass(world: World, seconds: float) -> None:
    world.clock.skipped += seconds
    await world.settle()


async def _an_hour(world: World) -> tuple[float, int]:
    """Processor seconds, without those in which the simulated GitHub answers; and requests that count."""
    answering = 0.0

    async def begin(call: Call) -> None:
        nonlocal answering
        answering -= time.thread_time()

    async def end(call: Call) -> None:
        nonlocal answering
        answering += time.thread_time()

    hooks = world.github.before("", begin, times=None), world.github.after("", end, times=None)
    before, began = len(world.github.calls), time.process_time()
    for _ in range(3600 // POLL_SECONDS):
        await _pass(world, POLL_SECONDS)
    for hook in hooks:
        hook.remove()
    return time.process_time() - began - answering, sum(call.counts for call in world.github.calls[before:])


async def _as_a_server(world: World) -> tuple[float, float]:
    """Its share of a core between polls, and its memory once it has polled every repository."""
    await world.stop()
    world.clock.skipped, calls, before = 0, world.github.calls, len(world.github.calls)
    async with serve(write_settings(world.folder, forges=world.values["forges"])) as server:
        await until(lambda: sum(call.path == "/graphql/Sweep" for call in calls[before:]) > REPOSITORIES)
        await asyncio.sleep(1)
        used = cpu_seconds(server.process.pid)
        await asyncio.sleep(IDLE_SECONDS)
        found = (cpu_seconds(server.process.pid) - used) / IDLE_SECONDS, resident_mb(server.process.pid)
    await world.start()
    return found


async def measure() -> list[Row]:
    async with simulated_time() as world:
        world.clock.skipped = -2 * 3600  # So that the simulated hour is over when the real server starts.
        await world.labels_issue()
        await world.ci("passed")
        with _answering_from_memory():
            await _fill(world, await world.workflow())
            seconds, requests = await _an_hour(world)
            idle, megabytes = await _as_a_server(world)
        assert len(await world.runtime.store.workflows.held_by(Reason.IN_REVIEW)) > REPOSITORIES * EACH
        # The world would read each of them as it closes.
        await world.runtime.store.transactions.write(
            lambda each: each.connection.execute(delete(workflows)).close()
        )
        limits = world.github.limits
    percent = 100 * (seconds / 3600 + idle)
    return [
        Row(
            what=f"{REPOSITORIES * EACH:,} waiting workflows in {REPOSITORIES} repositories",
            measured=f"{percent:.2f}% of a core, {megabytes:.0f} MB, {requests:,} requests an hour",
            beside=f"{seconds:.0f} s of processor time for the hour's polls",
            target=f"{MAX_PERCENT}%, {MAX_MB} MB, {limits.hourly:,}",
            met=percent < MAX_PERCENT
            and megabytes < MAX_MB
            and requests <= limits.hourly
            and not limits.tripped,
        )
    ]


if __name__ == "__main__":
    show(asyncio.run(measure()))
