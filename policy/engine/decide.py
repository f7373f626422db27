"""Chooses a workflow's next step. There is no cursor: each time, the stages are asked from the top."""

from dataclasses import replace

from policy.config.keys import Policy
from policy.engine.pipelines import stages_of
from policy.engine.retries import OUTAGE_ALERT_SECONDS, without_outage
from policy.forge_state import reporting
from policy.forge_state.refresh import PEOPLE, refresh, with_events
from policy.model.engine_state import Task
from policy.model.events import Topic
from policy.model.holds import OUTAGES, End, Hold, Reason, ReasonKind
from policy.model.steps import Phase, Step
from policy.model.workflow import Decision, Note, Update, Workflow
from policy.stages.merge import must_leave_queue

KEEP_MERGE_LOCK = (Reason.QUEUED, Reason.CI_RUNNING)
MERGE_RETRY_SECONDS = 120
"""How long a workflow keeps the merge lock while it retries a refused merge."""


def next_step(workflow: Workflow, now: float) -> Decision | None:
    """Choose a workflow's next step, or None if it must wait for an event."""
    # While an agent spends, another topic that cannot be read must not keep `/ai stop` from being seen.
    if workflow.task and workflow.engine.outage and (step := refresh(workflow, Topic.COMMENTS)):
        return step
    if step := refresh(workflow, Topic.COMMENTS if workflow.ended else PEOPLE):
        return step
    if must_leave_queue(workflow):
        return Step.DEQUEUE
    if workflow.ended:
        return Step.REPORT_CHECK if reporting.is_check_pending(workflow) else None
    if workflow.hold and workflow.hold.is_sticky:
        return _recover(workflow, workflow.hold, now)
    if workflow.task or workflow.is_paused:
        return None
    if workflow.base and workflow.engine.active_seconds >= workflow.policy.active_seconds:
        return End(Reason.OUT_OF_TIME)
    for stage in stages_of(workflow):
        if stage.after_merge == workflow.is_merged and (decision := stage.decide(workflow, now)):
            recovered = _recover(workflow, decision, now) if isinstance(decision, Hold | End) else None
            return recovered or decision
    return End(Reason.DONE)


def _recover(workflow: Workflow, stop: Hold | End, now: float) -> Workflow | None:
    return next(filter(None, (stage.recover(workflow, stop, now) for stage in stages_of(workflow))), None)


def advance(workflow: Workflow, now: float) -> Workflow:
    """Decide until the workflow has a step to perform, has a task to start, or must wait."""
    workflow = _expire_timers(workflow.with_engine(step=None), now)
    if workflow.engine.retry_at is not None:
        has_slot = workflow.engine.has_slot and workflow.task is not None
        workflow = _go_idle(workflow, now).with_engine(has_slot=has_slot)
    else:
        workflow = _apply_decisions(workflow, now)
        if workflow.engine.step:
            return workflow
        if _is_outage_obsolete(workflow):
            workflow = without_outage(workflow)
    # Reports come last, so that no agent waits for a comment to be written.
    workflow = reporting.without_obsolete_failures(workflow)
    step = next((step for step, at in _reports_due(workflow).items() if at <= now), None)
    if step is None and workflow.ended and workflow.engine.has_workspace and workflow.engine.retry_at is None:
        step = Step.REMOVE_WORKSPACES
    return workflow.with_engine(step=step) if step else workflow.with_observed(read_since_wake=0)


def after_claim(workflow: Workflow) -> Workflow:
    """Prepare a workflow for a new worker. If a step is stored, the last one died in it, with an unknown outcome."""
    workflow = workflow.with_observed(read_since_wake=0)
    if step := workflow.engine.step:
        return reporting.mark_unconfirmed(workflow, step).mark_stale(Topic.WATCHED)
    return workflow


def after_step(stored: Workflow, claimed: Workflow, update: Update) -> Workflow:
    """Apply a step's result to the newest row, unless a person cancelled the round while the step ran."""
    stored = reporting.mark_unconfirmed(stored, claimed.engine.step)
    return update(stored) if stored.controls.cancelled_rounds == claimed.controls.cancelled_rounds else stored


def wake_at(workflow: Workflow) -> float | None:
    """When to reconcile again if no event comes, for a workflow that `advance` has just returned."""
    engine = workflow.engine
    if engine.step:
        return 0
    hold = None if workflow.is_paused or engine.task or engine.retry_at is not None else engine.hold
    # A report of an outage is retried only after the step has failed again, or it could announce one that is over.
    postponed = workflow.reported.undelivered if workflow.reason in OUTAGES and engine.retry_at else {}
    reports = [at for step, at in _reports_due(workflow).items() if step not in postponed]
    times = [engine.retry_at, *reports, hold.until if hold else None]
    if hold and hold.reason.kind is ReasonKind.EXTERNAL and not hold.overdue:
        times.append(hold.since + seconds_until_overdue(workflow))
    return min((time for time in times if time is not None), default=None)


def seconds_until_overdue(workflow: Workflow) -> float:
    """How long the workflow waits for an external system before a person is told."""
    if workflow.reason in OUTAGES:
        return OUTAGE_ALERT_SECONDS
    return (workflow.policy if workflow.base else Policy()).machine_wait_seconds


