"""What starts a job on a pull request, whose code is a stranger's, and when unasked work stops."""

from dataclasses import replace

import pytest

from policy.config.keys import Mode, Policy
from policy.errors import BadArgument
from policy.model.events import Trigger
from policy.model.forge import Comment, Edit, Person, PullDetails, ReviewThread
from policy.model.holds import End, Reason
from policy.people import pull_jobs
from policy.people.pull_admission import (
    is_from_stranger,
    was_description_seen,
    was_head_seen,
    with_own_findings,
)
from policy.slash_commands.parser import parse_commands
from policy.stages import publish
from tests.support.builders import admitted
from tests.support.scenario.driver import a_pull

WRITER = Person("writer")


def by(login, fork=None):
    return PullDetails(author=Person(login), body="", branch="change", fork=fork)


def update(**request):
    workflow = admitted()
    return replace(workflow, request=replace(workflow.request, pipeline="update", **request))


@pytest.mark.parametrize(
    ("comment", "argument"),
    [
        ("/ai fix", ""),
        ("Red again.\r\n/AI Fix!\r\n", ""),
        ("/ai please fix", ""),
        ("/ai fix the import\nand the typo", "fix the import\nand the typo"),
        ("/ai fixtures are slow", None),
        ("/ai rename the fix", None),
        ("> /ai fix", None),
        ("`/ai fix`", None),
        ("/ai fix this, but not yet", None),
    ],
)
def test_the_words_that_ask_for_a_fix(comment, argument):
    asked = [(job.pipeline, text) for job, text in pull_jobs.jobs_asked_for(parse_commands(comment))]
    assert asked == ([] if argument is None else [("fix", argument)])


@pytest.mark.parametrize(
    ("named", "pushed_at", "asked_at", "is_seen"),
    [
        (None, 99, 100, True),
        (None, 100, 100, False),
        (None, 100, 100.9, False),
        (None, 101, 100, False),
        ("abc", 100, 100, True),
        ("abc", 101, 100, False),
        ("def", 99, 100, False),
    ],
)
def test_a_head_counts_as_seen_only_if_it_surely_came_first(named, pushed_at, asked_at, is_seen):
    assert was_head_seen("abc1", named, pushed_at=pushed_at, asked_at=asked_at) is is_seen


def test_nothing_starts_unasked_by_default():
    assert not pull_jobs.jobs_triggered_by(~Trigger.NOTHING, Policy())
    assert not pull_jobs.jobs_triggered_by(Trigger.PUSH, Policy(fix_bots=["renovate"]))


@pytest.mark.parametrize(
    ("listed", "details", "matches"),
    [
        ("Dependabot[bot]", by("dependabot[bot]"), True),
        ("dependabot", by("dependabot[bot]"), True),
        ("renovate", by("renovate[bot]", "renovate/app"), False),
        ("dependabot[bot]", by("dependabot"), False),
        (" ", by(""), False),
    ],
)
def test_which_accounts_fix_bots_names(listed, details, matches):
    assert pull_jobs.is_by_fix_bot(Policy(fix_bots=[listed]), a_pull(), details) is matches


@pytest.mark.parametrize(
    ("details", "is_trusted", "is_strangers"),
    [
        (by("writer"), True, False),
        (by("writer", "Writer/app"), True, False),
        (by("writer", "other/app"), True, True),
        (by("writer", ""), True, False),
        (by("outsider"), False, True),
    ],
)
def test_whose_code_is_a_stranger_s(details, is_trusted, is_strangers):
    assert is_from_stranger(details, is_author_trusted=is_trusted) is is_strangers


def test_a_bot_gets_one_more_try_until_a_person_asks():
    first = pull_jobs.counted(update(), None)
    second = pull_jobs.counted(update(), first)

    with pytest.raises(BadArgument, match="2 times in a row"):
        pull_jobs.counted(update(), second)
    assert pull_jobs.counted(update(), update()).request.automatic_runs == 1


def test_neither_our_own_commit_nor_one_after_a_stop_starts_another_run():
    earlier = update(head="theirs").with_publication(pushed="ours")

    assert [pull_jobs.is_news_to(earlier, head) for head in ("theirs", "ours", "new")] == [False, False, True]
    assert not pull_jobs.is_news_to(earlier.stopped_by(End(Reason.STOPPED)), "new")


def test_a_fix_serves_the_findings_of_our_review_that_are_open_whoever_has_replied():
    def thread(id, *authors, resolved=False):
        said = tuple(
            Comment(id=1, author=each, body="Off by one.\n\n<!-- marker -->", at=0) for each in authors
        )
        return ReviewThread(id=id, path="a.py", line=3, resolved=resolved, comments=said)

    us, other = Person("mergewright", is_us=True), Person("other")
    threads = [
        thread("open", us),
        thread("done", us, resolved=True),
        thread("replied", us, other),
        thread("served", us, other, us),
        thread("x", other),
    ]

    found, replied = with_own_findings(update(), threads).feedback.pending
    assert replied.thread == "replied" and found.is_from_agent
    assert (found.thread, found.location, found.text) == ("open", "a.py:3", "Off by one.")


def test_our_copy_of_an_update_is_not_merged_past_the_labels_and_reviews_of_the_original():
    assert not publish.on_own_branch(update().with_controls(mode=Mode.MERGE), "ai/pull-1").should_merge


@pytest.mark.parametrize(
    ("body", "edits", "is_read"),
    [
        pytest.param("Adds days.", [], True, id="never edited"),
        pytest.param("Adds days.", [Edit(editor=Person("outsider"), at=100)], True, id="long before"),
        pytest.param("Adds days.", [Edit(editor=WRITER, at=1001)], True, id="by a maintainer"),
        pytest.param(
            "Adds days.", [Edit(editor=Person("outsider"), at=990)], False, id="while it was being read"
        ),
        pytest.param("Adds days.", None, False, id="no history"),
        pytest.param("Adds days. <title>And more.", [], False, id="hiding text"),
    ],
)
def test_whether_a_stranger_s_description_was_read_by_whoever_asked(body, edits, is_read):
    assert was_description_seen(body, edits, [WRITER], 1000.5) is is_read


def test_an_edit_in_the_second_of_the_command_refuses_it():
    with pytest.raises(BadArgument, match="edited since you asked"):
        was_description_seen("", [Edit(editor=Person("outsider"), at=1000)], [WRITER], 1000.5)


def job(pipeline, head="one", **request):
    workflow = admitted()
    return replace(
        workflow,
        request=replace(workflow.request, pipeline=pipeline, head=head, **request),
        subject=replace(workflow.subject, issue=None, pull=5),
    ).with_publication(pull=a_pull(head, number=5))


BACKPORTED = job("backport").stopped_by(End(Reason.BACKPORTED))


@pytest.mark.parametrize(
    ("new", "earlier", "expected"),
    [
        (job("review"), job("review").stopped_by(End(Reason.STOPPED)), "start"),
        (job("review", "two"), job("review"), "replace"),
        (job("review", by_policy=True), job("review"), "skip"),
        (job("backport"), job("backport"), "extend"),
        (job("backport"), BACKPORTED, "wait"),
        (job("backport"), BACKPORTED.with_reported(muted=True), "start"),
    ],
)
def test_what_becomes_of_a_second_request_for_a_job(new, earlier, expected):
    assert pull_jobs.succession(new, earlier) == expected


def test_a_person_is_told_that_the_job_is_under_way():
    with pytest.raises(BadArgument, match="under way already"):
        pull_jobs.succession(job("review"), job("review"))
