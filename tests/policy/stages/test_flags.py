"""Flags: they hold no push, the reviewer answers each, and only a person has a flagged patch merged."""

from dataclasses import replace

from policy.gates.findings import blocker, flag
from policy.gates.outcome import answered_flags, flags_of, review_criteria
from policy.model.evidence import GateState
from policy.model.results import CriterionVerdict, ReviewResult
from tests.support.builders import gate, reviewed
from tests.support.scenario.events import (
    agent_reviews,
    base_moves,
    ci,
    ci_fails_twice,
    comment,
    control,
    gated,
    person_pushes,
    pull_merged,
    reach,
    review,
)
from tests.support.tables import Containing, row, table

FLAGGED = gated(diff_flags="flagged", path="durations.py")
GREEN = ci("passed")
HELD = (FLAGGED, reach("flagged"))
QUEUE = {"merge_queue": True}
LOCAL = {"forge": "local", "issue": None, "by_label": False}


@table(
    row("a flag does not hold the push", FLAGGED, reach("ci_running"), pushes=1, flags=[("Here.", "met")]),
    row("it is a criterion", FLAGGED, review_criteria=Containing(Containing("durations.py: Here."))),
    row(
        "one that the reviewer rejects is repaired",
        FLAGGED,
        reach("review"),
        agent_reviews("unmet"),
        work="review",
    ),
    row(
        "a repair that ends it merges",
        FLAGGED,
        reach("review"),
        agent_reviews("unmet"),
        reach("accept"),
        merged=True,
    ),
    row("the merge waits for a person", *HELD, merged=False, needs_person=True, has_merge_lock=False),
    row("so does the merge queue", *HELD, given=QUEUE, queued=False),
    row("and a local merge", *HELD, given=LOCAL, merged=False),
    row("merge is the way on", *HELD, comment("/ai merge"), merged=True),
    row("into the queue too", *HELD, comment("/ai merge"), given=QUEUE, queued=True),
    row("and locally", *HELD, control("merge"), given=LOCAL, merged=True),
    row("so is a person's own merge", *HELD, pull_merged(), task="accept"),
    row("resume is not", *HELD, control("resume"), hold="flagged", refusal=Containing("`merge`")),
    row("nor is approve", *HELD, comment("/ai approve"), hold="flagged"),
    row("nor an approving review", *HELD, review("approved"), hold="flagged"),
    row(
        "nor the waiver of another gate",
        gated(diff_flags="flagged", approval="needs_approval"),
        reach("approval"),
        comment("/ai approve"),
        GREEN,
        hold="flagged",
    ),
    row(
        "the policy's mode does not lend its right to whoever asks",
        *HELD,
        comment("/ai merge"),
        merge_requesters=[["maintainer"]],
    ),
    row(
        "a draft waits as ever",
        FLAGGED,
        reach("ci_running"),
        GREEN,
        given={"mode": "draft"},
        hold="in_review",
    ),
    start="gates",
)
def test_a_flagged_revision(row):
    assert row.outcome() == row.expected


@table(
    row("a request outlasts a sync", control("merge"), base_moves(), GREEN, FLAGGED, GREEN, merged=True),
    row("but not a CI repair", control("merge"), ci_fails_twice(), reach("gates"), *HELD, merged=False),
    row("nor a person's push", control("merge"), person_pushes(), *HELD, merged=False),
    row(
        "a flag stays with its patch",
        person_pushes(()),
        gated(),
        GREEN,
        hold="flagged",
        flags=[("Here.", "met")],
    ),
    start=("gates", FLAGGED, reach("ci_running")),
)
def test_later_revisions(row):
    assert row.outcome() == row.expected


@table(
    row("goes to the reviewer", task="review", flags=[("Here.", None)]),
    row("and holds the merge", agent_reviews(), GREEN, hold="flagged", pushes=2),
    start=("ci_running", base_moves(), GREEN, FLAGGED),
)
def test_a_flag_that_first_shows_after_a_sync(row):
    assert row.outcome() == row.expected


def test_a_changed_expectation_is_a_flag_beside_a_deleted_test_that_needs_approval():
    findings = (blocker("Deleted."), flag("Asserts something else."))
    workflow = reviewed(gates=(gate("test-integrity", GateState.NEEDS_APPROVAL, findings=findings),))

    assert flags_of(workflow) == findings[1:]


def test_flags_about_one_test_share_a_criterion():
    flags = (
        flag("`test_a` had `assert f() == 1`; now `assert f() == 2`.", "test_f.py"),
        flag("`test_b` no longer has `assert g()`.", "test_f.py"),
        flag("`test_a` no longer has `assert h()`.", "test_h.py"),
        flag("`TestF::test_a[x::y]` in test_f.py, as the base has it, fails on this change.", "test_f.py"),
    )
    workflow = reviewed(gates=(gate("base-tests", GateState.FLAGGED, findings=flags),))
    asked = {id: text for id, text in review_criteria(workflow).items() if "flagged" in text}
    verdicts = tuple(CriterionVerdict(id=id, verdict="met", evidence=text) for id, text in asked.items())
    reviewer = ReviewResult(findings=(), criteria=verdicts)
    workflow = replace(workflow, revision=replace(workflow.revision, reviewer=reviewer, reviewed_flags=flags))

    assert len(asked) == 3
    assert [each.message in verdict.evidence for each, verdict in answered_flags(workflow)] == [True] * 4


def test_many_flags_share_the_last_criterion_and_none_is_lost():
    flags = tuple(flag(f"Flag {number}.") for number in range(30))
    workflow = reviewed(gates=(gate("proof", GateState.FLAGGED, findings=flags),))
    workflow = replace(workflow, revision=replace(workflow.revision, reviewed_flags=flags))
    asked = [text for text in review_criteria(workflow).values() if "flagged" in text]

    assert len(asked) == 20 and "Flag 19." in asked[-1] and "Flag 29." in asked[-1]
    assert [each for each, _ in answered_flags(workflow)] == list(flags)
