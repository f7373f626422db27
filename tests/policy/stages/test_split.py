"""The `split` stage."""

from dataclasses import replace

import pytest

from policy.model.request import Feedback
from policy.model.results import Amendment, Part
from policy.stages import split
from policy.stages.amendments import amended
from tests.support.scenario.children import child_merges, child_stops, newest
from tests.support.scenario.driver import Scenario
from tests.support.scenario.events import agent_verifies, comment, control, plan_reviewed, planned, reach
from tests.support.tables import Containing, row, table

PARTS = tuple(
    Part(title=title, summary="", criteria=(f"{title} works",), after=after)
    for title, after in (("Read", ()), ("Write", ()), ("Copy", (0, 1)))
)
PROPOSED = ("plan", planned(outcome="split", parts=PARTS, size="small"), plan_reviewed())
STARTED = (*PROPOSED, comment("/ai start"))
FIRST, ALL = ["part-1", "part-2"], ["part-1", "part-2", "part-3"]
IN_REVIEW = (child_stops("part-1", "in_review", pull=7), child_stops("part-2", "in_review", pull=8))
CLOSED = child_stops("part-1", "pull_closed", pull=7)
ASKS = child_stops("part-2", "approval", takes=("approve",))


def started(**facts):
    scenario = Scenario(**facts)
    for each in (reach(STARTED[0]), *STARTED[1:]):
        scenario.play(each)
    return scenario


@table(
    row("it waits for a person", hold="plan_approval", children=[], notified=True),
    row("feedback changes it", comment("/ai Do it in one"), task="plan"),
    row("start begins the independent parts", comment("/ai start"), children=FIRST, has_slot=False),
    row("also from plan-only", control("start"), given={"mode": "plan-only"}, children=FIRST),
    start=PROPOSED,
)
def test_a_proposal(row):
    assert row.outcome() == row.expected


@table(
    row("nobody is needed meanwhile", hold="children_working", label="ai:working", writes=0),
    row("a part waits for all before it", child_merges("part-2"), children=FIRST),
    row("and then begins", *map(child_merges, FIRST), children=ALL),
    row(
        "one that a person dropped counts",
        child_stops("part-1", "done"),
        child_merges("part-2"),
        children=ALL,
    ),
    row("an unpushed one does not", child_stops("part-1", "patch_ready"), hold="child_needs_person"),
    row(
        "open pull requests are told",
        *IN_REVIEW,
        hold="children_waiting",
        label="ai:in-review",
        notified=True,
    ),
    row("once", *IN_REVIEW, child_merges("part-1"), notified=False),
    row("a closed one needs a person", CLOSED, hold="part_ended", notified=True),
    row(
        "retry starts it afresh",
        CLOSED,
        control("retry"),
        children=[*FIRST, "part-1"],
        hold="children_working",
    ),
    row("a question is asked on the issue", ASKS, hold="child_needs_person", notified=True),
    row("and answered there", ASKS, comment("/ai approve"), hold="children_working", refusal=None),
    row(
        "only once", ASKS, comment("/ai approve"), comment("/ai approve"), refusal=Containing("Nothing waits")
    ),
    row("not for another tree", ASKS, control("approve", shown="another"), refusal=Containing("not said of")),
    row(
        "an answer in words is kept",
        child_stops("part-2", "blocked"),
        comment("/ai Use UTC"),
        feedback=["Use UTC"],
    ),
    row("the base cannot change", comment("/ai start on other"), refusal=Containing("taken over")),
    start=STARTED,
)
def test_the_parts(row):
    assert row.outcome() == row.expected


@table(
    row("it is verified", task="accept", issue="open"),
    row("and closed", agent_verifies(), hold="confirmed", issue="closed", did="close_issue"),
    row(
        "it cannot be reverted at once",
        agent_verifies("unmet"),
        control("revert"),
        refusal=Containing("in parts"),
    ),
    row(
        "a follow-up is one change",
        agent_verifies("unmet"),
        comment("/ai Mend it"),
        reach("write"),
        children=ALL,
    ),
    start=(*STARTED, *map(child_merges, ALL)),
)
def test_the_whole(row):
    assert row.outcome() == row.expected


def test_a_part_has_its_own_criteria_and_the_limits_of_its_parent():
    part = newest(started(from_stranger=True, issue_labels=("ai-ready", "do-not-merge")).workflow, "part-2")
    assert (part.brief.criteria, part.subject.issue, part.cited_issue) == (("Write works",), None, 1)
    assert (part.request.from_stranger, part.controls.mode) == (True, "draft")
    assert part.observed.labels == {"do-not-merge"}


def test_feedback_on_the_issue_reaches_the_parts_that_are_not_merged():
    scenario = started()
    for each in (child_merges("part-1"), comment("/ai Use UTF-8"), child_merges("part-2")):
        scenario.play(each)
    logs = [newest(scenario.workflow, key).feedback for key in ALL]
    assert [(len(each.received), len(each.pending)) for each in logs] == [(0, 0), (1, 1), (1, 0)]


def test_a_change_of_mind_on_a_part_holds_for_the_whole():
    root, said = started().workflow, (Feedback(by="maintainer", text="Make it 100"),)
    part = newest(root, "part-1").with_feedback(received=said)
    plain = split.with_merged_parts(root, "c" * 40, [part])
    part = replace(part, brief=amended(part.brief, [Amendment(id=1, text="It reads 100")], said))
    changed = split.with_merged_parts(root, "c" * 40, [part])

    assert (plain.brief, plain.feedback.received, plain.feedback.pending) == (root.brief, said, ())
    assert "Make it 100" in changed.brief.criteria[-1]


@pytest.mark.parametrize(
    ("branch", "strategy", "is_split"),
    [
        ("mail-follow-up-2", "new-branch", True),
        ("mail-follow-up-reminders", "current", True),
        ("ai/issue-1-follow-up-2", "worktree", False),
    ],
)
def test_only_a_follow_up_is_made_in_one_piece_whatever_a_person_calls_the_branch(branch, strategy, is_split):
    workflow = started().workflow
    subject = replace(workflow.subject, branch=branch, strategy=strategy)

    assert split.is_split(replace(workflow, subject=subject)) is is_split
