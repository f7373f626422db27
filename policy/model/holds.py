"""Why a workflow is not moving: a hold, which something can lift, or its end."""

from dataclasses import dataclass
from enum import Enum, StrEnum, auto


class ReasonKind(Enum):
    """What lifts a hold, or how a workflow ended."""

    SCHEDULER = auto()  # The scheduler grants a slot or the merge lock.
    EXTERNAL = auto()  # Another system does its part. A person is told if that takes too long.
    OTHER_WORK = auto()  # Its children, or the pull request to backport, move on. That may take any time.
    TIMER = auto()  # Its time comes.
    PERSON = auto()  # A person is asked, but the hold also lifts by itself if the facts change.
    CONTROL = auto()  # Only a control such as `resume` lifts it, or its time if it has one.
    COMPLETED = auto()
    FAILED = auto()
    CANCELLED = auto()


class Reason(StrEnum):
    """The public name of a hold or an end. `controller/messages/advice.py` has the words for each."""

    kind: ReasonKind

    def __new__(cls, value: str, kind: ReasonKind = ReasonKind.CONTROL) -> "Reason":
        member = str.__new__(cls, value)
        member._value_ = value
        member.kind = kind
        return member

    QUEUED = "queued", ReasonKind.SCHEDULER
    REVIEW_BACKLOG = "review_backlog", ReasonKind.SCHEDULER
    MERGE_LOCK = "merge_turn", ReasonKind.SCHEDULER

    BLOCKED_BY_ISSUE = "blocked_by_issue", ReasonKind.EXTERNAL
    CI_RUNNING = "ci_running", ReasonKind.EXTERNAL
    BASE_RED = "base_red", ReasonKind.EXTERNAL
    MERGE_PENDING = "merge_pending", ReasonKind.EXTERNAL
    IN_MERGE_QUEUE = "in_merge_queue", ReasonKind.EXTERNAL
    FORGE_UNAVAILABLE = "forge_unavailable", ReasonKind.EXTERNAL
    DISK_FULL = "disk_full", ReasonKind.EXTERNAL

    CHILDREN_WORKING = "children_working", ReasonKind.OTHER_WORK
    AWAITS_MERGE = "awaits_merge", ReasonKind.OTHER_WORK

    MODEL_BUSY = "model_busy", ReasonKind.TIMER
    LOGS_PENDING = "logs_pending", ReasonKind.TIMER

    CHILD_NEEDS_PERSON = "child_needs_person", ReasonKind.PERSON
    CHILDREN_WAITING = "children_waiting", ReasonKind.PERSON
    PART_ENDED = "part_ended", ReasonKind.PERSON
    AGENT_BLOCKED = "blocked", ReasonKind.PERSON
    QUESTIONS = "questions", ReasonKind.PERSON
    PLAN_APPROVAL = "plan_approval", ReasonKind.PERSON
    APPROVAL = "approval", ReasonKind.PERSON
    REVIEW_UNRESOLVED = "review_unresolved", ReasonKind.PERSON
    PUSHED_CHANGE_FAILS = "pushed_change_fails", ReasonKind.PERSON
    IN_REVIEW = "in_review", ReasonKind.PERSON
    CHECKS_MISSING = "checks_missing", ReasonKind.PERSON
    CHECKS_STUCK = "checks_stuck", ReasonKind.PERSON
    CHECKS_NEED_ACTION = "checks_need_action", ReasonKind.PERSON
    CHECKS_CANCELLED = "checks_cancelled", ReasonKind.PERSON
    CHECKS_WITHOUT_LOGS = "checks_without_logs", ReasonKind.PERSON
    LOGS_UNREADABLE = "logs_unreadable", ReasonKind.PERSON
    RUNNER_FAILURE = "runner_failure", ReasonKind.PERSON
    SAME_FAILURE = "same_failure", ReasonKind.PERSON
    CI_NO_CHANGE = "ci_no_change", ReasonKind.PERSON
    CI_REPAIRS_SPENT = "ci_repairs_spent", ReasonKind.PERSON
    TOO_MANY_SYNCS = "too_many_syncs", ReasonKind.PERSON
    TOO_MANY_EJECTIONS = "too_many_ejections", ReasonKind.PERSON
    LEFT_QUEUE = "left_queue", ReasonKind.PERSON
    BACK_TO_DRAFT = "back_to_draft", ReasonKind.PERSON
    HOLD_LABEL = "on_hold", ReasonKind.PERSON
    WRONG_BASE = "wrong_base", ReasonKind.PERSON
    UNVERIFIED = "unverified", ReasonKind.PERSON
    FLAGGED = "flagged", ReasonKind.PERSON
    REVIEW_REQUIRED = "review_required", ReasonKind.PERSON
    CHANGES_REQUESTED = "changes_requested", ReasonKind.PERSON
    MERGE_BLOCKED = "merge_blocked", ReasonKind.PERSON
    MERGE_NOT_ALLOWED = "merge_not_allowed", ReasonKind.PERSON
    ACCEPTANCE_REJECTED = "acceptance_rejected", ReasonKind.PERSON
    ACCEPTANCE_INDETERMINATE = "acceptance_indeterminate", ReasonKind.PERSON

    CONFIRM_TEXT = "confirm_text"
    DUPLICATE = "duplicate"
    BAD_POLICY = "bad_policy"
    BAD_BRANCH = "bad_branch"
    NO_BASE = "no_base"
    CANNOT_DELIVER = "cannot_deliver"
    INCOMPLETE_CLONE = "incomplete_clone"
    BROKEN_ENVIRONMENT = "broken_environment"
    BLOCKED_HOST = "blocked_host"
    RESOURCE_LIMIT = "resource_limit"
    INTERRUPTED = "interrupted"
    AGENT_UNAVAILABLE = "agent_unavailable"
    MODEL_UNAVAILABLE = "model_unavailable"
    MODEL_QUOTA = "model_quota"
    MODEL_KEY = "model_key"
    MODEL_REJECTED = "model_rejected"
    WORKFLOW_BUDGET = "workflow_budget"
    EVAL_BUDGET = "eval_budget"
    DAILY_BUDGET = "daily_budget"
    PLANNING_TIMEOUT = "planning_timeout"
    ROUND_CANCELLED = "round_cancelled"
    FORCE_PUSHED = "force_pushed"
    BASE_REWRITTEN = "base_rewritten"
    PUSH_REFUSED = "push_refused"
    COMMIT_RULES = "commit_rules"
    CHECKOUT_NOT_CLEAN = "checkout_not_clean"
    REVERT_CONFLICTS = "revert_conflicts"

    PLANNED = "planned", ReasonKind.COMPLETED
    ANSWERED = "answered", ReasonKind.COMPLETED
    ALREADY_DONE = "already_done", ReasonKind.COMPLETED
    DECLINED = "declined", ReasonKind.COMPLETED
    CANDIDATE_CHOSEN = "candidate_chosen", ReasonKind.COMPLETED
    PATCH_READY = "patch_ready", ReasonKind.COMPLETED
    BRANCH_READY = "branch_ready", ReasonKind.COMPLETED
    FIXED = "fixed", ReasonKind.COMPLETED
    NOTHING_TO_FIX = "nothing_to_fix", ReasonKind.COMPLETED
    REVIEWED = "reviewed", ReasonKind.COMPLETED
    SETUP_OFFERED = "setup_offered", ReasonKind.COMPLETED
    BACKPORTED = "backported", ReasonKind.COMPLETED
    ALREADY_THERE = "already_there", ReasonKind.COMPLETED
    NOT_NEEDED = "not_needed", ReasonKind.COMPLETED
    MERGED = "merged", ReasonKind.COMPLETED
    CONFIRMED = "confirmed", ReasonKind.COMPLETED
    OVERRIDDEN = "overridden", ReasonKind.COMPLETED
    EVALUATED = "evaluated", ReasonKind.COMPLETED
    RESOLVED = "resolved", ReasonKind.COMPLETED
    UNRESOLVED = "unresolved", ReasonKind.COMPLETED
    DONE = "done", ReasonKind.COMPLETED

    GATES_FAILED = "gates_failed", ReasonKind.FAILED
    AGENT_FAILED = "agent_failed", ReasonKind.FAILED
    MERGE_FAILED = "merge_failed", ReasonKind.FAILED
    FORGE_ERROR = "forge_error", ReasonKind.FAILED
    ISOLATION = "isolation", ReasonKind.FAILED
    INTERNAL_ERROR = "internal_error", ReasonKind.FAILED

    STOPPED = "stopped", ReasonKind.CANCELLED
    PARENT_ENDED = "parent_ended", ReasonKind.CANCELLED
    CANDIDATE_DROPPED = "candidate_dropped", ReasonKind.CANCELLED
    EVAL_INTERRUPTED = "eval_interrupted", ReasonKind.CANCELLED
    NOT_SCORED = "not_scored", ReasonKind.CANCELLED
    LABEL_REMOVED = "label_removed", ReasonKind.CANCELLED
    ISSUE_CLOSED = "issue_closed", ReasonKind.CANCELLED
    PULL_CLOSED = "pull_closed", ReasonKind.CANCELLED
    HEAD_MOVED = "head_moved", ReasonKind.CANCELLED
    STRANGER_REFUSED = "stranger_refused", ReasonKind.CANCELLED
    OUT_OF_TIME = "out_of_time", ReasonKind.CANCELLED
    REVERTED = "reverted", ReasonKind.CANCELLED


