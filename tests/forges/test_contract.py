"""What the controller may count on from every forge, beyond the probes that test_live.py runs."""

import asyncio

import pytest

from adapters.forges.protocol import BadSignature, NotFound, Watched
from controller.messages.line_comments import line_comment
from demo.site import COLLEAGUE, MAINTAINER, STRANGER, US, CommentView, Inline
from policy.forge_state.markers import marker_of, with_marker
from policy.model.events import Topic, text_revision
from policy.model.forge import (
    READY_LABEL,
    CheckReport,
    CheckState,
    Conversation,
    Mergeability,
    Merged,
    MergeRefused,
    Person,
)
from policy.text.diff_lines import diff_lines


def on_issue(number):
    return Conversation("issue", number)


def wakes(items, topic, **subject):
    return any(
        topic & item.topics and all(getattr(item, key) == subject[key] for key in subject) for item in items
    )


def listen(channel, inbox, tracker, watched):
    cursor = None

    async def news():
        nonlocal cursor
        items = await inbox.take()
        if channel == "polling":
            items, cursor = await tracker.poll(cursor, watched)
        return items

    return news


async def settled(host, number):
    """A real forge works out mergeability in the background, and tells nobody when it is done."""
    async with asyncio.timeout(30):
        while (pull := await host.pull(number)).mergeability is Mergeability.UNKNOWN:
            await asyncio.sleep(0.05)
    return pull


async def merge(host, pull):
    await settled(host, pull.number)
    return await host.merge(
        pull.number,
        head=pull.head,
        method="squash",
        title="Fix two",
        message="Two was wrong.",
        queue=False,
    )


async def test_an_issue_is_read_and_found_by_its_address(site, forge, tracker):
    number = await site.open_issue("Größe <b>", "Line one\nLine two", by=STRANGER)
    await site.label(number, "Bug")

    issue = await tracker.issue(number)

    assert (issue.title, issue.body, issue.open) == ("Größe <b>", "Line one\nLine two", True)
    assert (issue.author.login, issue.author.is_us, issue.labels) == (STRANGER, False, {"bug"})
    assert forge.parse_issue_url(issue.url) == (site.repository, number)
    assert forge.parse_issue_url("https://elsewhere.example/acme/app/issues/1") is None
    assert site.repository in await forge.repositories()


async def test_an_issue_without_a_body_has_an_empty_one(site, tracker):
    assert (await tracker.issue(await site.open_issue("Title", None))).body == ""


async def test_a_missing_issue_is_not_found(tracker):
    with pytest.raises(NotFound):
        await tracker.issue(999)


async def test_only_people_with_write_permission_can_write(tracker):
    logins = [MAINTAINER, COLLEAGUE, STRANGER, "nobody-at-all", ""]
    assert [await tracker.can_write(Person(login)) for login in logins] == [True, True, False, False, False]


async def test_an_account_is_found_by_login_or_id_and_its_rights_go_by_id(forge, tracker):
    maintainer, stranger = [await forge.person(Person(login)) for login in (MAINTAINER, STRANGER)]

    assert await forge.person(Person("a-former-name", id=maintainer.id)) == maintainer
    assert await forge.person(Person(MAINTAINER, id=999_999_999)) is None
    assert await tracker.can_write(maintainer)
    assert not await tracker.can_write(Person(MAINTAINER, id=stranger.id))


async def test_each_labelling_names_its_actor_and_differs_from_the_last(site, tracker):
    number = await site.open_issue("Title")
    assert await tracker.last_label_event(on_issue(number), READY_LABEL) is None

    await site.label(number, READY_LABEL)
    first = await tracker.last_label_event(on_issue(number), READY_LABEL)
    await site.unlabel(number, READY_LABEL)
    await site.label(number, READY_LABEL, by=COLLEAGUE)
    await site.label(number, "bug")
    second = await tracker.last_label_event(on_issue(number), READY_LABEL)

    assert (first.actor.login, second.actor.login) == (MAINTAINER, COLLEAGUE)
    assert first.id != second.id


async def test_an_issue_opened_with_the_label_has_a_labelling(site, tracker):
    number = await site.open_issue("Title", labels=[READY_LABEL])
    assert (await tracker.last_label_event(on_issue(number), READY_LABEL)).actor.login == MAINTAINER


