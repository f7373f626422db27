"""Properties of `advance` that hold for any mix of facts. The tables of each stage have the single cases."""

from contextlib import suppress
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from policy.config.keys import Mode
from policy.engine.decide import advance, next_step, wake_at
from policy.errors import Refused
from policy.forge_state.refresh import wakes_on
from policy.model.events import Topic
from policy.model.evidence import GateState
from policy.model.forge import CheckState
from policy.model.holds import END_KINDS, Hold, Reason
from policy.model.revision import Approval
from policy.model.status import Status, status_of
from policy.model.steps import Step
from policy.people import controls
from policy.people.controls import Control
from tests.support.builders import HEAD, NOW, check, gate, green, review_result, reviewed


@given(
    ci=st.sampled_from(CheckState),
    tests=st.sampled_from([GateState.PASSED, GateState.FAILED, GateState.NEEDS_APPROVAL]),
    review=st.sampled_from(["met", "unmet", "unknown", None]),
    mode=st.sampled_from([Mode.DRAFT, Mode.MERGE]),
    head=st.sampled_from([HEAD, "d" * 40]),
    unread=st.sampled_from([Topic.NOTHING, Topic.PULL, Topic.ISSUE, Topic.CI, Topic.BASE, Topic.REVIEWS]),
)
def test_it_merges_exactly_when_everything_holds_for_the_head_and_was_just_read(
    ci, tests, review, mode, head, unread
):
    workflow = green(
        [check(state=ci)], gates=(gate("tests", tests),), reviewer=review and review_result(review)
    )
    workflow = (
        workflow.with_controls(mode=mode)
        .with_publication(pull=replace(workflow.pull, head=head))
        .with_observed(read_since_wake=workflow.observed.read_since_wake & ~unread.value)
    )

    all_holds = (tests, review, mode, head, unread) == (
        GateState.PASSED,
        "met",
        Mode.MERGE,
        HEAD,
        Topic.NOTHING,
    )
    assert (advance(workflow, NOW).engine.step is Step.MERGE) == (
        all_holds and ci in (CheckState.PASSED, CheckState.SKIPPED)
    )


def test_everything_holding_merges():
    assert advance(green(), NOW).engine.step is Step.MERGE


@given(st.lists(st.sampled_from(sorted(controls.CONTROLS)), max_size=8))
def test_no_order_of_controls_gets_a_failed_hard_gate_committed(names):
    workflow = advance(reviewed(gates=(gate("secrets", GateState.FAILED),)), NOW)
    for name in names:
        with suppress(Refused):
            argument = {"budget": "5", "feedback": "text", "override": "why"}.get(name, "")
            workflow = advance(controls.apply(workflow, Control(name, "maintainer", argument)), NOW)
        assert workflow.engine.step not in (Step.COMMIT, Step.PUSH) and workflow.revision.approval is None


def test_an_approval_waives_only_the_gates_that_it_names():
    gates = (gate("approval", GateState.NEEDS_APPROVAL), gate("test-integrity", GateState.NEEDS_APPROVAL))
    workflow = reviewed(gates=gates, approval=Approval(by="maintainer", gates=("approval",)))

    assert next_step(workflow, NOW) == Hold(Reason.APPROVAL, "test-integrity")


@pytest.mark.parametrize("reason", [each for each in Reason if each.kind not in END_KINDS])
def test_a_pause_is_lifted_by_no_timer(reason):
    held = green().stopped_by(Hold(reason, until=NOW)).with_controls(paused_by="maintainer")

    later = advance(held, NOW + 10**6)
    assert later.task is None and later.engine.step is not Step.MERGE
    assert status_of(later) is Status.PAUSED


def test_check_events_do_not_wake_a_workflow_whose_timer_stands_at_the_next_read():
    workflow = green([check(state=CheckState.PENDING)])
    workflow = replace(workflow, subject=replace(workflow.subject, issue=None))
    workflow = workflow.with_ci(reads=3, read_at=NOW).with_reported(check=(HEAD, "pending"), muted=True)
    quiet, told = advance(workflow, NOW), advance(workflow.mark_stale(Topic.CI), NOW)

    assert Topic.CI in wakes_on(quiet) and Topic.CI not in wakes_on(told)
    assert wake_at(told) == NOW + 2
    woken = advance(told, NOW + 2)
    assert woken.engine.step is Step.READ_BASE
    assert advance(woken.mark_read(Topic.BASE), NOW + 2).engine.step is Step.READ_CI
