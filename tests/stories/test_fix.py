"""A person's or a bot's pull request is made green, on every forge."""

import pytest

from demo import project
from demo.site import COLLEAGUE, OTHER_BOT, US, Inline
from policy.model.forge import Conversation
from tests.stories.forges import on_every_forge, on_gitea

THEIRS = {"durations.py": project.files()["durations.py"].replace('"s": 1}', '"s": 1, "d": 86400}')}
PINS = {"requirements.txt": "units==1.4\n"}


async def said_on(world, number):
    pull = next(each for each in await world.site.pulls() if each.number == number)
    return "\n".join(each.body for each in pull.comments if each.author == US)


@on_every_forge
async def test_a_fix_adds_commits_to_a_colleague_s_pull_request_and_stops(world, forge):
    site = world.site
    theirs = await site.push("days", THEIRS, by=COLLEAGUE)
    number = await site.open_pull("days", "Know days", "A day has 86400 seconds.")
    await site.review(
        number, "commented", inline=[Inline("durations.py", 5, "Say so in the changelog")], by="maintainer"
    )
    await site.push("main", {"other.txt": "The base moves on.\n"})
    await world.ci("failed", log="CHANGELOG.md:1: error: add a line\n")
    assert not await world.workflows()

    await world.after(site.label(Conversation("pull", number), "ai-ready"))
    (prompt,) = world.agent.prompts("repair")
    for part in ("A day has 86400", '+UNITS = {"h"', "error: add a line", "Say so in the changelog"):
        assert part in prompt
    ours = (await site.commits("days"))[0]
    assert ours.parents == (theirs,)

    await world.ci("passed")
    pull = await world.pull()
    assert await world.state() == ("completed", "fixed")
    assert world.agent.steps == ["repair"]
    assert (pull.state, pull.title, pull.body) == ("open", "Know days", "A day has 86400 seconds.")
    assert pull.labels == {"ai-ready", "ai:done"}
    assert "Revised in" in pull.threads[0].comments[-1].body


@on_every_forge
@pytest.mark.world(policy={"mode": "merge"})
async def test_a_stranger_s_fork_is_pushed_to_after_approval_or_else_carried_by_our_pull_request(
    world, forge
):
    site = world.site
    number = await site.open_fork_pull("main", THEIRS | {".mergewright.toml": 'setup = "false"\n'})
    theirs, on = (await world.pull()).head, Conversation("pull", number)
    await world.ci("failed", log="CHANGELOG.md:1: error: add a line\n")
    await world.says("/ai fix", by="stranger", on=on)
    assert not await world.workflows()

    await world.says("/ai fix the changelog", on=on)
    assert await world.reason() == "approval"
    assert (await world.pull()).head == theirs
    assert "86400" in await said_on(world, number)
    await world.says("/ai approve", on=on)
    await world.ci("passed")
    pull = await world.pull()
    assert await world.state() == ("completed", "fixed")
    assert pull.state == "open" and "Repair" in await site.file(pull.head, "CHANGELOG.md")
    assert "86400" not in await site.file("main", "durations.py")
    mirror = world.runtime.mirror((await world.workflow()).subject.storage_key)
    assert await mirror.published.missing([theirs]) == [theirs]

    number = await site.open_fork_pull("locked", THEIRS | {"more.txt": "x\n"}, allow_push=False)
    theirs, on = (await site.pulls())[-1].head, Conversation("pull", number)
    await site.review(number, "commented", inline=[Inline("durations.py", 5, "Say so in the changelog")])
    await world.says("/ai fix", on=on)
    await world.says("/ai approve", on=on)
    _, given, ours = await site.pulls()
    assert (given.head, (await site.commits(ours.branch))[0].parents) == (theirs, (theirs,))
    assert "Revised in" in given.threads[0].comments[-1].body
    await world.ci("passed", commit=ours.head)
    assert await world.state() == ("completed", "fixed")
    assert "could not push" in await said_on(world, number)


@on_every_forge
async def test_a_push_that_the_fork_refuses_goes_to_a_pull_request_of_ours(world, forge):
    site = world.site
    number = await site.open_fork_pull("days", THEIRS)
    theirs, on = (await world.pull()).head, Conversation("pull", number)
    await world.says("/ai fix the changelog", on=on)
    await site.forbid_push_to_fork(number)
    await world.says("/ai approve", on=on)
    given, ours = await site.pulls()
    assert (given.head, (await site.commits(ours.branch))[0].parents) == (theirs, (theirs,))


