"""Gets our pull requests reviewed: one request, and one reminder."""

from policy.days import DAY
from policy.model.holds import Reason
from policy.model.steps import Step
from policy.model.workflow import Workflow, require

AWAITS_REVIEW = (Reason.IN_REVIEW, Reason.FLAGGED, Reason.UNVERIFIED)
REMINDER_DAYS = 3


def is_reviewed(workflow: Workflow) -> bool:
    """Whether a trusted person has reviewed the pull request, or given feedback on it."""
    return workflow.pull is not None and workflow.observed.reviewed_pull == workflow.pull.number


def mark_reviewed(workflow: Workflow) -> Workflow:
    return workflow.with_observed(reviewed_pull=require(workflow.pull).number)


def steps_due(workflow: Workflow) -> dict[Step, float]:
    """The request or the reminder, with its time."""
    pull, request = workflow.pull, workflow.reported.review_request
    is_unread = workflow.reason in AWAITS_REVIEW and not is_reviewed(workflow)
    if pull is None or workflow.is_paused or not (is_unread or workflow.reason is Reason.REVIEW_REQUIRED):
        return {}
    if not opens_pull(workflow):
        return {}
    if request is None or request.pull != pull.number:
        return {Step.REQUEST_REVIEW: 0}
    return {} if request.is_reminded else {Step.REMIND: request.at + REMINDER_DAYS * DAY}


def opens_pull(workflow: Workflow) -> bool:
    """Whether the workflow's pull request is, or would be, one of ours."""
    return not (workflow.subject.is_local or workflow.is_on_given_pull)
