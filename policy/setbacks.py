"""What follows from a step that did not work."""

from dataclasses import replace

from policy.holds import Hold, Reason
from policy.showing import SHOWING
from policy.steps import Step
from policy.work_item import Topic
from policy.workflow import Workflow, known

HICCUPS = 12
PATIENT_TRIES = 300
"""About a day of them, for what must outlast a long outage: an accepted label, and telling a person."""
LONGEST_BACK_OFF = 300


def back_off(tries: int) -> float:
    return min(2.0 ** min(tries, HICCUPS), LONGEST_BACK_OFF)


def after_hiccup(
    workflow: Workflow, step: Step | None, message: str, retry_after: float | None, now: float
) -> Workflow:
    """The same step again, later. A wait that the server names is obeyed."""
    hiccups = workflow.hiccups if workflow.hiccup_step is step else 0
    if hiccups >= (PATIENT_TRIES if step in SHOWING else HICCUPS):
        return after_fault(workflow, step, Hold(Reason.FORGE_ERROR, message))
    delay = max(retry_after or 0, back_off(hiccups))
    workflow = replace(workflow, hiccups=hiccups + 1, hiccup_step=step, retry_at=now + delay, fresh=0)
    return workflow.doubting(Topic.CI)


def gone_through(workflow: Workflow, step: Step) -> Workflow:
    """Reads that work between the tries of a write that never does must not renew its allowance."""
    return replace(workflow, hiccups=0, hiccup_step=None) if workflow.hiccup_step is step else workflow


def after_rate_limit(workflow: Workflow, step: Step | None, retry_after: float, now: float) -> Workflow:
    """Nothing is wrong, so no try is used up."""
    return replace(workflow, hiccup_step=step, retry_at=now + max(retry_after, 1), fresh=0)


def after_fault(workflow: Workflow, step: Step | None, hold: Hold) -> Workflow:
    """After the end, the step is given up, or the same fault would come round for ever."""
    if step is Step.TIDY:
        # Leftovers are no reason to stop the work.
        return replace(workflow.having_read(Topic.LEFTOVERS), hiccups=0)
    workflow = replace(workflow, hiccups=0, stale=workflow.stale & Topic.LEFTOVERS.value)
    if not workflow.ended:
        return workflow.held(hold)
    match step:
        case Step.READ_COMMENTS:
            return workflow
        case Step.CLEAN_UP:
            return replace(workflow, has_workspace=False)
        case Step.DEQUEUE:
            return replace(workflow, delivery=replace(workflow.delivery, enqueued=False))
        case Step.SHOW_CHECK:
            return replace(workflow, shown=replace(workflow.shown, check=None))
    return replace(workflow, owed=(), answers=(), shown=replace(workflow.shown, muted=True))


def after_task(workflow: Workflow, seconds: float) -> Workflow:
    """Whatever came of it."""
    planning = workflow.planning
    if known(workflow.task).step in (Step.PLAN, Step.REVIEW_PLAN):
        planning = replace(planning, seconds=planning.seconds + seconds)
    return replace(
        workflow, task=None, fresh=0, planning=planning, active_seconds=workflow.active_seconds + seconds
    )


def after_success(workflow: Workflow) -> Workflow:
    return replace(workflow, tries=replace(workflow.tries, attempts=0, last_error="", busy_since=None))


def after_failed_attempt(workflow: Workflow, error: str) -> Workflow:
    return replace(workflow, tries=replace(workflow.tries, last_error=error))


def not_its_fault(workflow: Workflow, hold: Hold | None) -> Workflow:
    """The attempt is given back."""
    workflow = replace(workflow, tries=replace(workflow.tries, attempts=max(workflow.tries.attempts - 1, 0)))
    return workflow.held(hold) if hold else workflow


def after_busy_model(workflow: Workflow, detail: str, retry_after: float | None, now: float) -> Workflow:
    since = now if workflow.tries.busy_since is None else workflow.tries.busy_since
    left = since + workflow.policy.model_backoff_seconds - now
    workflow = replace(workflow, tries=replace(workflow.tries, busy_since=since))
    if left <= 0 or (retry_after or 0) > left:
        return not_its_fault(workflow, Hold(Reason.MODEL_UNAVAILABLE, detail))
    delay = max(retry_after or 0, min(max(now - since, 2), LONGEST_BACK_OFF, left))
    return not_its_fault(workflow, Hold(Reason.MODEL_BUSY, detail, until=now + delay))
