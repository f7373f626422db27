"""Our account may merge where the person who asks may not."""

import pytest
from starlette.responses import JSONResponse

from tests.support import fake_gitlab
from tests.support.site import COLLEAGUE
from tests.support.world import FORGE
from tests.web.callers import callers_of

on_gitlab = pytest.mark.world(site=fake_gitlab.site)


def restrict_updates(world):
    async def rules(call):
        return JSONResponse([{"type": "update"}])

    world.github.before("GET .*/rules/branches/main", rules, times=None)


@on_gitlab
async def test_a_developers_merge_waits_for_someone_who_may_merge(world):
    await world.labels_issue()
    await world.ci("passed")

    await world.says("/ai merge", by=COLLEAGUE)
    assert (await world.reason(), (await world.pull()).state) == ("merge_not_allowed", "open")
    assert "does not let colleague merge" in (await world.said())[-1]

    await world.says("/ai merge")
    assert (await world.pull()).state == "merged"


@on_gitlab
@pytest.mark.world(policy={"mode": "plan-only"})
async def test_a_developer_cannot_start_into_a_merge_until_listed_as_trusted(world):
    await world.labels_issue()
    await world.says("/ai start merge", by=COLLEAGUE)
    await world.ci("passed")
    assert await world.reason() == "merge_not_allowed"

    await world.reconfigure(forges={FORGE: {"trusted": [COLLEAGUE]}})
    await world.restart()
    await world.says("/ai resume", by=COLLEAGUE)
    assert (await world.pull()).state == "merged"


@on_gitlab
@pytest.mark.world(policy={"mode": "merge"})
async def test_the_policys_own_mode_merges_for_any_writer(world):
    await world.labels_issue(by=COLLEAGUE)
    await world.ci("passed")
    assert (await world.pull()).state == "merged"


@pytest.mark.parametrize("by_operator", [True, False])
async def test_where_updates_are_restricted_a_writers_merge_needs_the_operator_or_an_administrator(
    world, by_operator
):
    restrict_updates(world)
    async with callers_of(world) as callers:
        id = await (await callers.person(COLLEAGUE)).start(mode="merge")
        await world.ci("passed")
        assert await world.reason() == "merge_not_allowed"

        await (
            callers.admin.post(f"workflows/{id}/merge") if by_operator else world.says_on_pull("/ai merge")
        )
    assert (await world.pull()).state == "merged"


async def test_a_fork_of_the_operators_merge_needs_the_rights_of_whoever_forked(world):
    restrict_updates(world)
    async with callers_of(world) as callers:
        id = await callers.admin.start(mode="merge")
        colleague = await callers.person(COLLEAGUE)
        await colleague.post(f"{await colleague.milestone(id, 'review')}/fork")
    for pull in reversed(await world.site.pulls()):
        await world.ci("passed", commit=pull.head)
    assert [pull.state for pull in await world.site.pulls()] == ["merged", "open"]