async def test_edits_name_their_editors(site, tracker):
    number = await site.open_issue("Title", "First", by=STRANGER)
    assert list(await tracker.edits(on_issue(number))) == []

    await site.edit_issue(number, body="Second")
    assert {edit.editor.login for edit in await tracker.edits(on_issue(number))} == {MAINTAINER}

    await site.edit_issue(number, title="Another title", by=STRANGER)
    assert {edit.editor.login for edit in await tracker.edits(on_issue(number))} == {MAINTAINER, STRANGER}
    assert list(await tracker.open_blockers(number)) == []


async def test_the_pull_requests_that_close_an_issue_are_found_while_open_or_merged(
    site, tracker, host, open_pull
):
    number = await site.open_issue("Title")
    await open_pull("mentions", body=f"Refs #{number}")
    closed, merged, still_open = [
        await open_pull(name, {name: "x\n"}, ready=True, body=f"Fixes #{number}") for name in ("a", "b", "c")
    ]
    await site.close_pull(closed.number)
    await merge(host, merged)

    found = await tracker.closing_pulls(number)
    assert {(one.id, one.is_merged) for one in found} == {(merged.url, True), (still_open.url, False)}


async def test_comments_come_oldest_first_and_ours_are_known(site, tracker):
    number = await site.open_issue("Title")
    await site.comment(number, "Hello", by=STRANGER)
    await site.label(number, "bug")
    ours = await tracker.add_comment(on_issue(number), "Working")
    await tracker.edit_comment(on_issue(number), ours.id, "Done")

    comments = await tracker.comments(on_issue(number))

    assert [(one.body, one.author.is_us) for one in comments] == [("Hello", False), ("Done", True)]
    assert comments[0].id < comments[1].id == ours.id
    assert ours.author.is_us
    assert (await site.issue(number)).comments == (CommentView(STRANGER, "Hello"), CommentView(US, "Done"))


async def test_closing_an_issue_twice_is_harmless(site, tracker):
    number = await site.open_issue("Title")
    await tracker.close_issue(number)
    await tracker.close_issue(number)
    assert not (await tracker.issue(number)).open


async def test_a_pull_request_has_comments_and_labels_but_is_no_issue(site, host, tracker, open_pull):
    pull = Conversation("pull", (await open_pull()).number)

    await tracker.add_comment(pull, "A note")
    await site.label(pull, "AI-Approved")

    assert [view.comments for view in await site.pulls()] == [(CommentView(US, "A note"),)]
    assert (await host.pull(pull.number)).labels == {"ai-approved"}
    with pytest.raises(NotFound):
        await tracker.issue(pull.number)


async def test_a_pull_request_without_a_body_has_an_empty_one(host, open_pull):
    assert await host.pull_body((await open_pull(body="")).number) == ""


async def test_leaving_a_queue_that_it_is_not_in_is_harmless(host, open_pull):
    pull = await open_pull(ready=True)
    await host.dequeue(pull.number)
    after = await host.pull(pull.number)
    assert (after.state, after.queued) == ("open", False)


async def test_a_review_and_its_thread_name_the_reviewer(site, host, open_pull):
    pull = await open_pull(ready=True)
    await site.review(pull.number, "changes_requested", "Not yet", inline=[Inline("app.py", 2, "Why 22?")])

    [review], [thread] = await host.reviews(pull.number), await host.review_threads(pull.number)

    assert (review.author.login, review.verdict) == (COLLEAGUE, "changes_requested")
    assert [(one.body, one.author.login) for one in thread.comments] == [("Why 22?", COLLEAGUE)]


async def test_our_review_is_posted_once_and_its_threads_are_on_their_lines(site, forge, host, open_pull):
    pull = await open_pull(ready=True)
    lines = diff_lines(
        "diff --git a/app.py b/app.py\n@@ -1,3 +1,3 @@\n one = 1\n-two = 2\n+two = 22\n three = 3\n"
    )
    comments = [
        line_comment(forge, 1, lines["app.py", 2], "Why 22?", "first", "// one\ntwo = 2"),
        line_comment(forge, 3, lines["app.py", 3], "Unchanged", "second"),
    ]

    for _ in range(2):
        await host.post_review(pull.number, pull.head, with_marker("Two notes.", "summary"), comments)

    threads = sorted(await host.review_threads(pull.number), key=lambda each: each.line)
    assert [(each.line, [*map(marker_of, each.comments)]) for each in threads] == [
        (2, ["first"]),
        (3, ["second"]),
    ]
    assert " // one\n two = 2\n" in threads[0].comments[0].body
    reviews = await host.reviews(pull.number)
    summaries = [*reviews, *await forge.tracker(site.repository).comments(Conversation("pull", pull.number))]
    assert [marker_of(each) for each in summaries] == ["summary"]
    assert {each.verdict for each in reviews} <= {"commented"}


