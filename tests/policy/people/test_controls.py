"""What each control does, and when it is refused."""

from contextlib import nullcontext

import pytest

from policy.errors import Refused
from policy.people.limits import check_deletable, check_open_workflows
from tests.support.scenario.events import (
    agent_fails,
    agent_verifies,
    ci,
    comment,
    control,
    gated,
    planned,
    played,
    pull_becomes,
    reach,
    repeat,
    step_stops,
    task_stops,
    wait,
    written,
)
from tests.support.tables import Containing, row, table

QUESTION = (reach("plan"), planned(questions=("Which unit?",)))
APPROVAL = (reach("gates"), gated(approval="needs_approval"), reach("approval"))
FAILED = (reach("plan"), repeat(3, agent_fails()))
REJECTED = (reach("accept"), agent_verifies("unmet"))
ALWAYS = {"pause", "stop", "budget", "feedback"}
STOPPED = {*ALWAYS, "done", "resume", "retry"}


@table(
    row("while planning", reach("plan"), allowed={*ALWAYS, "extend"}),
    row("while writing", reach("write"), allowed=ALWAYS),
    row("paused in a task", reach("write"), control("pause"), allowed=ALWAYS - {"pause"} | {"resume"}),
    row("with questions", *QUESTION, allowed={*ALWAYS, "extend", "done", "start"}),
    row("waiting for approval", *APPROVAL, allowed={*ALWAYS, "done", "approve"}),
    row("waiting for CI", reach("ci_running"), allowed={*ALWAYS, "done", "merge"}),
    row("in review", reach("in_review"), given={"mode": "draft"}, allowed={*ALWAYS, "done", "merge"}),
    row("with a stuck check", reach("ci_running"), ci("needs_action"), allowed={*STOPPED, "merge"}),
    row("while verifying", reach("accept"), allowed=ALWAYS),
    row("rejected", *REJECTED, allowed={*STOPPED, "override", "revert"}),
    row("planned", reach("planned"), given={"mode": "plan-only"}, allowed={"start", "feedback"}),
    row("with a patch", reach("patch_ready"), given={"mode": "no-push"}, allowed={"start", "feedback"}),
    row("failed", *FAILED, allowed={"retry", "done"}),
    row("stopped", reach("ci_running"), control("stop"), allowed=set()),
    row("confirmed", reach("confirmed"), allowed=set()),
)
def test_which_controls_apply(row):
    assert row.outcome() == row.expected


@table(
    row(
        "a pause holds up the next task",
        control("pause"),
        written(),
        task=None,
        status="paused",
        label="ai:needs-human",
    ),
    row("resume starts it", control("pause"), written(), control("resume"), task="gates"),
    row(
        "neither feedback nor time lifts a pause",
        control("pause"),
        written(),
        comment("/ai Add a note"),
        wait(86400),
        task=None,
        paused=True,
    ),
    row(
        "resume lifts only the pause",
        control("pause"),
        task_stops("model_key"),
        control("resume"),
        paused=False,
        hold="model_key",
    ),
    row(
        "stop ends the task and cleans up",
        control("stop"),
        task=None,
        status="cancelled",
        detail="maintainer",
        cleaned_up=1,
    ),
    row("stop ends a pause", control("pause"), control("stop"), paused=False, needs_person=False),
    row("no later news changes an end", control("stop"), step_stops("push_refused"), hold="stopped"),
    row(
        "the timeline has each control and stop",
        control("pause"),
        control("stop"),
        timeline=["pause", "stop", "stopped"],
    ),
    row(
        "done finishes a wait",
        reach("ci_running"),
        control("done"),
        hold="done",
        status="completed",
        issue="open",
    ),
    row("a failure needs a person", repeat(3, agent_fails()), needs_person=True),
    row(
        "until it is marked done",
        repeat(3, agent_fails()),
        control("done"),
        status="failed",
        needs_person=False,
    ),
    row(
        "resume points a failed workflow to retry",
        repeat(3, agent_fails()),
        control("resume"),
        refusal=Containing("use `retry`", "is failed"),
    ),
    *(
        row(
            f"feedback of {size} characters",
            control("feedback", "x" * size),
            refusal=Containing("between 1 and 20,000"),
        )
        for size in (0, 20_001)
    ),
    row(
        "a failure after done and retry needs one again",
        repeat(3, agent_fails()),
        control("done"),
        control("retry"),
        repeat(3, agent_fails()),
        needs_person=True,
    ),
    row(
        "done ends a pause", reach("ci_running"), control("pause"), control("done"), paused=False, hold="done"
    ),
    row(
        "so does retry",
        task_stops("model_key"),
        control("pause"),
        control("retry"),
        paused=False,
        task="write",
    ),
    row("a paused wait sets no timer", reach("ci_running"), control("pause"), wakes_in=None),
    start="write",
)
def test_pause_stop_and_done(row):
    assert row.outcome() == row.expected


