"""A repository or its default branch gets a new name while the work goes on."""

import pytest

from controller.admission import polling
from controller.context import renames
from demo.site import MAINTAINER
from tests.stories.forges import SITES
from tests.support import real_gitea
from tests.support.world import FORGE, open_world
from tests.web.callers import callers_of

EVERY_FORGE = ["github", "gitlab", "gitea"]
EVERYWHERE = {FORGE: {"repositories": ["*"]}}


@pytest.fixture(params=EVERY_FORGE)
async def world(request, tmp_path):
    site = SITES[request.param]
    async with open_world(tmp_path, site=site, forges=EVERYWHERE) as opened:
        yield opened


async def test_work_follows_a_transfer_and_a_renamed_default_branch_to_its_merge(world):
    await world.labels_issue()

    await world.site.rename(f"{MAINTAINER}/{world.site.repository.rpartition('/')[2]}-moved")
    await world.after(world.site.rename_default_branch("trunk"))
    await world.ci("passed")
    assert await world.state() == ("waiting", "in_review")

    await world.says("/ai merge")
    pull, workflow = await world.pull(), await world.workflow()
    assert (pull.state, pull.base, await world.reason()) == ("merged", "trunk", "confirmed")
    assert workflow.subject.repository == world.site.repository
    assert workflow.subject.issue_url == (await world.issue()).url


@pytest.mark.parametrize("world", ["github", "gitea"], indirect=True)
async def test_renames_while_an_agent_writes_cost_no_work(world):
    writing = world.agent.will_wait("implement")
    await world.labels_issue()

    await world.site.rename(f"{world.site.repository}-renamed")
    await world.after(world.site.rename_default_branch("trunk"))
    await world.releases(writing)

    assert ((await world.pull()).base, await world.reason()) == ("trunk", "ci_running")
    assert world.agent.steps.count("implement") == 1 and not writing.abandoned


async def test_polling_alone_hears_a_command_after_a_rename_and_starts_nothing_twice(world):
    await world.reconfigure(
        forges={FORGE: {"repositories": [f"{world.site.repository}*"]}}, policy={"mode": "plan-only"}
    )
    await world.restart(poll=True)
    await world.labels_issue()
    await world.stop()

    await world.site.rename(f"{world.site.repository}-renamed")
    await world.site.comment(world.issue_number, "/ai start draft")
    await world.start(poll=True)
    world.site.send_webhooks_to(None)
    await world.settle()

    assert len(await world.workflows()) == 1
    assert await world.state() == ("waiting", "ci_running")


@pytest.mark.parametrize("world", ["github"], indirect=True)
async def test_a_rename_that_overtakes_the_list_of_repositories_keeps_the_poll(world, monkeypatch):
    await world.restart(poll=True)
    runtime, old = world.runtime, world.site.repository

    async def outdated_list():
        await world.site.rename(f"{old}-renamed")
        await renames.follow(runtime, f"{FORGE}:{old}")
        return [old]

    monkeypatch.setattr(runtime.forge(FORGE), "repositories", outdated_list)
    await polling._list_repositories(runtime, FORGE)

    assert await runtime.store.polls.repo_keys(FORGE) == {f"{FORGE}:{old}-renamed"}


@pytest.mark.parametrize("world", ["github"], indirect=True)
@pytest.mark.parametrize("during", ["GET .*/issues/1$", "POST .*/pulls$"])
async def test_a_rename_between_two_requests_is_no_closed_issue_and_no_failure(world, during):
    async def rename(call):
        await world.site.rename("acme/renamed")

    world.github.before(during, rename, skip=during.startswith("GET"))
    await world.labels_issue()

    assert world.site.repository == "acme/renamed"
    assert await world.reason() == "ci_running"


@pytest.mark.parametrize("world", ["github"], indirect=True)
async def test_a_new_default_branch_is_no_rename_while_the_base_is_still_there(world):
    await world.labels_issue()
    await world.site.push("next", {"next.txt": "next\n"})
    world.site.repo.git.default_branch = "next"

    await world.ci("passed")

    assert ((await world.workflow()).base.branch, await world.reason()) == ("main", "in_review")


async def test_a_repository_that_takes_the_old_name_gets_none_of_the_work(tmp_path):
    async with (
        open_world(tmp_path, site=real_gitea.site, forges=EVERYWHERE, policy={"mode": "plan-only"}) as world,
        real_gitea.site(tmp_path, {"README.md": "Another\n"}) as other,
    ):
        await world.labels_issue()
        id, name = (await world.workflow()).id, world.site.repository
        await world.site.rename(f"{name}-old")
        await other.rename(name)
        await other.open_issue("Something else")

        async with callers_of(world) as callers:
            await callers.admin.post(f"workflows/{id}/start", mode="draft")

        assert (await world.pull()).state == "open"
        assert not await other.pulls() and not (await other.issue(1)).comments
        assert await other.head("ai/issue-1") is None


async def test_a_repository_that_is_listed_by_name_stays_listed_until_it_changes_owner(tmp_path):
    async with open_world(tmp_path, site=real_gitea.site, policy={"mode": "plan-only"}) as world:
        name = world.site.repository.partition("/")[2]
        await world.labels_issue()

        await world.site.rename(f"acme/new-{name}")
        await world.says("/ai retry")
        assert "Nothing has stopped" in (await world.said())[-1]
        second = await world.labels_issue()
        assert len(await world.workflows()) == 2

        await world.site.rename(f"{MAINTAINER}/new-{name}")
        await world.labels_issue()
        assert "not among the `repositories`" in (await world.said())[-1].replace("\\", "")
        await world.says("/ai start draft", on=second)
        assert await world.reason() == "ci_running"
