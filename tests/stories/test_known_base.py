"""Commands that have just passed on a commit of the base are not run on it again for the next issue."""

import pytest

from controller.passes import KEPT_SECONDS
from tests.support.puppet import plan
from tests.support.world import open_world

BORROWED = "passed on this commit within the last hour"


@pytest.fixture
async def world(tmp_path):
    """`check` needs what `build` makes, and fails once `outside/tool` does, as after a dependency's bad release."""
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "tool").write_text("test ! -e wrong\n")
    commands = {"build": f"cp -s {outside}/tool /work/built || true", "check": "bash built"}
    policy = "".join(f'[[commands]]\nname = "{name}"\nrun = "{run}"\n' for name, run in commands.items())
    sample = {"durations.py": "\n", ".gitignore": "built\n", ".mergewright.toml": policy}
    async with open_world(
        tmp_path, sample=sample, sandbox={"tools": [outside]}, policy={"mode": "plan-only"}
    ) as opened:
        opened.agent.always("plan", result=plan(kind="chore"))
        opened.agent.always("implement", shell="date +%N >NOTES.md")
        opened.tool = outside / "tool"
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


async def test_after_one_failure_every_command_runs_afresh(world):
    world.tool.write_text("exit 1\n")
    assert "`check` already fails" in await plans(world)

    world.tool.write_text("true\n")
    assert (
        await plans(world)
        == "The command `build` passes on the base.\nThe command `check` passes on the base."
    )


async def test_an_environment_that_has_broken_since_pauses_at_the_gates(world):
    await plans(world)
    assert BORROWED in await plans(world)
    world.tool.write_text("a-program-that-was-removed\n")

    await world.says("/ai start no-push")

    assert (await world.reason(), world.agent.steps[-1]) == ("broken_environment", "implement")
    world.tool.write_text("true\n")
    await world.says("/ai resume")
    assert await world.reason() == "patch_ready"


async def test_what_acceptance_saw_pass_serves_the_next_issue(world):
    await plans(world)
    await world.says("/ai start merge")
    await world.wait(1300)
    assert await world.reason() == "confirmed"

    assert BORROWED in await plans(world)


@pytest.mark.parametrize("is_to_blame", [False, True])
async def test_no_change_is_blamed_before_the_base_has_been_tried_again(world, is_to_blame):
    await plans(world)
    assert BORROWED in await plans(world)
    if is_to_blame:
        world.agent.will("implement", shell="touch wrong")
        world.agent.will("repair", shell="mv wrong right")
    else:
        world.tool.write_text("exit 1\n")

    await world.says("/ai start no-push")

    workflow = await world.workflow()
    state = next(gate.state for gate in workflow.revision.gates if gate.name == "check")
    assert (state, "repair" in world.agent.steps) == (("passed", True) if is_to_blame else ("noted", False))
    assert not workflow.baseline.is_borrowed
