"""What the command line, the API and the page are told of a workflow."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict

from controller.messages.words import advice, detail
from controller.service import Service
from policy import controls
from policy.budgets import workflow_budget
from policy.config import Mode
from policy.definition import LOCAL, AgentChoice, BranchStrategy
from policy.development import gates_of
from policy.evidence import GateState
from policy.holds import Kind, Reason
from policy.merging import ci_verdict
from policy.results import Finding, Line
from policy.status import Status, needs_person, status_of
from policy.steps import Phase
from policy.workflow import Workflow
from state.ledger import Usage
from state.timeline import MILESTONE_UPDATED, Milestone, MilestoneStatus

EVENTS_AT_ONCE = 50
NO_USAGE = Usage()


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


class StatsView(View):
    files: int = 0
    added: int = 0
    removed: int = 0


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
        used = usage.get(milestone.id, NO_USAGE) if milestone.line else None
        given = {name: getattr(milestone, name) for name in cls.model_fields if name != "usage"}
        return cls.model_validate({**given, "usage": used})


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


class Standing(View):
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


class Result(Standing):
    event: Literal["result"] = "result"
    patch: str | None = None


class WorkflowView(Standing):
    title: str
    repository: str
    issue: int | None
    issue_url: str | None
    requirement: str
    actor: str
    phase: Phase
    mode: Mode | None
    branch_strategy: BranchStrategy
    agents: dict[Line, AgentChoice]
    base_branch: str | None
    base_commit: str | None
    tree: str | None
    stats: StatsView | None
    budget_usd: float | None
    batch: str | None
    forked_from: str | None
    created_at: float
    ended: bool
    needs_person: bool
    controls: list[str]


class News(View):
    """`result` is set once no event is left, and the workflow has ended or needs a person."""

    events: list[EventView]
    result: Result | None = None


async def news_of(service: Service, id: str, after: int) -> News:
    """With nothing to tell, it waits for a change, though for a second at most."""
    with service.store.watch(id) as watch:
        workflow = await service.store.workflows.at_rest(id)
        if events := await events_after(service, id, after):
            return News(events=events)
        if workflow and (workflow.ended or needs_person(workflow)):
            return News(events=[], result=Result(**await _standing(service, workflow)))
        await watch.next_change()
    return News(events=[])


async def events_after(service: Service, workflow: str, after: int) -> list[EventView]:
    events = await service.store.events(workflow, after, EVENTS_AT_ONCE)
    ids = {event.milestone_id for event in events if event.milestone_id and event.kind == MILESTONE_UPDATED}
    milestones, usage = {}, await service.store.ledger.by_milestone(workflow) if ids else {}
    for milestone in await service.store.milestones(workflow, ids) if ids else ():
        milestones[milestone.id] = MilestoneView.of(milestone, usage)
    views = []
    for event in events:
        if event.kind == "status":
            views.append(EventView(event="status", id=event.id, at=event.at, status=event.text))
        elif event.kind == MILESTONE_UPDATED:
            view = milestones.get(event.milestone_id or 0)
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
    gates = [GateView.model_validate(gate) for gate in gates_of(workflow)]
    if verdict := ci_verdict(workflow, now):
        states = {"passed": GateState.PASSED, "not_run": GateState.NOTED, "pending": GateState.NOTED}
        names = f": {', '.join(verdict.names)}" if verdict.names else ""
        ci = GateView(
            name="ci",
            passed=verdict.state in ("passed", "not_run"),
            state=states.get(verdict.state, GateState.FAILED),
            summary=f"{verdict.state.replace('_', ' ').capitalize()}{names}.",
            findings=(),
            output="",
        )
        gates.append(ci)
    return gates


def detail_of(workflow: Workflow) -> str | None:
    """Plain text: what a person must read before they act."""
    hold, plan = workflow.hold, workflow.planning.plan
    if hold is None:
        return None
    parts = [detail(hold), hold.evidence]
    if hold.reason is Reason.QUESTIONS and plan:
        parts += plan.questions
    if hold.reason is Reason.CONFIRM_TEXT:
        parts += [workflow.definition.title, workflow.definition.text]
    return "\n\n".join(filter(None, parts)) or None


def patch_file(service: Service, id: str) -> Path:
    return service.settings.data_dir / "patches" / f"{id}.patch"


def repository_name(place: str) -> str:
    """As a request names it."""
    return place.removeprefix(f"{LOCAL}:")


async def view_of(service: Service, workflow: Workflow) -> WorkflowView:
    definition, base, revision = workflow.definition, workflow.base, workflow.revision
    return WorkflowView(
        **await _standing(service, workflow),
        title=definition.title,
        repository=repository_name(f"{definition.forge}:{definition.repository}"),
        issue=definition.issue,
        issue_url=definition.issue_url,
        requirement=definition.text,
        actor=definition.actor,
        phase=workflow.phase,
        mode=workflow.mode or definition.mode,
        branch_strategy=definition.strategy,
        agents=definition.agents,
        base_branch=base.branch if base else None,
        base_commit=base.commit if base else None,
        tree=revision.tree if revision else None,
        stats=StatsView.model_validate(revision.scope.stats) if revision else None,
        budget_usd=workflow_budget(workflow).usd if base else workflow.budget_usd,
        batch=definition.batch,
        forked_from=definition.forked_from,
        created_at=workflow.created_at,
        ended=workflow.ended,
        needs_person=needs_person(workflow),
        controls=controls.allowed(workflow),
    )


async def _standing(service: Service, workflow: Workflow) -> dict[str, Any]:
    told, reason, delivery = advice(workflow, in_comments=False), workflow.reason, workflow.delivery
    return {
        "id": workflow.id,
        "status": status_of(workflow),
        "reason": reason_shown(reason),
        "what": told.what if told else None,
        "detail": detail_of(workflow),
        "next": told.next if told else None,
        "branch": workflow.definition.branch,
        "head": delivery.pushed,
        "pull": delivery.pull.url if delivery.pull else None,
        "gates": all_gates(workflow, service.clock()),
        "usage": UsageView.model_validate(await service.store.ledger.total(workflow.id)),
    }


def reason_shown(reason: Reason | None) -> Reason | None:
    return None if reason and reason.kind is Kind.COMPLETED else reason


def objections(content: Mapping[str, Any]) -> list[str]:
    """What a milestone that ran to its end has against the change."""
    judgement = content.get("judgement") or {"findings": [], "criteria": []}
    return [
        *(
            f"{gate['name']}: {gate['summary']}"
            for gate in content.get("gates", ())
            if gate["state"] == "failed"
        ),
        *(finding["message"] for finding in judgement["findings"] if finding["severity"] == "blocker"),
        *(
            f"Criterion {each['id']}: {each['evidence']}"
            for each in judgement["criteria"]
            if each["verdict"] == "unmet"
        ),
    ]
