"""What a forge reports, in terms that all forges share. Times are seconds since the epoch."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from policy.config.keys import MergeMethod

READY_LABEL = "ai-ready"
APPROVED_LABEL = "ai-approved"
CHECK_NAME = "Mergewright"
SquashBody = Literal["commits", "description", "blank"]


@dataclass(frozen=True, slots=True)
class Person:
    """An account on the forge. A deleted one has an empty login, and `is_us` marks Mergewright's own."""

    login: str
    is_bot: bool = False
    is_us: bool = False
    id: int | None = None
    """The forge's id of the account. A login can change hands, and this cannot."""

    def has_id(self, id: int | None) -> bool:
        """Whether the account that now has this person's login, whose id is given, is theirs."""
        return self.id in (None, id)


ANY_WRITER = Person("any writer")
"""Stands in for someone of whom only write permission is known."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Repository:
    """A repository's settings, as far as they matter here."""

    default_branch: str
    url: str
    private: bool
    merge_methods: tuple[MergeMethod, ...] = ("squash", "merge", "rebase")
    squash_body: SquashBody = "commits"
    numbers_merges: bool = True
    """The title of a squash or a merge commit ends with the pull request's number."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Address:
    """A repository's current name and URL. Only its `id` stays the same through a rename or a transfer."""

    id: int
    name: str
    url: str
    default_branch: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Issue:
    """An issue, as it is now."""

    number: int
    title: str
    body: str
    author: Person
    open: bool
    labels: frozenset[str]
    """Case-folded."""
    url: str
    confidential: bool = False
    """Fewer people may read it than may read a pull request."""
    type: str | None = None
    """Such as Bug or incident, where the forge has types of issue."""


@dataclass(frozen=True, slots=True, kw_only=True)
class LabelEvent:
    """The event by which a label was last set. `id` differs each time that it is set."""

    id: str
    actor: Person
    at: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Edit:
    """A change to the title or body of an issue or a pull request."""

    editor: Person
    at: float


@dataclass(frozen=True, slots=True)
class Conversation:
    """An issue or a pull request, as a place for comments. Some forges number the two separately."""

    kind: Literal["issue", "pull"]
    number: int

    @property
    def key(self) -> str:
        return f"{self.kind}/{self.number}"


@dataclass(frozen=True, slots=True, kw_only=True)
class Comment:
    """A comment on an issue, a pull request or a review thread."""

    id: int
    """Grows with time within one conversation."""
    author: Person
    body: str
    at: float
    changed_at: float = 0
    """Its text has been public, and the same, since this time. A forge may also count a reaction as a change."""
    is_hidden: bool = False
    """The forge shows it folded, as spam or the like. For a conversation, only `hidden_comments` tells."""


class Mergeability(StrEnum):
    """The forge's own opinion on whether a pull request can be merged."""

    CLEAN = "clean"
    UNKNOWN = "unknown"
    BEHIND = "behind"
    BLOCKED = "blocked"
    DIRTY = "dirty"
    UNEXPLAINED = "unexplained"  # Not mergeable, and the forge gives no reason.


@dataclass(frozen=True, slots=True, kw_only=True)
class Pull:
    """A pull request, or a merge request on GitLab."""

    number: int
    url: str
    state: Literal["open", "closed", "merged"]
    draft: bool
    head: str
    base: str | None = None
    title: str = ""
    """Without the prefix by which some forges mark a draft."""
    mergeability: Mergeability
    labels: frozenset[str] = frozenset()
    queued: bool = False
    merge_commit: str | None = None
    """The commit that landed on the base; set once merged."""
    merged_by: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class PullDetails:
    """Who proposes a pull request, in what words, and from where. Only admission needs these."""

    author: Person
    body: str
    branch: str
    fork: str | None = None
    """The repository that holds `branch`, if that is another one. Empty if it is gone or hidden."""
    fork_allows_push: bool = False
    """The author lets maintainers push to the branch, and the fork is not private."""
    base_commit: str | None = None
    """A commit of the base branch that the pull request was last compared with."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Review:
    """A person's review of a pull request."""

    id: int
    author: Person
    verdict: Literal["approved", "changes_requested", "commented", "dismissed"]
    body: str
    commit: str | None = None

    @property
    def key(self) -> str:
        return f"review/{self.id}"