def stop_note(before: Workflow | None, after: Workflow) -> Note | None:
    """The timeline's entry for a new end, or for a new hold that needs a person."""
    stop = reporting.stop_to_announce(after)
    if stop is None or (before and stop.reason is before.reason):
        return None
    text = "\n\n".join(filter(None, (stop.detail, stop.evidence)))
    return Note(kind="stop", title=stop.reason.value, text=text)


def _apply_decisions(workflow: Workflow, now: float) -> Workflow:
    while True:
        match next_step(workflow, now):
            case Workflow() as changed:
                workflow = changed
            case End() as end:
                workflow = workflow.stopped_by(end)
            case Hold() as hold:
                return _go_idle(_put_on_hold(workflow, hold, now), now)
            case Step() as step if step.spec.task_title:
                workflow = _start_task(workflow, step, now)
                if not workflow.ended:
                    return _go_idle(workflow, now)
            case Step.FETCH_BASE if not workflow.engine.has_slot:
                return _go_idle(_put_on_hold(workflow, Hold(Reason.QUEUED), now), now)
            case Step() as step:
                return workflow.with_engine(step=step, phase=step.spec.phase or workflow.engine.phase)
            case None:
                return _go_idle(workflow, now)


def _is_outage_obsolete(workflow: Workflow) -> bool:
    """Whether the step that kept failing is no longer wanted. A wait for the scheduler only postpones it."""
    outage = workflow.engine.outage
    if outage is None or outage.step is None:
        return False
    if workflow.task:
        return workflow.task.step is not outage.step
    return workflow.reason is None or workflow.reason.kind is not ReasonKind.SCHEDULER


def _reports_due(workflow: Workflow) -> dict[Step, float]:
    """The reports to write. While a step awaits its retry, only an end or an outage is sure to be current."""
    is_current = workflow.engine.retry_at is None or workflow.ended or workflow.reason in OUTAGES
    return reporting.reports_due(workflow) if is_current else {}


def _expire_timers(workflow: Workflow, now: float) -> Workflow:
    if workflow.engine.retry_at is not None and now >= workflow.engine.retry_at:
        workflow = workflow.with_engine(retry_at=None)
    hold = workflow.hold
    if hold is None or hold.until is None or now < hold.until:
        return workflow
    if hold.is_sticky:
        return workflow.without_hold_or_end()
    topics = Topic.ISSUE if hold.reason is Reason.BLOCKED_BY_ISSUE else Topic.CI | Topic.BASE
    if hold.reason in (Reason.MERGE_PENDING, Reason.IN_MERGE_QUEUE):
        topics |= Topic.PULL
    return with_events(workflow.with_engine(hold=replace(hold, until=None)), topics)


def _put_on_hold(workflow: Workflow, hold: Hold, now: float) -> Workflow:
    """A hold that is decided again keeps its starting time, by which it becomes overdue."""
    since = hold.since or (workflow.hold.since if workflow.hold and workflow.reason is hold.reason else now)
    deadline = since + seconds_until_overdue(workflow.with_engine(hold=hold))
    overdue = hold.reason.kind is ReasonKind.EXTERNAL and now >= deadline
    phase = Phase.WAIT if hold.reason is Reason.IN_REVIEW else workflow.engine.phase
    return workflow.with_engine(hold=replace(hold, since=since, overdue=overdue), phase=phase)


def _start_task(workflow: Workflow, step: Step, now: float) -> Workflow:
    """The attempt is counted before it runs, so that it counts even if the worker dies."""
    engine, counters = workflow.engine, workflow.counters
    if counters.attempts >= workflow.policy.agent_attempts:
        return workflow.stopped_by(End(Reason.AGENT_FAILED, counters.last_error))
    if not engine.has_slot:
        return _put_on_hold(workflow, Hold(Reason.QUEUED), now)
    task = Task(number=engine.tasks_made + 1, step=step)
    return workflow.with_counters(attempts=counters.attempts + 1).with_engine(
        hold=None,
        phase=step.spec.phase or engine.phase,
        task=task,
        tasks_made=task.number,
        has_workspace=True,
    )


def _go_idle(workflow: Workflow, now: float) -> Workflow:
    """Give back the slot, unless a task runs, and the merge lock, unless the wait is a short one."""
    if workflow.family.merge_clearance == "given":
        workflow = workflow.with_family(merge_clearance=None)
    engine, hold = workflow.engine, workflow.hold
    if hold and not hold.since:
        hold = replace(hold, since=now)
    task = None if workflow.ended else engine.task
    is_moving = not workflow.is_paused and workflow.hold_or_end is None
    is_retrying = hold and hold.reason is Reason.MERGE_PENDING and now < hold.since + MERGE_RETRY_SECONDS
    waits_briefly = not workflow.is_paused and (workflow.reason in KEEP_MERGE_LOCK or bool(is_retrying))
    return workflow.with_engine(
        hold=hold,
        task=task,
        has_slot=engine.has_slot and (is_moving or task is not None),
        has_merge_lock=engine.has_merge_lock and workflow.should_merge and (is_moving or waits_briefly),
    )
