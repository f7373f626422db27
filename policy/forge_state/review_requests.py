"""Gets our pull requests reviewed: one request, one reminder, and a bound on how many wait at once."""

from policy.days import DAY
from policy.model.holds import Reason, ReasonKind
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


def counts_as_unreviewed(workflow: Workflow) -> bool:
    """Whether it takes one of `max_unreviewed` places. Work that is on its way to a pull request takes one too."""
    if workflow.ended or workflow.is_merged or is_reviewed(workflow) or not opens_pull(workflow):
        return False
    if workflow.base is None:
        return workflow.engine.has_slot
    hold, rules = workflow.hold, workflow.observed.rules
    waits_for_person = workflow.is_paused or (hold is not None and hold.needs_person)
    if workflow.should_merge and not (rules and rules.required_reviews):
        return workflow.pull is not None and waits_for_person
    if workflow.engine.step is Step.OPEN_PULL:
        return True  # Its last hold is kept until the next, and others must see that it is taking a place.
    is_under_way = hold is None or hold.reason is Reason.QUEUED or hold.reason.kind is ReasonKind.TIMER
    return workflow.pull is not None or (workflow.should_push and is_under_way and not waits_for_person)