@table(
    row("questions", *QUESTION, control("resume"), refusal="The workflow waits for `start`."),
    row(
        "a plan",
        reach("plan_approval"),
        control("resume"),
        given={"plan_approval": True},
        refusal="The workflow waits for `start`.",
    ),
    row(
        "text to confirm",
        reach("fetch_base"),
        step_stops("confirm_text"),
        control("resume"),
        refusal="The workflow waits for `start`.",
    ),
    row("an approval", *APPROVAL, control("retry"), refusal="The workflow waits for `approve`."),
    row(
        "an untested change",
        reach("gates"),
        gated(tests=None),
        reach("ci_running"),
        wait(61),
        control("resume"),
        given={"ci_files": {}},
        refusal="The workflow waits for `merge`.",
    ),
    row(
        "a draft",
        reach("ci_running"),
        pull_becomes(draft=True),
        ci("passed"),
        control("resume"),
        refusal="The workflow waits for `merge`.",
    ),
    row(
        "a budget",
        reach("plan"),
        task_stops("workflow_budget"),
        control("retry"),
        refusal="The workflow waits for `budget`.",
    ),
)
def test_resume_does_not_stand_in_for_another_word(row):
    assert row.outcome() == row.expected


@table(
    *(
        row(
            f"from {asked} under a {policy} policy",
            reach(end),
            control("start"),
            given={"mode": policy, "asked_mode": asked},
            mode=expected,
        )
        for policy, asked, end, expected in [
            ("plan-only", "plan-only", "planned", "draft"),
            ("no-push", "plan-only", "planned", "no-push"),
            ("merge", "plan-only", "planned", "merge"),
            ("plan-only", "no-push", "patch_ready", "draft"),
            ("no-push", "no-push", "patch_ready", "draft"),
            ("merge", "no-push", "patch_ready", "merge"),
        ]
    ),
    row(
        "it carries on from the plan",
        reach("planned"),
        control("start", " No_Push "),
        mode="no-push",
        task="write",
    ),
    row(
        "an unknown mode is refused",
        reach("planned"),
        control("start", "fast"),
        hold="planned",
        refusal=Containing("plan-only, no-push"),
    ),
    row(
        "a stranger's issue gets no further than a draft",
        reach("planned"),
        control("start", "merge"),
        given={"from_stranger": True},
        mode="draft",
    ),
    row(
        "a patch is gated again before it is pushed",
        reach("patch_ready"),
        control("start"),
        given={"mode": "no-push"},
        task="gates",
    ),
    row(
        "an earlier mode pushes nothing",
        reach("patch_ready"),
        control("start", "plan-only"),
        gated(),
        given={"mode": "no-push"},
        hold="patch_ready",
        pushes=0,
    ),
    row(
        "confirmed text is not yet an approved plan",
        reach("fetch_base"),
        step_stops("confirm_text"),
        control("start"),
        reach("plan_approval"),
        given={"mode": "draft", "plan_approval": True},
        mode="draft",
    ),
    mode="plan-only",
)
def test_start(row):
    assert row.outcome() == row.expected


@table(
    *(
        row(f"{text} is twenty dollars", control("budget", text), budget=20)
        for text in ("20", "$20", "20 USD")
    ),
    *(
        row(f"{text} is no budget", control("budget", text), budget=10, refusal=Containing("positive number"))
        for text in ("0", "-1", "nan", "inf", "lots")
    ),
    row("the other limits rise in step", control("budget", "20"), budget_requests=4000),
    row("but do not fall", control("budget", "5"), budget_requests=2000),
    row(
        "a writer goes as far as the ceiling",
        comment("/ai budget to 20"),
        comment("/ai budget 5000"),
        budget=20,
        refusal=Containing("max_budget_usd"),
    ),
    row("it lifts a budget's stop", task_stops("workflow_budget"), control("budget", "20"), task="plan"),
    row("and no other", task_stops("model_quota"), control("budget", "20"), hold="model_quota"),
    start="plan",
)
def test_budget(row):
    assert row.outcome() == row.expected


@pytest.mark.parametrize(("point", "is_refused"), [("confirmed", False), ("write", True)])
def test_only_ended_workflows_can_be_deleted(point, is_refused):
    with pytest.raises(Refused, match="stop it first") if is_refused else nullcontext():
        check_deletable([played(reach("confirmed")), played(reach(point))])


@pytest.mark.parametrize(("count", "is_refused"), [(1, False), (2, True)])
def test_a_person_may_have_only_so_many_open_workflows(count, is_refused):
    with pytest.raises(Refused, match="open_per_user") if is_refused else nullcontext():
        check_open_workflows(count, cap=2)