async def test_checks_are_the_latest_attempts_for_one_commit_without_our_own(site, host, open_pull):
    pull = await open_pull()
    assert list(await host.checks(pull.head, pull.number)) == []

    await site.set_ci(await site.head("develop"), "elsewhere", "passed")
    await site.set_ci(pull.head, "lint", "pending")
    await site.set_ci(pull.head, "tests", "failed")
    await host.report_check(pull.head, CheckReport(state="passed", title="All gates passed", summary=""))
    before = {check.name: check for check in await host.checks(pull.head, pull.number)}
    await site.set_ci(pull.head, "tests", "passed")
    after = await host.checks(pull.head, pull.number)

    assert before["tests"].state is CheckState.FAILED
    assert sorted((one.name, one.state) for one in after) == [("lint", "pending"), ("tests", "passed")]
    assert before["tests"].id not in {check.id for check in after}


async def test_a_failed_job_has_its_log(site, host, open_pull):
    pull = await open_pull()
    await site.set_ci(pull.head, "tests", "failed", log="collected 3 items\nFAILED test_two\n")

    [check] = await host.checks(pull.head, pull.number)

    assert (check.state, check.is_job) == (CheckState.FAILED, True)
    assert b"FAILED test_two" in b"".join([chunk async for chunk in host.log(check)])


async def test_required_reviews_hold_a_merge_back_until_they_are_given(site, host, open_pull):
    assert (await host.rules("develop")).required_reviews == 0
    await site.protect(reviews=1)
    pull = await open_pull(ready=True)
    assert (await host.rules("develop")).required_reviews == 1

    refused = await merge(host, pull)
    assert isinstance(refused, MergeRefused) and refused.kind == "rule"

    await site.review(pull.number, "approved")
    assert isinstance(await merge(host, pull), Merged)


async def test_a_required_check_holds_a_merge_back_until_it_passes(site, host, open_pull):
    await site.protect(checks=["tests"])
    pull = await open_pull(ready=True)
    await site.set_ci(pull.head, "tests", "failed")
    assert isinstance(await merge(host, pull), MergeRefused)

    await site.set_ci(pull.head, "tests", "passed")
    assert isinstance(await merge(host, pull), Merged)


async def test_a_merge_by_a_person_is_seen(site, host, open_pull):
    pull = await open_pull()
    landed = await site.merge_pull(pull.number)
    merged = await host.pull(pull.number)
    assert (merged.merge_commit, merged.merged_by) == (landed, MAINTAINER)


async def test_the_label_event_may_start_and_carries_the_text_that_was_seen(site, inbox):
    number = await site.open_issue("Title", "Body")
    assert not any(item.may_start for item in await inbox.take())

    await site.label(number, READY_LABEL, by=COLLEAGUE)

    [item] = [item for item in await inbox.take() if item.may_start]
    assert (item.forge, item.repository, item.issue) == ("ours", site.repository, number)
    assert (item.actor.login, item.text_revision) == (COLLEAGUE, text_revision("Title", "Body"))


async def test_a_delivery_without_its_proof_is_refused(site, inbox, forge, forge_with):
    await site.open_issue("Title")
    await inbox.take()
    headers, body = inbox.last

    assert forge.parse_webhook(headers, body).delivery == forge.parse_webhook(headers, body).delivery
    for other in (forge_with(webhook_secret="another secret"), forge_with(webhook_secret=None)):
        with pytest.raises(BadSignature):
            other.parse_webhook(headers, body)
    with pytest.raises(BadSignature):
        forge.parse_webhook({}, body)