@dataclass(frozen=True, slots=True, kw_only=True)
class ReviewThread:
    """The comments on one place in a pull request's diff."""

    id: str
    path: str | None
    line: int | None
    resolved: bool
    resolved_by: Person | None = None
    comments: tuple[Comment, ...]
    above: tuple[Comment, ...] = ()
    """The comments of other threads that the forge shows as part of this one."""
    code: str = ""
    """The diff's hunk, up to the line that was commented on."""
    commit: str | None = None
    """From a forge that sends no hunk: the commit in which `path` and `line` can be read."""

    def key_at(self, last: Comment) -> str:
        """A key for the thread as it stood at that comment."""
        return f"thread/{self.id}/{last.id}"


@dataclass(frozen=True, slots=True, kw_only=True)
class LineComment:
    """A comment of our review, on lines that the new side of one hunk of the pull request's diff shows."""

    path: str
    old_path: str
    """Differs from `path` for a renamed file."""
    first_line: int
    line: int
    old_line: int | None
    """The last line's number before the change, or None if the change adds it."""
    body: str


class CheckState(StrEnum):
    """How a check stands."""

    PENDING = "pending"
    PASSED = "passed"
    SKIPPED = "skipped"  # Satisfies a requirement, but tested nothing.
    FAILED = "failed"
    CANCELLED = "cancelled"
    NEEDS_ACTION = "needs_action"


@dataclass(frozen=True, slots=True, kw_only=True)
class CiRun:
    """A run of the forge's own CI: a workflow run, or a pipeline."""

    id: str
    file: str | None = None
    """The path of the file that defines it, or the name that the file gives it."""
    event: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Check:
    """The latest attempt of one job, check run or commit status.

    A run whose state none of its jobs shows, as between two jobs, is listed as one more check of that run.
    """

    id: str
    """Differs for each attempt. Only the adapter reads meaning into it."""
    name: str
    state: CheckState
    url: str = ""
    summary: str = ""
    is_job: bool = False
    """Run by the forge's own CI, so it has a log and may be run again."""
    may_fail: bool = False
    app: int | None = None
    run: CiRun | None = None
    is_runner_fault: bool = False
    """The forge says that it failed for want of a working runner. `summary` has the reason."""


@dataclass(frozen=True, slots=True)
class RequiredCheck:
    """A check that branch protection requires, by name and perhaps by the app that reports it."""

    name: str
    app: int | None = None
    is_glob: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class BranchRules:
    """What branch protection and rulesets require of a change to the base branch."""

    readable: bool = True
    """False when some source of rules could not be read: more may be required than is listed."""
    required_checks: tuple[RequiredCheck, ...] = ()
    requires_pipeline: bool = False
    """CI as a whole must have run and passed, whatever its checks are called."""
    required_reviews: int = 0
    up_to_date: bool | None = None
    """Whether a branch must contain the head of the base to be merged. None: that is not known."""
    merge_queue: bool = False
    signed_commits: bool = False
    sign_off: bool = False
    commit_patterns: tuple[str, ...] = ()
    """Regular expressions that must each be found in a commit message."""
    merge_methods: tuple[MergeMethod, ...] = ("squash", "merge", "rebase")


@dataclass(frozen=True, slots=True)
class Merged:
    """The answer to a request to merge: it is merged, as this commit."""

    commit: str


@dataclass(frozen=True, slots=True)
class Enqueued:
    """The answer to a request to merge: it is in the merge queue."""


@dataclass(frozen=True, slots=True)
class MergeRefused:
    """The answer to a request to merge: it was refused."""

    kind: Literal["head_moved", "conflict", "rule", "rebase", "requester", "try_again", "other"]
    message: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Annotation:
    """A finding that our check shows beside a line of the diff."""

    path: str
    line: int
    level: Literal["notice", "warning", "failure"]
    message: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Button:
    """A button on our check, which sends a control."""

    command: str
    label: str
    description: str


@dataclass(frozen=True, slots=True, kw_only=True)
class CheckReport:
    """Our own check on a commit. A forge without check runs shows the title as a commit status."""

    state: Literal["pending", "skipped", "passed", "failed"]
    """`skipped` stands in for `pending` where a CI job may be waiting for all other checks to end."""
    title: str
    summary: str
    url: str | None = None
    annotations: tuple[Annotation, ...] = ()
    buttons: tuple[Button, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Duplicate:
    """A pull request or a commit that says that it closes an issue."""

    id: str
    """The pull request's address, or the commit's SHA."""
    title: str
    is_merged: bool


def repo_key_of(forge: str, repository: str) -> str:
    """The key under which a repository is stored. Forges ignore letter case in its name; file systems do not."""
    return f"{forge}:{repository if repository.startswith('/') else repository.casefold()}"
