"""For each control, a state that takes it, and its argument."""

from dataclasses import replace

from policy.model.holds import Reason
from policy.model.steps import Phase
from policy.model.workflow import Update, Workflow

ADVICE = "Keep the old name as well."


def _from_stranger(workflow: Workflow) -> Workflow:
    return replace(workflow, request=replace(workflow.request, from_stranger=True))


def _planning(workflow: Workflow) -> Workflow:
    return workflow.with_engine(phase=Phase.PLANNING)


CASES: dict[str, tuple[tuple[Reason] | tuple[Reason, Update], dict[str, object]]] = {
    "start": ((Reason.PLAN_APPROVAL,), {}),
    "pause": ((Reason.IN_REVIEW,), {}),
    "resume": ((Reason.MODEL_KEY,), {}),
    "stop": ((Reason.IN_REVIEW,), {}),
    "retry": ((Reason.AGENT_FAILED,), {}),
    "approve": ((Reason.APPROVAL,), {}),
    "trust": ((Reason.APPROVAL, _from_stranger), {}),
    "merge": ((Reason.IN_REVIEW,), {}),
    "done": ((Reason.IN_REVIEW,), {}),
    "override": ((Reason.ACCEPTANCE_REJECTED,), {"reason": ADVICE}),
    "revert": ((Reason.ACCEPTANCE_REJECTED,), {}),
    "budget": ((Reason.IN_REVIEW,), {"usd": 25}),
    "extend": ((Reason.PLANNING_TIMEOUT, _planning), {}),
    "feedback": ((Reason.IN_REVIEW,), {"feedback": ADVICE}),
}
