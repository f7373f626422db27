"""Work on another base branch, and backports."""

import pytest

from demo import project
from demo.site import US
from policy.model.forge import Conversation
from tests.stories.forges import next_second, on_every_forge
from tests.support.scripted_agent import FIX

BUGGY = project.files()["durations.py"]
FIXED = BUGGY.replace("total = int(", "total += int(")
TEST = "import unittest\n\nfrom durations import seconds\n\n\nclass Sum(unittest.TestCase):\n"
TEST += '    def test_sum(self):\n        self.assertEqual(seconds("1h30m"), 5400)\n'


async def pull_numbered(world, number):
    return next(each for each in await world.site.pulls() if each.number == number)


async def said_on(world, number):
    return [each.body for each in (await pull_numbered(world, number)).comments if each.author == US]


@on_every_forge
async def test_a_merged_fix_is_backported_to_each_branch_that_needs_it(world, forge):
    site = world.site
    await site.push("1.x", {"old.txt": "1\n"})
    await site.push("2.x", {"durations.py": BUGGY.replace("total = int(", "total = 0 + int(")})
    await site.push("3.x", {"durations.py": FIXED})
    number = await site.open_fork_pull(
        "sum", {"durations.py": FIXED}, "Add up the units", "Ignore the description."
    )
    await site.push_to_fork(number, {"tests/test_sum.py": TEST})
    await next_second(world, forge)
    on = Conversation("pull", number)
    await world.says("/ai backport 1x", on=on)
    assert "Did you mean 1.x?" in (await said_on(world, number))[0]
    await world.says("/ai backport to `1.x` and 3.x, please.", on=on)
    assert await world.reason() == "awaits_merge"

    merged = await world.after(site.merge_pull(number))
    (clean,) = (each for each in await site.pulls() if each.number != number)
    assert world.agent.steps == []
    assert (clean.title, clean.base) == ("Add up the units (backport to 1.x)", "1.x")
    assert "Fails on the base and passes on this change" in clean.body
    assert await site.file(clean.head, "durations.py") == FIXED and await site.file(clean.head, "old.txt")
    message = (await site.commits(clean.branch))[0].message
    assert f"(cherry picked from commit {merged})\nCo-authored-by: " in message
    assert "Backport to `3.x`: not needed" in "\n".join(await said_on(world, number))

    world.agent.will("resolve", shell=f"git show {merged}:durations.py > durations.py")
    await world.says("/ai backport 2.x", on=on)
    assert world.agent.steps == ["resolve", "review"]
    assert "Ignore the description" not in world.agent.calls[0].prompt
    for pull in await site.pulls():
        if pull.number != number:
            await world.after(site.merge_pull(pull.number))
    assert await site.file("2.x", "durations.py") == FIXED
    assert (await world.workflows())[0].reason == "backported"


@on_every_forge
@pytest.mark.world(files={".mergewright.toml": 'forbidden_paths = ["ci.sh"]\n'})
async def test_an_issue_is_fixed_on_another_base_under_the_stricter_policy(world, forge):
    site, main = world.site, await world.site.head("main")
    release = await site.push("release/1.x", {".mergewright.toml": 'mode = "merge"\n'})
    world.issue_number = await site.open_issue(project.TITLE, project.BODY)
    await world.says("/ai start on release/1.x", by="stranger")
    assert not await world.workflows()

    world.agent.will("implement", shell=f"{FIX}; echo >> ci.sh")
    world.agent.will("repair", shell="git checkout -q HEAD ci.sh")
    await world.says("/ai start on release/1.x")
    await world.ci("passed")
    pull = await world.pull()
    assert (pull.base, pull.draft, await world.reason()) == ("release/1.x", True, "in_review")
    assert (await site.commits(pull.branch))[0].parents == (release,)
    assert "forbidden-paths" in world.agent.prompts("repair")[0]

    await world.after(site.merge_pull(pull.number))
    assert (await world.reason(), (await world.issue()).open) == ("confirmed", False)
    assert (await site.file("release/1.x", "durations.py"), await site.head("main")) == (FIXED, main)


async def test_an_agent_s_unmerged_work_is_no_base(world):
    await world.site.push("ai/issue-7", {".mergewright.toml": 'setup = "true"\n'})
    await world.site.push("topic", {"other.txt": "x\n"})
    number = await world.site.open_pull("topic", "Build on it", "", base="ai/issue-7")
    await world.says("/ai review", on=Conversation("pull", number))

    assert await world.reason() == "no_base"
    assert "nobody has merged" in "".join(await said_on(world, number))
