"""A workflow ends or says why not, whatever the forge does meanwhile."""

from contextlib import asynccontextmanager

import pytest

from demo.fake_github import server_error
from demo.site import MAINTAINER, US
from policy.model.forge import Conversation
from policy.people import controls
from policy.people.controls import Control
from state.workflow.listing import Listing, WorkflowFilter
from tests.support import real_gitea
from tests.support.reverse_proxy import reverse_proxy
from tests.support.world import FORGE

HOUR = 3600


@asynccontextmanager
async def gitea_behind_a_proxy(*arguments, **more):
    async with real_gitea.site(*arguments, **more) as site, reverse_proxy(site.gitea.url) as site.proxy:
        site.settings["url"] = site.proxy.url
        yield site


on_gitea = pytest.mark.world(site=gitea_behind_a_proxy)


async def only_read_issues(site):
    """Gitea lets whoever may write to issues comment on a locked one."""
    owner, name = site.repository.split("/")
    units = {"repo.code": "write", "repo.pulls": "write", "repo.issues": "read", "repo.actions": "read"}
    team = await site.api("POST", f"/orgs/{owner}/teams", name=name, permission="read", units_map=units)
    await site.api("PUT", f"/teams/{team['id']}/members/{US}")
    await site.api("PUT", f"/teams/{team['id']}/repos/{site.repository}")
    await site.api("DELETE", f"collaborators/{US}")


async def count_needing_a_person(world):
    return await Listing(world.runtime.store.transactions).count(WorkflowFilter(needs_person=True))


async def asks(world, name):
    """From the page, which works whatever the forge does."""
    id = (await world.workflow()).id
    await world.after(
        world.runtime.store.workflows.change(id, lambda each: controls.apply(each, Control(name, "operator")))
    )


@on_gitea
async def test_what_a_proxy_says_in_the_forges_place_is_waited_out(world):
    writing = world.agent.will_wait("implement")
    await world.labels_issue()
    writing.release()
    for reply in (
        (404, "404 page not found"),
        (404, '{"message": "no Route matched"}', "application/json"),
        (200, "<h1>Back soon</h1>", "text/html"),
    ):
        world.site.proxy.answer_with(*reply)
        await world.wait(120)
        assert world.site.proxy.has_answered and not (await world.workflow()).ended, reply

    world.site.proxy.pass_on()
    await world.wait(300)
    assert await world.reason() == "ci_running"
    assert (await world.said(), world.agent.steps.count("implement")) == ([], 1)


@on_gitea
async def test_a_proxys_last_404_is_no_deleted_issue(world):
    writing = world.agent.will_wait("implement")
    await world.labels_issue()
    world.site.proxy.answer_with(404, "404 page not found", once_for="/issues/1 ")
    await world.releases(writing)
    await world.wait(60)

    assert await world.reason() == "ci_running"


@on_gitea
async def test_a_long_outage_is_a_wait_that_shows_under_needs_you_and_ends_by_itself(world):
    await world.labels_issue()
    world.site.proxy.answer_with(502, "Bad Gateway")
    await world.ci("passed")
    await world.wait(HOUR / 2)
    assert (await world.state(), await count_needing_a_person(world)) == (("waiting", "forge_unavailable"), 0)

    await world.wait(HOUR)
    assert (await world.reason(), await count_needing_a_person(world)) == ("forge_unavailable", 1)

    world.site.proxy.pass_on()
    await world.wait(600)
    assert await world.reason() == "in_review"
    assert (await world.issue()).labels == {"ai-ready", "ai:in-review"}
    assert len(await world.said()) == 1


@on_gitea
async def test_the_last_notice_in_an_archived_repository_comes_when_it_can(world):
    await world.labels_issue()
    await world.site.api("PATCH", "", archived=True)
    await asks(world, "stop")
    await world.wait(600)
    assert (await world.said(), await count_needing_a_person(world)) == ([], 1)

    await world.site.api("PATCH", "", archived=False)
    await world.wait(600)
    (notice,) = await world.said()
    assert "stopped on request" in notice
    assert ((await world.issue()).labels, await count_needing_a_person(world)) == ({"ai-ready"}, 0)


@on_gitea
@pytest.mark.world(forges={FORGE: {"trusted": [MAINTAINER]}})
async def test_a_locked_issue_stops_no_work_and_its_notice_goes_to_the_pull_request(world):
    await only_read_issues(world.site)
    world.issue_number = await world.site.open_issue("Add up the units", "There may be several.")
    await world.site.api("PUT", f"issues/{world.issue_number}/lock", lock_reason="Too heated")
    await world.after(world.site.label(world.issue_number, "ai-ready"))
    await world.ci("passed")

    assert (await world.reason(), await world.said()) == ("in_review", [])
    (notice,) = [each.body for each in (await world.pull()).comments if each.author == US]
    assert "ready for your review" in notice

    await world.site.api("DELETE", f"issues/{world.issue_number}/lock")
    await world.wait(600)
    assert "ready for your review" in await world.status_comment()


async def test_one_request_that_keeps_failing_is_told_on_the_issue_and_can_be_stopped(world):
    world.github.before("POST .*/pulls$", server_error(), times=None)
    await world.labels_issue()
    await world.wait(1.2 * HOUR)
    (notice,) = await world.said()
    assert "Needs you" in notice and "502" in notice
    assert "ai:needs-human" in (await world.issue()).labels

    await world.says("/ai stop")
    await world.wait(300)
    assert (await world.reason(), await count_needing_a_person(world)) == ("stopped", 0)


@pytest.mark.world(policy={"agent_attempts": 1})
async def test_a_failed_workflow_needs_you_until_it_is_marked_done_or_another_takes_its_issue(world):
    world.agent.always("plan", exit=1)
    issue = await world.labels_issue()
    assert (await world.reason(), await count_needing_a_person(world)) == ("agent_failed", 1)

    await world.after(world.site.unlabel(Conversation("issue", issue), "ai-ready"))
    await world.after(world.site.label(issue, "ai-ready"))
    assert (len(await world.workflows()), await count_needing_a_person(world)) == (2, 1)

    await world.says("/ai done")
    assert (await world.state(), await count_needing_a_person(world)) == (("failed", "agent_failed"), 0)
