"""Backports: reading the branches, a child for each, and what a pick's proof leads to."""

from dataclasses import replace

import pytest

from policy.errors import BadArgument
from policy.model.events import Topic
from policy.model.evidence import GateResult, GateState
from policy.model.holds import End, Reason
from policy.model.revision import TreeRef
from policy.model.stage_state import Backport, BackportTarget
from policy.model.steps import Step
from policy.people.control_arguments import backport_targets
from policy.people.pull_jobs import jobs_asked_for
from policy.slash_commands.parser import parse_commands
from policy.stages import backport, cherry_pick
from policy.stages.children import with_summary
from tests.support import builders
from tests.support.scenario.driver import a_patch, a_pull

BRANCHES = ("main", "1.x", "Release/2_0", "to")
MERGED = replace(a_pull(), state="merged", merge_commit="c" * 40)


def targets_in(comment):
    ((job, argument),) = jobs_asked_for(parse_commands(comment))
    assert job.pipeline == "backport"
    return [(each.branch, each.is_forced) for each in backport_targets(argument, BRANCHES[:3], "main")]


@pytest.mark.parametrize(
    "comment",
    [
        "/ai backport 1.x Release/2_0",
        "\ufeff/AI Backport 1.x, Release/2_0\r\n\r\nThanks a lot!",
        "/ai please backport this to `1.x` and **Release/2_0**.",
        "/ai back-port: 1.x 1.x Release/2_0, thanks",
    ],
)
def test_branches_are_read_as_people_type_them(comment):
    assert targets_in(comment) == [("1.x", False), ("Release/2_0", False)]


def test_a_word_is_a_branch_if_there_is_one_of_that_name():
    assert backport_targets("to Anyway", BRANCHES, "main") == [BackportTarget("to", is_forced=True)]


@pytest.mark.parametrize(
    ("comment", "why"),
    [
        ("/ai backport", "Name 1 to 10"),
        ("/ai backport " + " ".join(f"b{n}" for n in range(11)), "Name 1 to 10"),
        ("/ai backport 1.x release/2_0", "no branch release/2_0. Did you mean Release/2_0?"),
        ("/ai backport main", "is for main already"),
    ],
)
def test_a_request_that_cannot_be_served_names_the_cause(comment, why):
    with pytest.raises(BadArgument, match=why):
        targets_in(comment)


def parent(source=MERGED):
    workflow = builders.admitted().with_observed(given_pull=source)
    return backport.with_targets(workflow, BackportTarget("1.x"), BackportTarget("2.x"))


def with_states(*changes):
    workflow = backport.decide(parent(), 0)
    for child, change in zip(workflow.children, changes, strict=True):
        workflow = with_summary(workflow, replace(child, **change))
    return workflow


@pytest.mark.parametrize(("state", "reason"), [("open", "awaits_merge"), ("closed", "pull_closed")])
def test_nothing_is_picked_before_the_merge(state, reason):
    assert backport.decide(parent(replace(a_pull(), state=state)), 0).reason == reason


NOT_NEEDED = {"state": "completed", "reason": Reason.NOT_NEEDED}
FAILED = {"state": "failed", "question": "a notice"}
ASKS = {"state": "waiting", "question": "a notice"}


@pytest.mark.parametrize(
    ("children", "reason", "asked_for"),
    [
        (({}, NOT_NEEDED), "children_working", ""),
        ((NOT_NEEDED, NOT_NEEDED), "backported", ""),
        ((FAILED, {}), "child_needs_person", "1"),
        ((FAILED, ASKS), "child_needs_person", "2"),
    ],
)
def test_the_request_waits_for_every_branch(children, reason, asked_for):
    stop = backport.decide(with_states(*children), 0)
    assert (stop.reason, stop.detail[-1:]) == (reason, asked_for)


def test_the_request_is_read_again_before_a_backport_merges():
    workflow = with_states({"asks_to_merge": True}, {})
    while isinstance(decision := backport.decide(workflow, 0), Step):
        workflow = workflow.mark_read(decision.spec.reads)
    assert workflow.observed.read_since_wake & Topic.COMMENTS
    assert decision.outbox[-1].update(workflow).family.merge_clearance == "given"


@pytest.mark.parametrize(
    ("child", "is_forced", "is_tried_again"),
    [({}, True, False), (NOT_NEEDED, False, False), (NOT_NEEDED, True, True), (FAILED, False, True)],
)
def test_asking_again_for_a_branch(child, is_forced, is_tried_again):
    workflow = backport.with_targets(with_states(child, {}), BackportTarget("1.x", is_forced))
    assert bool(workflow.backport.wanted) == is_tried_again


@pytest.mark.parametrize(
    ("state", "passing", "facts", "outcome"),
    [
        ("passed", (), {}, "passed"),
        ("failed", (), {}, "flagged"),
        ("failed", ("test_a",), {}, "not_needed"),
        ("failed", ("test_a",), {"is_forced": True}, "flagged"),
        ("flagged", ("test_a",), {"files": 2}, "not_needed"),
        ("flagged", ("test_a",), {}, "flagged"),
        ("passed", (), {"paths": ()}, "already_there"),
    ],
)
def test_a_pick_is_needed_unless_its_new_tests_pass_without_it(state, passing, facts, outcome):
    workflow = replace(
        builders.admitted(), base=builders.base(), backport=Backport(is_forced=facts.get("is_forced", False))
    )
    ref = TreeRef(tree="a" * 40, parents=(builders.BASE,), merge_base=builders.BASE)
    patch = a_patch("patch", facts.get("paths", ["a.py"]))
    workflow = cherry_pick.with_pick(workflow, ref, patch, (), [], facts.get("files", 1))
    proof = GateResult(name="proof", state=GateState(state), summary="", passing_on_base=passing)
    workflow = replace(workflow, revision=replace(workflow.revision, gates=(proof,)))

    decided = cherry_pick.decide(workflow, 0) or workflow
    assert (decided.reason if isinstance(decided, End) else decided.revision.gates[0].state) == outcome
    assert cherry_pick.REVIEW.decide(workflow, 0) is None
