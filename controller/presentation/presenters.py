"""The functions that build the shared views from stored workflows."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from controller.messages.advice import Advice, advice, behind_item, detail
from controller.presentation.schemas import (
    ChildView,
    EventView,
    GateView,
    MilestoneView,
    News,
    Result,
    StatsView,
    UsageView,
    WorkflowView,
)
from controller.process.runtime import Runtime
from policy.config.gate_names import GateName
from policy.engine.budgets import workflow_budget
from policy.forge_state.consent import plan_id
from policy.gates.outcome import flag_text, flags_of, gates_of
from policy.model.evidence import GateState
from policy.model.holds import NO_CHANGE, Reason, ReasonKind
from policy.model.request import LOCAL
from policy.model.status import Status, needs_person, reporting_error, status_of
from policy.model.workflow import Workflow
from policy.people import controls
from policy.stages.await_ci import ci_verdict
from state.workflow.ledger import UsageTotal
from state.workflow.listing import WorkflowFilter
from state.workflow.timeline import MILESTONE_UPDATED, TimelineEvent

EVENTS_PER_POLL = 500


async def poll_events(runtime: Runtime, id: str, after: int) -> News:
    """Return the events after an id. If there are none, wait up to a second for a change."""
    with runtime.store.watch(id) as watch:
        workflow = await runtime.store.workflows.at_rest(id)
        if events := await events_after(runtime, id, after, EVENTS_PER_POLL):
            return News(events=events)
        if workflow and _has_result(workflow):
            return News(events=[], result=Result.model_validate(await workflow_view(runtime, workflow)))
        await watch.next_change()
    return News(events=[])


def _has_result(workflow: Workflow) -> bool:
    is_at_work = not workflow.is_paused and any(child.state == "working" for child in workflow.children)
    return not is_at_work and (workflow.ended or needs_person(workflow))


async def events_after(runtime: Runtime, workflow: str, after: int, limit: int) -> list[EventView]:
    events = await runtime.store.events(workflow, after, limit)
    ids = {event.milestone_id for event in events if event.milestone_id and event.kind == MILESTONE_UPDATED}
    milestones = {each.id: each for each in await milestone_views(runtime, workflow, ids)} if ids else {}

    def view(event: TimelineEvent) -> EventView:
        fields: dict[str, Any] = {"event": event.kind, "status": event.text}
        if event.kind == MILESTONE_UPDATED:
            fields["milestone"] = milestones.get(event.milestone_id or 0)
        elif event.kind != "status":
            activity = {name: getattr(event, name) for name in ("milestone_id", "line", "kind", "text")}
            fields = {"event": "activity", **activity}
        return EventView(id=event.id, at=event.at, **fields)

    return [view(event) for event in events]


def _gate_views(workflow: Workflow, now: float) -> list[GateView]:
    gates = [GateView.model_validate(gate) for gate in gates_of(workflow)]
    if verdict := ci_verdict(workflow, now):
        states = {"passed": GateState.PASSED, "not_run": GateState.NOTED, "pending": GateState.NOTED}
        names = f": {', '.join(verdict.names)}" if verdict.names else ""
        ci = GateView(
            name=GateName.CI,
            passed=verdict.state in ("passed", "not_run"),
            state=states.get(verdict.state, GateState.FAILED),
            summary=f"{verdict.state.replace('_', ' ').capitalize()}{names}.",
            findings=(),
            output="",
        )
        gates.append(ci)
    return gates


def _detail(workflow: Workflow) -> str | None:
    """Return the plain text that a person must read before they act."""
    stop, plan = workflow.hold_or_end, workflow.planning.plan
    if stop is None:
        return None
    parts = [detail(stop), stop.evidence]
    if stop.reason is Reason.QUESTIONS and plan:
        parts += plan.questions
    if stop.reason in (Reason.FLAGGED, Reason.IN_REVIEW):
        parts += (f"Flag: {flag_text(each)}" for each in flags_of(workflow))
    if stop.reason is Reason.PLAN_APPROVAL and plan and plan.outcome == "split":
        parts += (f"Part {number}: {part.title}. {part.summary}" for number, part in enumerate(plan.parts, 1))
    if stop.reason in NO_CHANGE and plan:
        missing = ", ".join(each.place for each in workflow.planning.citations if each.quote is None)
        parts += [plan.summary, missing and f"Read this with care. It cites what does not exist: {missing}"]
    if stop.reason is Reason.DUPLICATE:
        parts += (f"{each.id}: {each.title}" for each in workflow.duplicates.new)
    if stop.reason is Reason.CONFIRM_TEXT:
        parts += [workflow.request.title, workflow.request.text]
    if error := reporting_error(workflow):
        parts.append(f"The forge has not taken the notice or the label, and is asked again: {error}")
    return "\n\n".join(filter(None, parts)) or None


def patch_file(runtime: Runtime, id: str) -> Path:
    return runtime.settings.data_dir / "patches" / f"{id}.patch"


def repository_name(repo_key: str) -> str:
    """Return the name by which a request refers to the repository."""
    return repo_key.removeprefix(f"{LOCAL}:")


async def _advice(runtime: Runtime, workflow: Workflow) -> Advice | None:
    if workflow.batch and workflow.reason is Reason.QUEUED and not workflow.is_paused:
        page = await runtime.store.listing.page(WorkflowFilter(families=[workflow.id]), 1)
        if earlier := page.holding_up.get(workflow.id):
            return behind_item(earlier.position + 1, Status(earlier.status))
    return advice(workflow, in_comments=False)


async def workflow_view(runtime: Runtime, workflow: Workflow) -> WorkflowView:
    request, subject, base, revision = workflow.request, workflow.subject, workflow.base, workflow.revision
    asker = await runtime.store.workflows.asker(workflow)
    message, plan = await _advice(runtime, asker), workflow.planning.plan
    return WorkflowView(
        id=workflow.id,
        status=status_of(workflow),
        reason=reason_shown(workflow.reason),
        what=message.what if message else None,
        detail=_detail(asker),
        next=message.next if message else None,
        outcome=plan.outcome if plan else None,
        answer=plan.summary if plan and workflow.reason in NO_CHANGE else None,
        branch=subject.branch,
        head=workflow.publication.pushed,
        pull=workflow.pull.url if workflow.pull else None,
        gates=_gate_views(workflow, runtime.clock()),
        usage=UsageView.model_validate(await runtime.store.ledger.total(workflow.id)),
        title=request.title,
        repository=repository_name(f"{subject.forge}:{subject.repository}"),
        issue=subject.issue,
        issue_url=subject.issue_url,
        pipeline=request.pipeline,
        given_pull=subject.pull,
        requirement=request.text,
        actor=request.actor,
        phase=workflow.engine.phase,
        mode=workflow.controls.mode or request.mode,
        branch_strategy=subject.strategy,
        agents=request.agents,
        base_branch=base.branch if base else None,
        base_commit=base.commit if base else None,
        tree=revision.tree if revision else None,
        plan=plan_id(workflow),
        stats=StatsView.model_validate(revision.patch.stats) if revision else None,
        budget_usd=workflow_budget(workflow).usd if base else workflow.controls.budget_usd,
        batch=workflow.batch,
        forked_from=workflow.forked_from,
        parent=workflow.parent.id if workflow.parent and workflow.is_child else None,
        children=[ChildView.model_validate(child) for child in workflow.children],
        created_at=workflow.created_at,
        ended=workflow.ended,
        needs_person=needs_person(workflow),
        controls=controls.allowed(workflow),
    )


def reason_shown(reason: Reason | None) -> Reason | None:
    return None if reason and reason.kind is ReasonKind.COMPLETED else reason


async def milestone_views(
    runtime: Runtime, id: str, only: Collection[int] | None = None
) -> list[MilestoneView]:
    milestones = await runtime.store.milestones(id, only)
    usage = await runtime.store.ledger.by_milestone(id, only)
    views = []
    for each in milestones:
        used = UsageView.model_validate(usage.get(each.id, UsageTotal())) if each.line else None
        views.append(MilestoneView.model_validate(each).model_copy(update={"usage": used}))
    return views
