"""What the command line, the API and the page are told of a workflow."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict

from controller.messages.words import advice
from controller.service import Service
from policy.development import gates_of
from policy.evidence import GateResult, GateState
from policy.holds import Kind, Reason
from policy.merging import ci_verdict
from policy.results import Finding
from policy.status import Status, status_of
from policy.workflow import Workflow
from state.ledger import Usage
from state.timeline import MILESTONE_UPDATED, Milestone, MilestoneStatus


class View(BaseModel):
    model_config = ConfigDict(frozen=True, from_attributes=True, defer_build=True)


class UsageView(View):
    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    tokens: int
    requests: int
    cost_usd: float
    estimates: int


class GateView(View):
    name: str
    passed: bool
    state: GateState
    summary: str
    findings: tuple[Finding, ...]
    output: str


class MilestoneView(View):
    id: int
    kind: str
    title: str
    status: MilestoneStatus
    created_at: float
    ended_at: float | None
    line: str | None
    actor: str | None
    error: str | None
    commit_sha: str | None
    stats: Mapping[str, int] | None
    content: Mapping[str, Any]
    usage: UsageView | None = None
    """Set for an agent's milestone, even where it used nothing."""

    @classmethod
    def of(cls, milestone: Milestone, usage: Mapping[int, Usage]) -> Self:
        used = UsageView.model_validate(usage.get(milestone.id, Usage())) if milestone.line else None
        return cls.model_validate(milestone).model_copy(update={"usage": used})


class EventView(View):
    event: Literal["status", "milestone_updated", "activity"]
    id: int
    at: float
    status: str | None = None
    milestone: MilestoneView | None = None
    milestone_id: int | None = None
    line: str | None = None
    kind: str | None = None
    text: str | None = None


class Result(View):
    event: Literal["result"] = "result"
    id: str
    status: Status
    reason: Reason | None
    """Why it stopped short; null when it completed."""
    what: str | None
    detail: str | None
    next: str | None
    branch: str
    head: str | None
    pull: str | None
    gates: list[GateView]
    usage: UsageView
    patch: str | None = None


async def events_after(service: Service, workflow: str, after: int) -> list[EventView]:
    events = await service.store.events(workflow, after)
    ids = {event.milestone_id for event in events if event.milestone_id and event.kind == MILESTONE_UPDATED}
    milestones, usage = {}, await service.store.ledger.by_milestone(workflow) if ids else {}
    for milestone in await service.store.milestones(workflow, ids) if ids else ():
        milestones[milestone.id] = MilestoneView.of(milestone, usage)
    views = []
    for event in events:
        if event.kind == "status":
            views.append(EventView(event="status", id=event.id, at=event.at, status=event.text))
        elif event.kind == MILESTONE_UPDATED:
            view = milestones[event.milestone_id or 0]
            views.append(
                EventView(
                    event="milestone_updated", id=event.id, at=event.at, status=event.text, milestone=view
                )
            )
        else:
            about = {
                "milestone_id": event.milestone_id,
                "line": event.line,
                "kind": event.kind,
                "text": event.text,
            }
            views.append(
                EventView.model_validate({"event": "activity", "id": event.id, "at": event.at, **about})
            )
    return views


def all_gates(workflow: Workflow, now: float) -> list[GateView]:
    gates = list(gates_of(workflow))
    if verdict := ci_verdict(workflow, now):
        state = {"passed": GateState.PASSED, "not_run": GateState.NOTED}.get(verdict.state, GateState.FAILED)
        names = f": {', '.join(verdict.names)}" if verdict.names else ""
        gates.append(
            GateResult(
                name="ci", state=state, summary=f"{verdict.state.replace('_', ' ').capitalize()}{names}."
            )
        )
    return [GateView.model_validate(gate) for gate in gates]


def detail_of(workflow: Workflow) -> str | None:
    """Plain text: what a person must read before they act."""
    hold, plan = workflow.hold, workflow.planning.plan
    if hold is None:
        return None
    parts = [hold.detail, hold.evidence]
    if hold.reason is Reason.QUESTIONS and plan:
        parts += plan.questions
    if hold.reason is Reason.CONFIRM_TEXT:
        parts += [workflow.definition.title, workflow.definition.text]
    return "\n\n".join(filter(None, parts)) or None


async def result_of(service: Service, workflow: Workflow) -> Result:
    told, reason, delivery = advice(workflow, in_comments=False), workflow.reason, workflow.delivery
    return Result(
        id=workflow.id,
        status=status_of(workflow),
        reason=None if reason and reason.kind is Kind.COMPLETED else reason,
        what=told.what if told else None,
        detail=detail_of(workflow),
        next=told.next if told else None,
        branch=workflow.definition.branch,
        head=delivery.pushed,
        pull=delivery.pull.url if delivery.pull else None,
        gates=all_gates(workflow, service.clock()),
        usage=UsageView.model_validate(await service.store.ledger.total(workflow.id)),
    )
