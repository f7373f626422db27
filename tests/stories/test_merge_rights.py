"""Our account may merge where the person who asks may not."""

import pytest
from starlette.responses import JSONResponse

from demo.site import COLLEAGUE, MAINTAINER, US
from tests.support import fake_gitlab, real_gitea
from tests.support.world import FORGE
from tests.web.callers import allow_logins_on_gitea, callers_of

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


@pytest.mark.parametrize(("sees_rules", "merges"), [(False, False), (True, True)])
async def test_a_writer_merges_on_github_only_where_no_push_restriction_can_be_in_the_way(
    world, sees_rules, merges
):
    """tests/forges/github/test_restrictions.py has each kind of restriction."""
    await world.site.protect(pushers=(COLLEAGUE,))
    world.site.repo.owner_type = "Organization"
    world.github.permissions |= {"administration": "read"} if sees_rules else {}
    await world.labels_issue()
    await world.ci("passed")

    await world.says("/ai merge", by=COLLEAGUE)

    assert (await world.pull()).state == ("merged" if merges else "open")
    assert merges or "only an administrator's request counts" in (await world.said())[-1]


async def test_rules_that_cannot_be_read_leave_the_merge_to_an_administrator(world):
    await world.labels_issue()
    await world.ci("passed")
    world.site.repo.unreadable.add("ruleset")

    await world.says("/ai merge", by=COLLEAGUE)
    assert await world.reason() == "merge_not_allowed"
    await world.says("/ai merge")
    assert (await world.pull()).state == "merged"


@on_gitlab
@pytest.mark.world(policy={"mode": "plan-only"})
async def test_a_developer_cannot_ride_on_a_maintainers_merge_mode(world):
    await world.labels_issue()
    await world.says("/ai start merge")
    await world.after(world.site.push("ai/issue-1", {"notes.txt": "Mine\n"}, by=COLLEAGUE))

    await world.ci("passed")
    assert await world.reason() == "merge_not_allowed"

    await world.says("/ai merge")
    assert (await world.pull()).state == "merged"


@pytest.mark.world(site=real_gitea.site)
async def test_a_named_branch_needs_the_askers_own_right_to_push_to_it(world):
    site = world.site
    await allow_logins_on_gitea(world)

    async def reserve(pattern):
        allowed = {"enable_push_whitelist": True, "push_whitelist_usernames": [US, MAINTAINER]}
        await site.api("POST", "branch_protections", rule_name=pattern, enable_push=True, **allowed)

    async with callers_of(world) as callers:
        colleague = await callers.person_on_gitea(COLLEAGUE)
        wanted = {"repository": site.repository, "requirement": "Add up the units"}
        await reserve("release/*")
        refused = await colleague.send("POST", "workflows", {**wanted, "branch": "release/9"})
        assert refused.status_code == 422 and "does not let colleague push" in refused.text

        id = await colleague.start(**wanted, branch="hotfix/1", mode="plan-only")
        fork = f"{await colleague.milestone(id, 'plan')}/fork"
        assert (await colleague.send("POST", fork, {"branch": "release/9"})).status_code == 422

        await reserve("{hotfix,patch}/*")
        await colleague.post(f"workflows/{id}/start", mode="draft")
        assert (await world.reason(), await site.head("hotfix/1")) == ("push_refused", None)

        await (await callers.person_on_gitea(MAINTAINER)).start(**wanted, branch="release/9")
        assert await site.head("release/9")
