"""What the forge should show of a workflow, and when that is out of date."""

from hashlib import sha256

from policy.controls import AWAITS_APPROVAL
from policy.forge import APPROVED_LABEL, Comment, ReviewThread
from policy.holds import Reason
from policy.status import needs_person, state_label, status_of
from policy.steps import Step
from policy.work_item import Topic
from policy.workflow import Workflow

SHOWING = (Step.REPLY, Step.REMOVE_APPROVAL, Step.SHOW_STATUS, Step.SHOW_NOTICE, Step.SHOW_LABEL, Step.TIDY)
STATUS_EVERY_SECONDS = 5
"""While the work moves, edits of the status comment are gathered, since each counts against a limit."""


def next_to_show(workflow: Workflow, now: float) -> Step | None:
    shown = workflow.shown
    if workflow.stale & Topic.LEFTOVERS.value:
        return Step.TIDY
    if not workflow.conversations or shown.muted:
        return None
    if workflow.owed:
        return Step.REPLY
    if workflow.answers_due and not workflow.is_published:
        return Step.ANSWER
    if has_stale_approval_label(workflow):
        return Step.REMOVE_APPROVAL
    if (due := status_due_at(workflow)) is not None and now >= due:
        return Step.SHOW_STATUS
    if (key := notice_key(workflow)) and not is_notice_posted(workflow, key):
        return Step.SHOW_NOTICE
    return Step.SHOW_LABEL if shown.label != state_label(workflow) else None


def status_due_at(workflow: Workflow) -> float | None:
    shown = workflow.shown
    if not workflow.conversations or shown.muted or shown.status_key == status_key(workflow):
        return None
    return 0 if workflow.ended or needs_person(workflow) else shown.status_at + STATUS_EVERY_SECONDS


def status_key(workflow: Workflow) -> str:
    hold, pull = workflow.hold, workflow.delivery.pull
    return _digest(
        status_of(workflow),
        workflow.phase,
        workflow.mode,
        workflow.reason,
        hold.detail if hold and hold.needs_person else "",
        workflow.revisions_made,
        workflow.planning.criteria is not None,
        pull.number if pull else None,
    )


def notice_key(workflow: Workflow) -> str | None:
    """Names the occasion for a new comment: a person is needed, or the work has ended."""
    hold, revision = workflow.hold, workflow.revision
    if hold is None or not (hold.needs_person or hold.is_end):
        return None
    if hold.reason is Reason.IN_REVIEW:
        return _digest(
            hold.reason,
            workflow.delivery.pull and workflow.delivery.pull.number,
            workflow.delivery.merge_asked_for,
        )
    return _digest(hold.reason, workflow.nudges, workflow.feedback_served, revision.number if revision else 0)


def is_notice_posted(workflow: Workflow, key: str | None) -> bool:
    notice = workflow.shown.notice
    return notice is not None and notice.key == key


def awaits_approval(workflow: Workflow) -> bool:
    """The request for the current revision is out, so an approval can be an answer to it."""
    return workflow.reason in AWAITS_APPROVAL and is_notice_posted(workflow, notice_key(workflow))


def has_stale_approval_label(workflow: Workflow) -> bool:
    pull, revision = workflow.delivery.pull, workflow.revision
    is_set = APPROVED_LABEL in workflow.seen.labels or (pull is not None and APPROVED_LABEL in pull.labels)
    holds = awaits_approval(workflow) or (revision is not None and revision.approval is not None)
    return is_set and not holds and not workflow.ended


def thread_key(thread: ReviewThread, last: Comment) -> str:
    return f"thread/{thread.id}/{last.id}"


def was_heard_out(workflow: Workflow, thread: ReviewThread) -> bool:
    """Its last word by a person is one that the revision answers."""
    last = next((comment for comment in reversed(thread.comments) if not comment.author.is_us), None)
    return last is not None and thread_key(thread, last) in workflow.seen.heard


def _digest(*parts: object) -> str:
    return sha256("|".join(map(str, parts)).encode()).hexdigest()[:12]
