"""The `accept` stage: verify the merged code against the brief, and only then close the issue."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from policy.model.engine_state import Counters
from policy.model.evidence import GateResult, GateState
from policy.model.holds import End, Hold, Reason
from policy.model.request import FOLLOW_UP, Feedback
from policy.model.results import CriterionVerdict, ReviewResult, cited_path
from policy.model.stage_state import Acceptance
from policy.model.steps import Step
from policy.model.workflow import Decision, Stage, Workflow

TAKEN_OFF_THE_BASE = GateResult(
    name="merged", state=GateState.FAILED, summary="A force-push has taken the change off the base."
)


def decide(workflow: Workflow, now: float) -> Decision | None:
    acceptance = workflow.acceptance
    if workflow.publication.owns_branch and not workflow.merging.branch_deleted:
        return Step.DELETE_BRANCH
    if acceptance.revert_requested:
        return Step.REVERT
    if acceptance.override:
        return _close(workflow, Reason.OVERRIDDEN)
    # The parent of a part verifies the whole.
    if not workflow.policy.acceptance or workflow.is_part:
        return _close(workflow, Reason.MERGED)
    if acceptance.verdict is None:
        return Step.ACCEPT
    if workflow.feedback.pending:
        return _start_follow_up(workflow)
    if acceptance.verdict == "confirmed":
        return _close(workflow, Reason.CONFIRMED)
    is_rejected = acceptance.verdict == "rejected"
    return Hold(Reason.ACCEPTANCE_REJECTED if is_rejected else Reason.ACCEPTANCE_INDETERMINATE)


def on_retry(workflow: Workflow, reason: Reason) -> Workflow:
    return replace(workflow, acceptance=Acceptance())


STAGE = Stage(decide, on_retry, after_merge=True)


def _close(workflow: Workflow, reason: Reason) -> Decision:
    is_open = workflow.subject.issue and not workflow.acceptance.issue_closed
    return Step.CLOSE_ISSUE if is_open else End(reason)


def _start_follow_up(workflow: Workflow) -> Workflow:
    """Run the pipeline again with the same brief, from the base as it is now, on a new branch."""
    acceptance, criteria = workflow.acceptance, workflow.criteria
    verdicts = acceptance.review.criteria if acceptance.review else ()
    lines = [
        f"- {criteria[each.id]}: {each.verdict}. {each.evidence}"
        for each in verdicts
        if each.verdict != "met"
    ]
    lines += [
        f"- {gate.name}: {gate.summary}\n{gate.output}" for gate in acceptance.commands if not gate.passed
    ]
    if lines:
        text = "\n".join(["The merged change left this open:", *lines])
        unmet = Feedback(by="verification", text=text, is_from_agent=True)
        workflow = workflow.with_more_feedback(unmet)
    # The old branch may still exist, and after a squash its commits look unmerged.
    branch = f"{workflow.subject.branch.partition(FOLLOW_UP)[0]}{FOLLOW_UP}{workflow.engine.revisions_made}"
    subject = replace(workflow.subject, locked_base=None, branch=branch, strategy="worktree")
    workflow = replace(workflow.reset_stages(keep="plan"), subject=subject, counters=Counters())
    return workflow.with_observed(approvals={}, changes_requested_by=frozenset())


def with_verdict(
    workflow: Workflow,
    commands: Sequence[GateResult],
    review: ReviewResult | None,
    line_counts: Mapping[str, int],
) -> Workflow:
    """`line_counts` has the length of each cited file that exists. No agent can overrule a failed command."""
    if review:
        checked = tuple(_check_citation(verdict, line_counts) for verdict in review.criteria)
        review = review.model_copy(update={"criteria": checked})
    given = {each.id: each.verdict for each in review.criteria} if review else {}
    verdicts = {given.get(number, "unknown") for number in workflow.criteria}
    workflow = workflow.with_acceptance(commands=tuple(commands), review=review)
    if "unmet" in verdicts or not all(gate.passed for gate in commands):
        return workflow.with_acceptance(verdict="rejected")
    is_confirmed = verdicts == {"met"} and not (review and review.blockers)
    return workflow.with_acceptance(verdict="confirmed" if is_confirmed else "indeterminate")


def _check_citation(verdict: CriterionVerdict, line_counts: Mapping[str, int]) -> CriterionVerdict:
    if verdict.verdict != "met" or not verdict.path:
        return verdict
    lines = line_counts.get(cited_path(verdict))
    if lines is not None and (verdict.line is None or 1 <= verdict.line <= lines):
        return verdict
    evidence = f"The place that the verifier cites does not exist. It said: {verdict.evidence}"
    return verdict.model_copy(update={"verdict": "unknown", "evidence": evidence})
