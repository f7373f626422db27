"""Reviews of other people's pull requests. `tests/policy/stages/test_remarks.py` has the rules for what is said."""

import pytest

from demo import project
from demo.site import STRANGER, US
from policy.model.forge import Conversation
from tests.stories.forges import next_second, on_every_forge
from tests.support.scripted_agent import verdicts

GOOD = project.files()["durations.py"].replace("total = int(", "total += int(")
BAD = GOOD.replace('"h": 3600, "m": 60, "s": 1', '"h": 3600, "m": 60, "s": 1, "d": 8640').replace(
    "hms", "dhms"
)
DAYS = "python3 -c \"import durations; assert durations.UNITS.get('d', 86400) == 86400\""
LINE = 'UNITS = {"h": 3600, "m": 60, "s": 1, "d": 86400}'


def finding(message, line, **more):
    return {"severity": "blocker", "message": message, "path": "durations.py", "line": line, **more}


FINDINGS = [
    finding("A day is too short, @colleague", 5, command=DAYS, suggestion=LINE),
    finding("Spaces between units are ignored", 10),
    finding("Refuted by its own command", 14, command="true"),
    finding("Far from the diff", 400),
]


async def summaries(world, number):
    """GitLab has no review with a text of its own."""
    forge = world.runtime.forge("forge")
    posts = [
        *await forge.code_host(world.site.repository).reviews(number),
        *await forge.tracker(world.site.repository).comments(Conversation("pull", number)),
    ]
    assert all(getattr(each, "verdict", "commented") == "commented" for each in posts)
    return [each.body for each in posts if each.author.is_us]


@on_every_forge
async def test_a_fork_gets_one_review_and_its_next_push_only_what_is_new(world, forge):
    site = world.site
    issue = await site.open_issue(project.TITLE, project.BODY)
    files = {"durations.py": BAD, ".mergewright.toml": '[[commands]]\nname = "theirs"\nrun = "true"\n'}
    number = await world.after(site.open_fork_pull("days", files, "Add days", f"Fixes #{issue}"))
    on = Conversation("pull", number)
    await world.says("/ai review", on=on, by=STRANGER)
    assert not await world.workflows()

    world.agent.always("review", result=verdicts(findings=FINDINGS))
    await world.says("/ai review", on=on)

    first, (summary,) = await world.pull(), await summaries(world, number)
    assert await world.state() == ("completed", "reviewed")
    assert '`seconds("1h30m")` is 5400' in [each["text"] for each in world.agent.calls[0].criteria]
    assert "1 blocker, 1 note" in summary and "`tests`" in summary and "theirs" not in summary
    blocker, note = sorted(each.comments[0].body for each in first.threads)
    assert (
        LINE in blocker and ("```suggestion" in blocker) == (forge != "gitea") and "@colleague" not in blocker
    )
    assert note.startswith("**Note:** Spaces")
    assert not first.labels
    commands = (await world.runtime.forge("forge").tracker(site.repository).comments(on))[:2]
    assert [await site.reactions(on, each.id) for each in commands] == [set(), {"eyes"}]

    await world.after(site.push_to_fork(number, {"durations.py": BAD.replace("8640", "86400")}))
    await next_second(world, forge)
    world.agent.always("review", result=verdicts(findings=[finding("Blanks are skipped", 10)]))
    await world.says("/ai review please", on=on)

    second = await world.pull()
    assert "since the last review" in world.agent.calls[1].prompt
    assert len(second.threads) == 2
    # GitLab takes no status for a fork's commit on which no pipeline of the project has run.
    checks = [check.state for each in (first, second) if (check := await site.our_check(each.head))]
    assert checks == ([] if forge == "gitlab" else ["failed", "passed"])
    assert "no blockers" in (await summaries(world, number))[1]
    assert len(await site.commits(site.default_branch)) == 1


@pytest.mark.world(policy={"review_pulls": True}, files={"durations.py": GOOD})
async def test_unasked_reviews_follow_pushes_and_a_failure_is_told(world):
    site = world.site
    await site.push("topic", {"durations.py": GOOD.replace("3600", "360")})
    number = await world.after(site.open_pull("topic", "Tidy up", ""))
    (summary,) = await summaries(world, number)
    assert "❌ `tests`" in summary

    head = await world.after(site.push("topic", {"CHANGELOG.md": "Tidied\n"}))
    assert (len(await summaries(world, number)), (await site.our_check(head)).state) == (1, "failed")

    world.agent.always("review", result="No JSON")
    await world.after(site.push("topic", {"durations.py": GOOD}))
    (notice,) = [each.body for each in (await world.pull()).comments if each.author == US]
    assert "the agent did not deliver" in notice and "No review has been posted" in notice


@pytest.mark.world(files={".mergewright.toml": 'setup = "no-such-installer"'})
async def test_a_broken_environment_does_not_keep_a_review_back_and_is_said(world):
    await world.site.push("topic", {"durations.py": GOOD, ".github/workflows/ci.yml": "on: push\n"})
    number = await world.site.open_pull("topic", "Tidy up", "")
    await world.says("/ai review", on=Conversation("pull", number))

    (summary,) = await summaries(world, number)
    assert "No test was run" in summary and "`/ai setup`" in summary
    assert "sensitive paths: `.github/workflows/ci.yml`" in summary
    check = await world.site.our_check((await world.pull()).head)
    assert (check.title, check.state) == ("Reviewed: no blockers, nothing run", "pending")
