"""The results of `mergewright check` and `mergewright review`, as `--json` prints them."""

from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel

from controller.check.changes import CheckedChange
from controller.presentation.schemas import GateView
from policy.model.evidence import GateResult, GateState
from policy.model.results import ChangeKind, Finding
from policy.model.workflow import Workflow, require

Objection = Literal["failed", "needs_approval", "flagged"]
Verdict = Objection | Literal["clean"]
OBJECTIONS: tuple[Objection, ...] = ("failed", "needs_approval", "flagged")
"""The gravest comes first."""


class CheckResult(BaseModel):
    """The judgement of a branch."""

    event: Literal["result"] = "result"
    status: Verdict
    base: str
    head: str
    kind: ChangeKind
    gates: list[GateView]


class RemarkView(Finding):
    """A finding of the reviewer that is worth saying, with what its command printed."""

    output: str


class ReviewedResult(CheckResult):
    """The judgement of a branch by the gates and the reviewer."""

    findings: list[RemarkView]
    left_out: int
    cost_usd: float


class CommitResult(BaseModel):
    """The judgement of one commit of the history. `gates` holds only those that objected."""

    event: Literal["commit"] = "commit"
    status: Verdict
    commit: str
    title: str
    kind: ChangeKind
    edits_tests: bool
    """Whether it changes or deletes a test file that its parent has."""
    gates: list[GateView]


class GateCount(BaseModel):
    """On how many commits a gate objected, and how."""

    name: str
    failed: int = 0
    needs_approval: int = 0
    flagged: int = 0


class HistoryResult(BaseModel):
    """The totals of a history."""

    event: Literal["result"] = "result"
    commits: int
    clean: int
    edit_tests: int
    gates: list[GateCount]


def verdict_of(gates: Sequence[GateResult]) -> Verdict:
    states = {GateState.FLAGGED if gate.passed and gate.flags else gate.state for gate in gates}
    return next((each for each in OBJECTIONS if each in states), "clean")


def check_result(change: CheckedChange, gates: Sequence[GateResult]) -> CheckResult:
    return CheckResult(
        status=verdict_of(gates),
        base=change.merge_base,
        head=change.head,
        kind=change.kind,
        gates=[GateView.model_validate(gate) for gate in gates],
    )


def review_result(change: CheckedChange, workflow: Workflow, cost_usd: float) -> ReviewedResult:
    """A failed gate that is no blocker, and a change on which no command ran, are for a person to look at."""
    outcome = require(workflow.pull_review.outcome)
    checked = check_result(change, require(require(workflow.revision).gates))
    if outcome.blockers:
        checked.status = "failed"
    elif checked.status == "failed" or not workflow.policy.commands:
        checked.status = "flagged"
    findings = [
        RemarkView(**dict(each.finding), output=each.evidence) for each in outcome.remarks if not each.gate
    ]
    return ReviewedResult(**dict(checked), findings=findings, left_out=outcome.left_out, cost_usd=cost_usd)
