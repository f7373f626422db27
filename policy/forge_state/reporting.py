"""Which comments and labels on the forge are out of date, and when to write them."""

from hashlib import sha256

from policy.forge_state import review_requests
from policy.model.events import Topic
from policy.model.forge import APPROVED_LABEL, ReviewThread
from policy.model.holds import AWAITS_APPROVAL, End, Hold, Reason
from policy.model.pipeline_names import WITHOUT_STATUS
from policy.model.status import needs_person, state_label, status_of
from policy.model.steps import Step
from policy.model.workflow import Workflow

UNCONFIRMED = "unknown"
"""Stands for a value that we began to write. It equals no real value, so the write is repeated."""
STATUS_EVERY_SECONDS = 5
"""While the work moves, edits of the status comment are batched, since each counts against a rate limit."""
CI_NAMES_EVERY_SECONDS = 60
"""The same for an edit that only changes which checks are waited for."""
MAX_OUTSIDERS_NAMED = 6
"""A flood of comments by ever new accounts causes only so many edits."""
_ENDS_BY_CHOICE = (Reason.MERGED, Reason.PULL_CLOSED, Reason.STRANGER_REFUSED)


def reports_due(workflow: Workflow) -> dict[Step, float]:
    """The steps that bring the forge up to date, in order, each with the earliest time to perform it."""
    reported, has_leftovers = workflow.reported, workflow.observed.stale & Topic.LEFTOVERS.value
    due: dict[Step, float | None] = {Step.REMOVE_LEFTOVERS: 0} if has_leftovers else {}
    if workflow.request.pipeline in WITHOUT_STATUS:
        due |= {} if reported.muted else _due_beside_result(workflow)
    elif workflow.conversations and not reported.muted:
        due |= {
            Step.REPLY_TO_COMMAND: 0 if reported.pending_replies else None,
            Step.ANSWER_FEEDBACK: 0 if workflow.answers_due and not workflow.is_published else None,
            Step.REMOVE_APPROVAL_LABEL: 0 if _has_stale_approval_label(workflow) else None,
            Step.REPORT_STATUS: None if workflow.is_child else _status_due_at(workflow),
            Step.REPORT_NOTICE: 0 if _is_notice_due(workflow) else None,
            Step.REPORT_LABEL: 0 if reported.label != state_label(workflow) else None,
            **review_requests.steps_due(workflow),
        }
    retry_at = {step: each.retry_at for step, each in reported.undelivered.items()}
    earliest = reported.rate_limited_until
    return {step: max(at, earliest, retry_at.get(step, 0)) for step, at in due.items() if at is not None}


def _due_beside_result(workflow: Workflow) -> dict[Step, float | None]:
    """A review and a setup have no status comment or label. A posted review, or one overtaken, needs no notice."""
    is_told = workflow.reason in (Reason.REVIEWED, Reason.HEAD_MOVED) or is_notice_posted(workflow)
    is_moot = workflow.request.by_policy and workflow.reason in _ENDS_BY_CHOICE
    has_listener = workflow.request.asked_in or workflow.subject.pull
    return {
        Step.REPLY_TO_COMMAND: 0 if workflow.reported.pending_replies else None,
        Step.REPORT_NOTICE: 0 if has_listener and notice_key(workflow) and not (is_told or is_moot) else None,
    }


def mark_unconfirmed(workflow: Workflow, step: Step | None) -> Workflow:
    """Until a step records what it wrote, the forge may show the old value, the new one, or some of each."""
    pushed = workflow.publication.pushed
    match step:
        case Step.REPORT_LABEL:
            return workflow.with_reported(label=UNCONFIRMED)
        case Step.REPORT_STATUS:
            return workflow.with_reported(status_key=UNCONFIRMED)
        case Step.REPORT_CHECK if pushed and not workflow.ended:
            return workflow.with_reported(check=(pushed, UNCONFIRMED))
        case Step.CLOSE_ISSUE:
            return workflow.with_reported(closing_issue="begun")
    return workflow


def is_check_pending(workflow: Workflow) -> bool:
    return workflow.reported.check is not None and workflow.reported.check[1] in (
        "pending",
        "skipped",
        UNCONFIRMED,
    )


def with_issue_state(workflow: Workflow, *, is_open: bool) -> Workflow:
    """Track our closing of the issue. One that has begun may still land, though the issue reads as open."""
    closing = workflow.reported.closing_issue
    if closing is None or (is_open and closing == "begun"):
        return workflow
    return workflow.with_reported(closing_issue=None if is_open else "done")


