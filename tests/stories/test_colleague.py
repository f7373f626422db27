"""People talk to Mergewright as they would to a colleague, on every forge, and its pull requests get reviewed."""

import asyncio
import re

import pytest

from demo import project
from demo.site import COLLEAGUE, MAINTAINER, STRANGER, US, Inline
from policy.days import DAY
from tests.stories.forges import on_every_forge, on_gitea
from tests.support.scripted_agent import FIX, plan


async def a_second_passes(world):
    """Gitea keeps its own time, in whole seconds."""
    world.clock.skipped += 1
    await asyncio.sleep(1 if world.site.settings["kind"] == "gitea" else 0)


def ours(comments):
    return [each.body for each in comments if each.author == US]


@on_every_forge
async def test_a_vague_report(world, forge):
    site = world.site
    world.agent.will("plan", result=plan(questions=["Which input fails, and how?"]))
    number = world.issue_number = await site.open_issue("Durations are wrong", "It is broken.", by=STRANGER)
    await site.comment(number, "I am on version 1.2.<!-- HIDDEN -->", by=STRANGER)
    await site.comment(number, "/ai stop")
    await a_second_passes(world)
    await world.after(site.label(number, "ai-ready"))
    assert re.search(r"stranger, an outsider.*\s+```\nI am on version 1.2.\n", world.agent.prompts("plan")[0])

    await world.says('```\nseconds("1h30m") gives 1800\n```', by=STRANGER)
    assert world.agent.steps == ["plan"]
    assert "no agent has seen the latest from `stranger`" in await world.status_comment()

    # The second comment is changed after the reply, and before we read either.
    second = await site.comment(number, "Thanks for looking.", by=STRANGER)
    await site.comment(number, "See above.")
    await a_second_passes(world)
    await world.after(site.edit_comment(number, second, "SWAPPED", by=STRANGER))
    assert "gives 1800" in world.agent.prompts("plan")[1]
    assert await world.reason() == "approval"

    await world.says("/ai trust")
    await world.ci("passed")
    assert await world.reason() == "in_review"
    assert (await world.pull()).reviewers == {MAINTAINER}
    assert not [each.step for each in world.agent.calls if re.search("HIDDEN|SWAPPED|/ai stop", each.prompt)]


PAGES = {"pages.py": "PAGE_SIZE = 20\n"}


@on_gitea
@pytest.mark.world(files=PAGES)
async def test_a_change_of_mind(world):
    fifty = {"title": "Raise the page size to 50", "summary": "Pages now have 50 rows."}
    hundred = {"title": "Raise the page size to 100", "summary": "Pages now have 100 rows."}
    amendments = [{"id": 1, "text": "A page has 100 rows"}]
    world.agent.will("plan", result=plan(**fifty, kind="feature", criteria=[], paths=["**"]))
    world.agent.will("implement", shell="sed -i s/20/50/ pages.py; " + FIX, result=fifty)
    world.agent.will(
        "repair", shell="sed -i s/50/100/ pages.py", result={**hundred, "amendments": amendments}
    )
    await world.labels_issue("Bigger pages", "## Acceptance criteria\n\n- A page has 50 rows")
    await world.ci("passed")
    number = (await world.pull()).number

    await world.says_on_pull("Is 50 enough, though?")
    assert "reply `/ai do that`" in ours((await world.pull()).comments)[-1]
    on_line = [Inline("pages.py", 1, "Most screens fit 100 rows.")]
    await world.after(world.site.review(number, "commented", inline=on_line, by=STRANGER))
    assert "repair" not in world.agent.steps
    await a_second_passes(world)
    agreed = [Inline("pages.py", 1, "Good catch, make it 100.")]
    await world.after(world.site.review(number, "commented", inline=agreed, by=MAINTAINER))

    assert re.search(
        r"\+PAGE_SIZE = 50.*outsider.*Most screens.*Good catch", world.agent.prompts("repair")[0], re.S
    )
    assert world.agent.calls[-1].criteria[0]["text"] == "A page has 100 rows"
    pull = await world.pull()
    assert pull.title == hundred["title"]
    assert "<del>A page has 50 rows</del> → A page has 100 rows (asked by `maintainer`)" in pull.body
    assert "Changed on feedback" in ours(pull.threads[0].comments)[0]

    await world.ci("passed")
    await world.says_on_pull("/ai merge")
    message = (await world.site.commits("main"))[0].message
    assert message.startswith(f"Raise the page size to 100 (#{number})\n\nPages now have 100 rows.")
    assert await world.reason() == "confirmed"


@pytest.mark.world(policy={"max_unreviewed": 1}, files={"CODEOWNERS": f".* @gone @{COLLEAGUE}\n"})
@on_gitea
async def test_owners_are_asked_and_reminded_once_while_further_issues_queue(world):
    await world.site.protect(reviews=1)
    await world.labels_issue()
    await world.ci("passed")
    pull = await world.pull()
    assert pull.reviewers == {COLLEAGUE}

    await world.labels_issue("Another", project.BODY)
    assert await world.state() == ("queued", "review_backlog")
    assert "queued until earlier pull requests are reviewed" in await world.status_comment()
    for _ in range(2):
        world.clock.skipped += 3 * DAY
        await world.settle()
    (reminder,) = ours((await world.pull()).comments)
    assert reminder.startswith(f"@{COLLEAGUE} This has waited 3 days")
    assert world.agent.steps.count("plan") == 1

    world.agent.will("plan", result=plan(questions=["Which?"]))
    await world.after(world.site.review(pull.number, "approved"))
    assert await world.reason() == "questions"


@pytest.mark.world(policy={"max_unreviewed": 1})
async def test_work_that_gave_up_its_place_waits_for_one_before_it_opens_its_pull_request(world):
    world.agent.will("plan", result=plan(size="small", questions=["Which?"]))
    world.agent.always("plan", result=plan(size="small"))
    await world.labels_issue()
    asking = await world.workflow()
    await world.labels_issue("Another", project.BODY)
    await world.says("/ai start", on=asking.conversations[0])
    (pull,) = await world.site.pulls()
    assert (await world.runtime.store.workflows.get(asking.id)).reason == "review_backlog"

    await world.after(world.site.review(pull.number, "approved"))
    assert len(await world.site.pulls()) == 2


@pytest.mark.world(policy={"max_unreviewed": 1, "mode": "merge"})
async def test_flagged_work_that_was_to_merge_by_itself_waits_for_a_place_too(world):
    world.agent.will("plan", result=plan(size="small", questions=["Which?"]))
    world.agent.always("plan", result=plan(size="small"))
    world.agent.always("implement", shell=f"{FIX}; echo x > changelog.MD")
    await world.labels_issue()
    asking = await world.workflow()
    await world.labels_issue("Another", project.BODY)
    await world.says("/ai start", on=asking.conversations[0])
    (pull,) = await world.site.pulls()
    assert (await world.runtime.store.workflows.get(asking.id)).reason == "review_backlog"

    await world.after(world.site.review(pull.number, "approved"))
    assert len(await world.site.pulls()) == 2