async def test_our_edits_to_tests_are_held_to_the_tests_as_the_author_left_them(world):
    path = "tests/test_durations.py"
    theirs = project.days_change(with_test=True)
    theirs[path] = theirs[path].replace("def test_nonsense", "def not_a_test")
    await world.site.push("days", theirs, by=COLLEAGUE)
    on = Conversation("pull", await world.site.open_pull("days", project.DAYS_TITLE, ""))
    world.agent.will("repair", shell=f"sed -i 's/86400/8640/' {path}")
    await world.says("/ai fix the test", on=on)

    gates = {gate.name: gate for gate in (await world.workflow()).revision.gates}
    assert gates["base-tests"].state == "flagged" and "test_days" in gates["base-tests"].summary
    assert "nonsense" not in str(gates.values())


async def test_a_push_in_the_second_of_the_command_starts_nothing(world):
    site = world.site
    on = Conversation("pull", await site.open_fork_pull("days", THEIRS))
    await site.comment(on, "/ai fix")
    await site.push_to_fork(on.number, {"unseen.txt": "x\n"})
    issue = site.repo.issues[on.number]
    issue.pull.pushed_at = issue.comments[-1].at
    await world.settle()
    await world.wait(60)
    assert not await world.workflows()
    assert "Read the new commits" in await said_on(world, on.number)


@on_gitea
async def test_a_later_push_that_needs_no_fork_starts_nothing(world):
    site = world.site
    await site.push_for_review("days", THEIRS)
    on = Conversation("pull", (await world.pull()).number)
    await site.comment(on, "/ai fix")
    await site.push_for_review("days", {"unseen.txt": "x\n"})
    await world.settle()
    await world.wait(60)
    assert not await world.workflows()
    assert "Read the new commits" in await said_on(world, on.number)


async def test_a_fix_is_told_only_what_its_maintainer_had_before_their_eyes(world):
    site = world.site
    on = Conversation("pull", await site.open_fork_pull("days", THEIRS, body="Adds days."))
    await world.says("It fails on a leap day.", by="stranger", on=on)
    await site.comment(on, "/ai fix the changelog")
    await world.after(site.edit_issue(on, body="Swapped in later.", by="stranger"))
    assert not await world.workflows()
    assert "edited since you asked" in await said_on(world, on.number)

    await world.wait(5)
    await site.comment(on, "The line is missing.\n/ai fix it")
    await world.says("Said afterwards.", by="stranger", on=on)
    (prompt,) = world.agent.prompts("repair")
    assert "leap day" in prompt and "The line is missing." in prompt
    assert "Swapped in" not in prompt and "Said afterwards" not in prompt


@on_every_forge
@pytest.mark.world(
    files=PINS
    | {
        ".mergewright.toml": f'fix_bots = ["{OTHER_BOT}", "{OTHER_BOT}[bot]"]\n'
        + project.files()[".mergewright.toml"]
    },
    policy={"mode": "merge"},
)
async def test_a_bot_s_red_update_is_fixed_unasked_and_again_after_its_rebase_and_merged(world, forge):
    site = world.site
    if forge == "gitea":
        # Or else its CI would wait for a maintainer's approval.
        await site.api("PUT", f"collaborators/{OTHER_BOT}", permission="write")
    await site.open_fork_pull(
        "units", {"requirements.txt": "units==2.0\n"}, "Bump units to 2.0", by=OTHER_BOT
    )
    world.agent.will("repair", shell="echo 'units==1.4' > requirements.txt; echo '- Bump' >> CHANGELOG.md")
    world.agent.will("repair", shell="echo 'units==2.0' > requirements.txt")
    await world.settle()
    await world.ci_fails()
    assert "This undoes the update" in world.agent.prompts("repair")[1]
    first = await world.pull()
    assert "- Bump" in await site.file(first.head, "CHANGELOG.md")

    await world.after(site.push_to_fork(first.number, {"requirements.txt": "units==2.1\n"}, force=True))
    assert await world.state() == ("cancelled", "head_moved")
    await world.ci_fails()
    await world.ci("passed")
    assert await world.state() == ("completed", "merged")
    assert await site.file("main", "requirements.txt") == "units==2.1\n"
    assert "Repair" in await site.file("main", "CHANGELOG.md")