def without_obsolete_failures(workflow: Workflow) -> Workflow:
    """Forget the failures to write what is no longer due."""
    if not (failures := workflow.reported.undelivered):
        return workflow
    due = reports_due(workflow)
    return workflow.with_reported(undelivered={step: each for step, each in failures.items() if step in due})


def _status_due_at(workflow: Workflow) -> float | None:
    reported = workflow.reported
    shown, key = reported.status_key or "", status_key(workflow)
    if shown == key:
        return None
    if shown.partition("/")[0] == key.partition("/")[0]:
        return reported.status_at + CI_NAMES_EVERY_SECONDS
    return 0 if workflow.ended or needs_person(workflow) else reported.status_at + STATUS_EVERY_SECONDS


def status_key(workflow: Workflow) -> str:
    """A hash of the facts whose change calls for an edit of the status comment."""
    hold, pull = workflow.hold, workflow.pull
    awaited = f"/{_digest(hold.detail)}" if hold and hold.reason is Reason.CI_RUNNING else ""
    facts = _digest(
        status_of(workflow),
        workflow.engine.phase,
        workflow.controls.mode,
        workflow.reason,
        hold.detail if hold and hold.needs_person else "",
        workflow.engine.revisions_made,
        workflow.brief is not None,
        pull.number if pull else None,
        # The status is also "paused" on many holds, where a pause changes only the text.
        *(["paused"] if workflow.is_paused else []),
        *workflow.observed.withheld_authors[:MAX_OUTSIDERS_NAMED],
        *filter(None, [workflow.observed.has_withheld_edit, workflow.controls.trust]),
        *(["unsearched"] if workflow.duplicates.was_refused else []),
        *((child.state, child.reason, child.pull, child.is_merged) for child in workflow.children),
    )
    return facts + awaited


def stop_to_announce(workflow: Workflow) -> Hold | End | None:
    """The workflow's end, or its hold if that needs a person."""
    return workflow.engine.end or (workflow.hold if workflow.hold and workflow.hold.needs_person else None)


def notice_key(workflow: Workflow) -> str | None:
    """A hash that names the occasion for a notice, so that each occasion gets exactly one."""
    stop, revision, pull = stop_to_announce(workflow), workflow.revision, workflow.pull
    if stop is None:
        return None
    if stop.reason is Reason.IN_REVIEW:
        return _digest(stop.reason, pull and pull.number, workflow.merging.requested_patch)
    if (child := workflow.asking) and child.question:
        return _digest(child.id, child.question.notice_key)
    if stop.reason is Reason.PART_ENDED:
        return _digest(stop.reason, *(each.id for each in workflow.children if each.state == "cancelled"))
    if stop.reason is Reason.CHILDREN_WAITING:
        return _digest(stop.reason, sum(each.pull is not None for each in workflow.children))
    number = revision.number if revision else 0
    return _digest(stop.reason, workflow.controls.restarts, workflow.feedback.addressed, number)


def _is_notice_due(workflow: Workflow) -> bool:
    """That a part is merged is no news on its own pull request."""
    is_news = not (workflow.is_part and workflow.reason is Reason.MERGED)
    return is_news and notice_key(workflow) is not None and not is_notice_posted(workflow)


def is_notice_posted(workflow: Workflow) -> bool:
    notice = workflow.reported.notice
    return notice is not None and notice.key == notice_key(workflow)


def awaits_approval(workflow: Workflow) -> bool:
    """Whether we have asked for approval of the current revision, so that an approval can answer that."""
    return (workflow.asking or workflow).reason in AWAITS_APPROVAL and is_notice_posted(workflow)


def _has_stale_approval_label(workflow: Workflow) -> bool:
    pull, revision = workflow.pull, workflow.revision
    is_set = APPROVED_LABEL in workflow.observed.labels.union(pull.labels if pull else ())
    is_current = awaits_approval(workflow) or (revision is not None and revision.approval is not None)
    return is_set and not is_current and not workflow.ended


def is_thread_addressed(workflow: Workflow, thread: ReviewThread) -> bool:
    """Whether a person's last comment in the thread is one that the revision answers."""
    last = next((comment for comment in reversed(thread.comments) if not comment.author.is_us), None)
    return last is not None and thread.key_at(last) in workflow.observed.processed_reviews


def _digest(*parts: object) -> str:
    return sha256("|".join(map(str, parts)).encode()).hexdigest()[:12]