END_KINDS = (ReasonKind.COMPLETED, ReasonKind.FAILED, ReasonKind.CANCELLED)
OUTAGES = (Reason.FORGE_UNAVAILABLE, Reason.DISK_FULL)
AWAITS_APPROVAL = (Reason.APPROVAL, Reason.REVIEW_UNRESOLVED)
END_BY_OUTCOME = {"answer": Reason.ANSWERED, "already_done": Reason.ALREADY_DONE, "decline": Reason.DECLINED}
NO_CHANGE = tuple(END_BY_OUTCOME.values())
AWAITS_LOG = (Reason.CHECKS_WITHOUT_LOGS, Reason.LOGS_UNREADABLE)
ENVIRONMENT_FAULTS = (
    Reason.BAD_POLICY,
    Reason.BROKEN_ENVIRONMENT,
    Reason.BLOCKED_HOST,
    Reason.INCOMPLETE_CLONE,
)
"""The holds that a new commit on the base branch may resolve."""


@dataclass(frozen=True, slots=True)
class Hold:
    """Why a workflow waits."""

    reason: Reason
    detail: str = ""
    """Plain text that names the cause."""
    evidence: str = ""
    """A log or the like, bounded and redacted."""
    until: float | None = None
    since: float = 0
    overdue: bool = False

    def __post_init__(self) -> None:
        if self.reason.kind in END_KINDS:
            raise ValueError(f"{self.reason} is an end, not a hold")

    @property
    def is_sticky(self) -> bool:
        """A sticky hold stays until it is lifted. Any other is decided anew each time that the workflow wakes."""
        return self.reason.kind in (ReasonKind.CONTROL, ReasonKind.TIMER)

    @property
    def needs_person(self) -> bool:
        return self.overdue or self.reason.kind in (ReasonKind.PERSON, ReasonKind.CONTROL)


@dataclass(frozen=True, slots=True)
class End:
    """Why a workflow has ended. A control such as `retry` can reopen some."""

    reason: Reason
    detail: str = ""
    evidence: str = ""
