"""A fix to someone's pull request, and how workflows share one."""

from dataclasses import replace

from policy.engine.pipelines import PIPELINES
from policy.model.forge import READY_LABEL
from policy.people.pull_admission import brief_of
from policy.stages import checkout, prepare
from tests.support.builders import check
from tests.support.scenario.driver import PULL, a_pull, sha
from tests.support.scenario.events import (
    agent_reviews,
    base_moves,
    change,
    ci,
    ci_fails_twice,
    comment,
    control,
    event,
    gated,
    no_webhook,
    person_pushes,
    prepared,
    pull_becomes,
    pull_merged,
    reach,
    thread,
    together,
    wait,
    written,
)
from tests.support.tables import Containing, row, table


@event
def given(s, pipeline="fix"):
    s.move_branch(head := sha("theirs"))
    s.pull, w = replace(a_pull(head), labels=frozenset([READY_LABEL])), s.workflow
    s.workflow = s.recorded = replace(
        w,
        request=replace(w.request, pipeline=pipeline, head=head),
        subject=replace(w.subject, issue=None, pull=PULL.number, branch="theirs", strategy="current"),
        brief=brief_of("Their change", ""),
    ).with_publication(pull=s.pull)


def said(text):
    return comment(text, on=PULL)


FIX, UPDATE = (given(), prepared()), (given("update"), prepared())
PUSHED = (ci_fails_twice(), written(), gated())


@table(
    row("it waits for CI, and puts no check on their commit", *FIX, hold="ci_running", check=None),
    row("green needs neither agent nor gates", *FIX, ci("passed"), hold="nothing_to_fix", tasks="prepare"),
    row("a flaky job costs nothing", *FIX, ci("failed"), ci("passed"), hold="nothing_to_fix", writes=0),
    row("it stops when green, even in merge mode", *FIX, *PUSHED, ci("passed"), hold="fixed", merged=False),
    row("their description is left alone", *FIX, *PUSHED, did="commit push"),
    row(
        "without CI our commands decide",
        *FIX,
        wait(600),
        gated(tests="failed"),
        given={"ci_files": {}},
        work="gates",
    ),
    row(
        "a conflict is resolved though CI is green",
        given(),
        base_moves(conflicts=True),
        ci("passed"),
        prepared(),
        work="conflict",
    ),
    row(
        "a base that has only moved is not merged in",
        *FIX,
        base_moves(),
        ci_fails_twice(),
        work="ci",
        parents=[0],
    ),
    row(
        "it is if the agent finds nothing",
        *FIX,
        base_moves(),
        ci_fails_twice(),
        written(changed=False),
        revision_cause="sync",
    ),
    row(
        "or if the old base is red too",
        *FIX,
        change(base_checks=(check("ci", "failed"),)),
        base_moves(),
        ci("failed"),
        revision_cause="sync",
    ),
    row(
        "feedback and the log go in one call",
        given(),
        ci("failed"),
        thread("1", "Rename it"),
        prepared(),
        failures=Containing("ci"),
        feedback=["Rename it"],
    ),
    row("feedback does not wait for CI", *FIX, said("/ai fix the name"), work="feedback"),
    row("a stranger's push ends it", *FIX, person_pushes(), given={"from_stranger": True}, hold="head_moved"),
    row("a colleague's push is built on", *FIX, person_pushes(), ci_fails_twice(), parents=[1]),
    row("taking the label off ends it", *FIX, pull_becomes(labels=()), wait(10), hold="label_removed"),
    row("a merge by a person ends it", *FIX, pull_merged(), hold="merged", did=""),
    row("it refuses to merge", *FIX, *PUSHED, said("/ai merge"), refusal=Containing("only adds commits")),
    row(
        "no-push ends with the patch", *FIX, *PUSHED, given={"mode": "no-push"}, hold="patch_ready", pushes=1
    ),
)
def test_a_fix(row):
    assert row.outcome() == row.expected


@table(
    row("it is merged", *UPDATE, *PUSHED, ci("passed"), hold="merged"),
    row("but not in draft mode", *UPDATE, *PUSHED, ci("passed"), given={"mode": "draft"}, hold="fixed"),
    row(
        "nor without a required review",
        *UPDATE,
        *PUSHED,
        ci("passed"),
        given={"required_reviews": 1},
        hold="review_required",
    ),
    row(
        "nor with a flag",
        *UPDATE,
        ci_fails_twice(),
        written(),
        gated(proof="flagged"),
        ci("passed"),
        hold="flagged",
    ),
    row("nor as a draft", *UPDATE, pull_becomes(draft=True), *PUSHED, ci("passed"), hold="back_to_draft"),
    row("what turns green by itself passes the gates first", *UPDATE, ci("passed"), task="gates"),
    row("a rebase ends it", *UPDATE, *PUSHED, person_pushes(force=True), hold="head_moved"),
)
def test_a_dependency_update(row):
    assert row.outcome() == row.expected


REVIEWING = (given("review"), prepared(), gated())


@table(
    row("it is posted", *REVIEWING, agent_reviews(), hold="reviewed"),
    row(
        "not once the pull request is closed, though nothing told of that",
        *REVIEWING,
        no_webhook(pull_becomes(state="closed")),
        agent_reviews(),
        wait(10),
        hold="pull_closed",
    ),
    row("nor once it is merged", *REVIEWING, no_webhook(pull_merged()), agent_reviews(), hold="merged"),
    row("nor after a stop", *REVIEWING, no_webhook(said("/ai stop")), agent_reviews(), hold="stopped"),
)
def test_a_review(row):
    assert row.outcome() == row.expected


@table(
    row(
        "`fix` tries again",
        *FIX,
        ci_fails_twice(),
        written(changed=False),
        said("/ai fix"),
        did=Containing("rerun_ci"),
    ),
    row("or tells how it stands", *FIX, said("/ai fix"), replies=["status"]),
    row("an ended one leaves it to admission", *FIX, ci("passed"), said("/ai fix the name"), replies=[]),
    row(
        "on our own pull request it is feedback",
        reach("ci_running"),
        said("/ai fix the name"),
        feedback=["fix the name"],
    ),
    row(
        "one that only visits takes no feedback or consent",
        given("visit"),
        together(said("/ai rename it"), said("/ai approve")),
        feedback=[],
        replies=[],
        label=None,
    ),
    row("but it stops", given("visit"), said("/ai stop"), hold="stopped"),
)
def test_commands_on_a_pull_request(row, monkeypatch):
    monkeypatch.setitem(PIPELINES, "visit", (prepare.STAGE, checkout.STAGE))
    assert row.outcome() == row.expected


def reviewing(then):
    return together(given("review"), reach("read_earlier_reviews"), then)


@table(
    row("merge", reviewing(control("merge")), refusal=Containing("changes nothing")),
    row("feedback", reviewing(control("feedback", "Use UTC")), refusal=Containing("changes nothing")),
)
def test_a_review_takes_no_control_that_is_meant_for_a_change(row):
    assert row.outcome() == row.expected
