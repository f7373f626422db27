"""What passes between a parent and its children: stops and pauses go down, and summaries go up."""

from collections.abc import Callable
from dataclasses import replace

from policy.forge_state.consent import consent_target
from policy.forge_state.reporting import notice_key, stop_to_announce
from policy.model.family import Child, ChildState, Question
from policy.model.holds import End, Reason, ReasonKind
from policy.model.workflow import Note, Update, Workflow, require
from policy.people import controls
from policy.stages.children import hold_labels, send_to_child, with_summary

STATE_BY_END: dict[ReasonKind, ChildState] = {
    ReasonKind.COMPLETED: "completed",
    ReasonKind.FAILED: "failed",
    ReasonKind.CANCELLED: "cancelled",
}


def pass_down(before: Workflow, after: Workflow) -> Workflow:
    """Children end with their parent and reopen with it. They also share its pause, trust, budget and hold labels."""
    if not after.children:
        return after
    if after.ended:
        return after if before.ended else _send(after, _is_live, _end)
    if before.ended:
        after = _send(after, lambda child: _is_live(child) or child.reason is Reason.PARENT_ENDED, _reopen)
    if before.is_paused != after.is_paused:
        was, now = before.controls.paused_by, after.controls.paused_by
        after = _send(after, _is_live, lambda child: _with_pause(child, was, now))
    if before.controls.trust != (trust := after.controls.trust):
        after = _send(after, _is_live, lambda child: child.with_controls(trust=trust))
    if before.controls.budget_usd != after.controls.budget_usd:
        after = _send(after, _is_live, _with_new_budget)
    if before.base and hold_labels(before) != (labels := hold_labels(after)):
        after = _send(after, _is_live, lambda child: child.with_observed(labels=labels))
    return after


def _send(workflow: Workflow, is_meant: Callable[[Child], bool], update: Update) -> Workflow:
    for child in filter(is_meant, workflow.children):
        workflow = send_to_child(workflow, child, update)
    return workflow


def _is_live(child: Child) -> bool:
    return not child.ended


def _end(child: Workflow) -> Workflow:
    return child.stopped_by(End(Reason.PARENT_ENDED)).with_controls(paused_by=None)


def _with_pause(child: Workflow, was: str | None, now: str | None) -> Workflow:
    """A pause that someone else has put on the child outlasts its parent's."""
    return child.with_controls(paused_by=now) if child.controls.paused_by == was else child


def _reopen(child: Workflow) -> Workflow:
    return controls.restart(child) if child.reason is Reason.PARENT_ENDED else child


def _with_new_budget(child: Workflow) -> Workflow:
    child = _send(child, _is_live, _with_new_budget)
    if child.reason is not Reason.WORKFLOW_BUDGET:
        return child
    return controls.restart(child).with_controls(paused_by=child.controls.paused_by)


def control_for_later_siblings(before: Workflow, after: Workflow) -> controls.Control | None:
    """Stopping a workflow also stops those that come after it in its batch."""
    if after.batch and after.reason is Reason.STOPPED and before.reason is not Reason.STOPPED:
        return controls.Control("stop", require(after.hold_or_end).detail).passed_on()
    return None


def report_up(workflow: Workflow) -> Workflow:
    """Send the parent a new summary. That waits until no step is due, so that it sees no passing state."""
    if (
        not workflow.is_child
        or workflow.engine.step
        or (summary := _summary(workflow)) == workflow.family.told
    ):
        return workflow

    def update(parent: Workflow) -> Workflow:
        parent = with_summary(parent, summary)
        if parent.ended and summary.relation in ("part", "backport") and not summary.ended:
            # It had failed before its parent ended, and a person has retried it. Nobody could clear its merge.
            return send_to_child(parent, summary, _end)
        if summary.reason is None or summary.relation == "case":
            return parent
        title = f"{summary.title}: {summary.reason.replace('_', ' ')}"
        return parent.with_note(Note(kind="child", title=title, text=summary.id))

    return workflow.with_family(told=summary).send(require(workflow.parent).id, update)


def _summary(workflow: Workflow) -> Child:
    link, stop = require(workflow.parent), stop_to_announce(workflow)
    assert link.relation not in ("batch", "fork")
    summary = Child(
        id=workflow.id,
        relation=link.relation,
        key=link.key,
        title=workflow.request.title,
        pull=workflow.pull.number if workflow.pull else None,
        is_merged=workflow.is_merged,
        asks_to_merge=workflow.family.merge_clearance == "asked",
    )
    if stop is None:
        return summary
    if workflow.is_part and workflow.controls.dismissed:
        return replace(summary, state="completed", reason=Reason.DONE)
    summary = replace(summary, state=STATE_BY_END.get(stop.reason.kind, "waiting"), reason=stop.reason)
    if workflow.conversations:
        return summary
    answers = tuple(name for name in controls.allowed(workflow) if name in controls.ANSWERS)
    question = Question(
        notice_key=require(notice_key(workflow)), controls=answers, consent=consent_target(workflow)
    )
    return replace(summary, question=question)