async def test_our_own_writes_wake_nothing(site, tracker, host, inbox):
    number = await site.open_issue("Title")
    await tracker.issue(number)
    await inbox.take()

    await tracker.add_comment(on_issue(number), "/ai retry")
    await tracker.add_label(on_issue(number), "ai:working")
    await host.report_check(await site.head("develop"), CheckReport(state="passed", title="Fine", summary=""))

    assert await inbox.take() == []


@pytest.mark.parametrize("channel", ["webhooks", "polling"])
async def test_every_kind_of_event_wakes_its_subject(site, tracker, open_pull, inbox, channel):
    issue = await site.open_issue("Title")
    pull = await open_pull(ready=True)
    watched = Watched(
        commits_awaiting_ci=frozenset([pull.head]),
        pulls=frozenset([pull.number]),
        base_branches=frozenset(["develop"]),
    )
    news = listen(channel, inbox, tracker, watched)

    await news()
    await site.label(issue, READY_LABEL)
    assert wakes(await news(), Topic.ISSUE, issue=issue, may_start=True)
    await site.comment(issue, "/AI pause")
    assert wakes(await news(), Topic.COMMENTS, issue=issue)
    await site.comment(issue, "The second option, please.")
    assert wakes(await news(), Topic.PLAIN_COMMENT | Topic.COMMENTS, issue=issue)
    await site.edit_issue(issue, body="More")
    assert wakes(await news(), Topic.ISSUE, issue=issue)
    await site.unlabel(issue, READY_LABEL)
    assert wakes(await news(), Topic.ISSUE, issue=issue)
    await site.set_ci(pull.head, "tests", "failed")
    assert wakes(await news(), Topic.CI, commit=pull.head)
    await site.comment(Conversation("pull", pull.number), "/ai use a constant")
    assert wakes(await news(), Topic.COMMENTS, pull=pull.number)
    await site.review(pull.number, "approved")
    assert wakes(await news(), Topic.REVIEWS, pull=pull.number)
    await site.push("develop", {"other.py": ""})
    assert wakes(await news(), Topic.BASE, branch="develop")
    await site.push("ai/issue-1", {"more.py": ""})
    assert wakes(await news(), Topic.PULL, pull=pull.number)
    await site.merge_pull(pull.number)
    assert wakes(await news(), Topic.PULL, pull=pull.number)
    await site.close_issue(issue)
    assert wakes(await news(), Topic.ISSUE, issue=issue)


async def test_a_renamed_draft_stays_a_draft(host, open_pull):
    pull = await open_pull()
    await host.rename_pull(pull, "fix: a better title")

    renamed = await host.pull(pull.number)
    assert (renamed.title, renamed.draft) == ("fix: a better title", True)


@pytest.mark.parametrize("channel", ["webhooks", "polling"])
async def test_a_new_base_and_a_change_of_draft_wake_the_pull_request(
    site, tracker, host, open_pull, inbox, clock, channel
):
    number = (await open_pull()).number
    await site.push("release", {"VERSION": "1"})
    news = listen(channel, inbox, tracker, Watched(pulls=frozenset([number])))

    for draft in (False, True):
        await news()
        clock.advance(2)  # Some forges tell the time of an update in whole seconds.
        await site.set_draft(number, draft)
        assert wakes(await news(), Topic.PULL, pull=number)
        assert (await host.pull(number)).draft is draft

    await news()
    clock.advance(2)
    await site.retarget(number, "release")
    assert wakes(await news(), Topic.PULL, pull=number)
    assert (await host.pull(number)).base == "release"


async def test_a_first_poll_finds_every_open_ready_issue_and_later_ones_go_quiet(site, tracker):
    ready = await site.open_issue("Ready", labels=[READY_LABEL])
    await site.open_issue("Not ready")
    await site.close_issue(await site.open_issue("Closed", labels=[READY_LABEL]))

    items, cursor = await tracker.poll(None, Watched())
    assert {item.issue for item in items if item.may_start} == {ready}

    _, cursor = await tracker.poll(cursor, Watched())
    assert list((await tracker.poll(cursor, Watched()))[0]) == []


async def test_a_protected_branch_is_told_from_another(site, host):
    await site.push("topic/one", {"new.txt": "x\n"})
    await site.protect(reviews=1)

    assert await host.is_protected(site.default_branch)
    assert not await host.is_protected("topic/one")
