"""Commands that have just passed on a commit of the base are not run on it again for the next issue."""

import pytest

from controller.passes import KEPT_SECONDS
from tests.support.puppet import plan
from tests.support.world import open_world

BORROWED = "passed on the base within the last hour"


@pytest.fixture
async def world(tmp_path):
    """Its one command fails once the file `outside/broken` exists, as after a dependency's bad release."""
    outside = tmp_path / "outside"
    outside.mkdir()
    policy = f'[[commands]]\nname = "check"\nrun = "test ! -e {outside}/broken -a ! -e wrong"\n'
    sample = {"durations.py": "\n", ".mergewright.toml": policy}
    async with open_world(
        tmp_path, sample=sample, sandbox={"tools": [outside]}, policy={"mode": "plan-only"}
    ) as opened:
        opened.agent.always("plan", result=plan(kind="chore"))
        opened.agent.always("implement", shell="date +%N >NOTES.md")
        opened.breaks = (outside / "broken").touch
        yield opened


async def plans(world):
    """What preparation says of the base."""
    await world.labels_issue()
    return next(each.content["text"] for each in await world.milestones() if each.kind == "prepare")


async def test_a_pass_holds_for_one_commit_one_hour_and_the_same_settings(world):
    assert BORROWED not in await plans(world)
    assert BORROWED in await plans(world)

    await world.site.push("main", {"more.txt": "\n"})
    assert BORROWED not in await plans(world)

    world.clock.skipped += KEPT_SECONDS
    assert BORROWED not in await plans(world)

    await world.reconfigure(sandbox={"memory_mb": 2048})
    assert BORROWED not in await plans(world)


async def test_a_failure_is_seen_afresh_each_time(world):
    world.breaks()
    assert [await plans(world), await plans(world)] == ["The command `check` already fails on the base."] * 2


@pytest.mark.parametrize("is_to_blame", [False, True])
async def test_no_change_is_blamed_before_the_base_has_been_tried_again(world, is_to_blame):
    await plans(world)
    assert BORROWED in await plans(world)
    if is_to_blame:
        world.agent.will("implement", shell="touch wrong")
        world.agent.will("repair", shell="mv wrong right")
    else:
        world.breaks()

    await world.says("/ai start no-push")

    workflow = await world.workflow()
    state = next(gate.state for gate in workflow.revision.gates if gate.name == "check")
    assert (state, "repair" in world.agent.steps) == (("passed", True) if is_to_blame else ("noted", False))
    assert workflow.baseline.borrowed == ()
