"""The short path for small changes, which has no plan review, no tester, and often no verifier.

A plan can only propose it. What counts is the diff, so a change that grows is judged in full from then on.
"""

from policy.config.gate_names import GateName
from policy.gates.outcome import flags_of, gates_of
from policy.model.evidence import GateResult, GateState
from policy.model.results import ReviewResult
from policy.model.workflow import Workflow
from policy.path_patterns import matches

MAX_FILES = 5
MAX_LINES = 50
"""Added and removed lines together, tests included."""


def is_planned_small(workflow: Workflow) -> bool:
    plan, policy = workflow.planning.plan, workflow.policy
    if (
        not (policy.small_changes and plan and (plan.outcome, plan.size) == ("change", "small"))
        or len(plan.paths) > MAX_FILES
    ):
        return False
    return not any(matches(policy.approval_paths, path, any_case=True) for path in plan.paths)


def is_small(workflow: Workflow) -> bool:
    """Whether the plan says so, and the revision is small, unflagged and off sensitive paths."""
    revision = workflow.revision
    if revision is None or revision.gates is None or not is_planned_small(workflow):
        return False
    # A follow-up's diff says nothing of the change that it completes, which is verified with it.
    if workflow.subject.is_follow_up:
        return False
    stats = revision.patch.stats
    is_short = stats.files <= MAX_FILES and stats.added + stats.removed <= MAX_LINES
    return is_short and not flags_of(workflow) and all(map(_finds_nothing, revision.gates))


def _finds_nothing(gate: GateResult) -> bool:
    """A stranger's issue needs approval whatever the diff, and the gate then names no path."""
    return gate.passed or (gate.name == GateName.APPROVAL and not gate.findings)


def review_of_merged(workflow: Workflow, tree: str) -> ReviewResult | None:
    """The review that stands for acceptance, if a small change was merged as the very tree that passed it."""
    revision = workflow.revision
    if not (revision and revision.reviewer and is_small(workflow)):
        return None
    last = revision.last_round("reviewer")
    has_passed = any(
        gate.name == GateName.REVIEW and gate.state is GateState.PASSED for gate in gates_of(workflow)
    )
    if not (last and last.tree == tree and has_passed):
        return None
    verdicts = tuple(each for each in revision.reviewer.criteria if each.id in workflow.criteria)
    return ReviewResult(findings=(), criteria=verdicts)
