"""The state of each stage, and the base and the brief that stages hand on. A stage's defaults are its reset."""

from dataclasses import dataclass
from typing import Literal

from policy.config.keys import Policy
from policy.model.ci import CiDefinition
from policy.model.evidence import GateResult
from policy.model.forge import Check, Duplicate, MergeRefused, Person, Pull, Repository
from policy.model.request import Feedback
from policy.model.results import ChangeKind, Plan, ReviewResult
from policy.model.revision import Baseline, Revision, TreeRef, WorkRequest
from policy.text.citations import Citation


@dataclass(frozen=True, slots=True, kw_only=True)
class Base:
    """The commit that the work starts from, and the policy as that commit has it."""

    repository: Repository
    commit: str
    policy: Policy
    other_branch: str | None = None
    """None stands for the default branch, which is followed through a rename."""

    @property
    def branch(self) -> str:
        return self.other_branch or self.repository.default_branch


@dataclass(frozen=True, slots=True, kw_only=True)
class BriefChange:
    """A change to the brief that feedback led to. `was` is empty for an added criterion, `now` for a dropped one."""

    by: str
    part: Literal["title", "criterion"]
    was: str
    now: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Brief:
    """What the change must achieve. Later stages read this and not the plan, so a pipeline need not plan."""

    title: str
    kind: ChangeKind
    summary: str
    criteria: tuple[str, ...]
    paths: tuple[str, ...] = ()
    risks: tuple[str, ...] = ()
    changes: tuple[BriefChange, ...] = ()

    @property
    def numbered_criteria(self) -> dict[int, str]:
        return dict(enumerate(self.criteria, 1))


@dataclass(frozen=True, slots=True, kw_only=True)
class EarlierPull:
    """The issue's previous pull request, which is no longer open."""

    is_merged: bool
    paths: tuple[str, ...]
    feedback: tuple[Feedback, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Backlog:
    """The `max_unreviewed` that was found reached, and when to read the policy again."""

    limit: int
    until: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Preparation:
    """The state of the `prepare` stage."""

    baseline: Baseline | None = None
    earlier_pull: EarlierPull | None = None
    backlog: Backlog | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Planning:
    """The state of the `plan` stage."""

    plan: Plan | None = None
    citations: tuple[Citation, ...] = ()
    """What a plan that proposes no change cites, as we found it in the code."""
    review: ReviewResult | None = None
    rounds: int = 0
    seconds: float = 0
    extra_seconds: float = 0
    approved: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Duplicates:
    """The state of the `duplicates` stages."""

    searched_at: int | None = None
    """How many revisions had been made at the last search."""
    new: tuple[Duplicate, ...] = ()
    """What that search found for the first time."""
    known: tuple[str, ...] = ()
    was_refused: bool = False
    """At that search, the forge did not say which pull requests close the issue."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Candidates:
    """The state of the `candidates` stage."""

    weighed: int = 0
    """How many candidates have been compared with the workflow's own revision."""
    failures: tuple[str, ...] = ()
    """Why each attempt failed, the workflow's own first."""
    addressed: int = 0
    """How much feedback the workflow's own revision has taken into account."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Implementation:
    """The state of the `implement` stage. The stages that judge its revision keep their evidence in that."""

    work_request: WorkRequest | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Publication:
    """The state of the task branch and its pull request, which `adopt`, `sync` and `publish` share."""

    start: TreeRef | None = None
    """Where the first revision starts."""
    owns_branch: bool = True
    pushed: str | None = None
    """The head of the task branch on the remote."""
    earlier_heads: tuple[str, ...] = ()
    """The last few heads before `pushed`, whose checks still show buttons."""
    unconfirmed_pushes: tuple[str, ...] = ()
    """Our last few commits since `pushed`. The push of any may have landed, or may yet, with no record."""
    pull: Pull | None = None
    has_adopted_commits: bool = False
    """The branch holds commits that a person pushed."""
    adopted_paths: tuple[str, ...] = ()
    must_retitle: bool = False
    must_sync: bool = False
    must_adopt: bool = False
    builds_on_pull: bool = False
    """An earlier workflow's pull request was open on the branch when this one began."""
    is_branch_abandoned: bool = False
    """The branch holds earlier work with no open pull request. Our first push moves that to another name."""
    purged: str | None = None
    """The newest commit of the branch that a force-push took off the base branch."""
    replaces: str | None = None
    """The pushed commit that held the purged one. Our next push may overwrite that commit, and no other."""
    accepts_force_push: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class FailureLogs:
    """What the logs of some failed CI jobs showed."""

    job_ids: frozenset[str]
    failures: tuple[GateResult, ...] = ()
    fingerprint: str | None = None
    runner_failed: bool = False
    unreadable: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class CiState:
    """The state of the `await_ci` stage. It is about one commit, and starts anew with each push."""

    commit: str = ""
    since: float = 0
    checks: tuple[Check, ...] | None = None
    base_checks: tuple[Check, ...] | None = None
    queue_checks: tuple[Check, ...] = ()
    earlier_checks: tuple[Check, ...] = ()
    """Those of our previous commit."""
    definition: CiDefinition | None = None
    is_draft: bool = False
    """The pull request was a draft when `definition` was read, and has not been seen ready since."""
    changed_at: float = 0
    """When a read last found the checks changed."""
    outdated: frozenset[str] = frozenset()
    """The ids of the checks that we have asked to run again, and whose results no longer count."""
    skip_missing: bool = False
    """A person said to go on without the checks that never came. Required checks are never skipped."""
    skip_waiting: bool = False
    """Likewise, without the jobs that wait for a person."""
    reruns: int = 0
    reads: int = 0
    read_at: float = 0
    logs: FailureLogs | None = None
    log_tries: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Merging:
    """The state of the `merge` stage."""

    requested_patch: str | None = None
    """The id of the patch that a person asked to have merged."""
    requested_by: tuple[Person | None, ...] = ()
    was_ready: bool = False
    """The pull request has been out of draft, so a draft now is a person's doing."""
    on_trial: Revision | None = None
    """The pushed revision, while the current one is only its trial merge with the base."""
    refusal: MergeRefused | None = None
    refused_since: float | None = None
    enqueued: bool = False
    left_queue: bool = False
    """It left the merge queue with no failed check, so a person may have taken it out."""
    merge_commit: str | None = None
    branch_deleted: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Acceptance:
    """The state of the `accept` stage."""

    verdict: Literal["confirmed", "rejected", "indeterminate"] | None = None
    commands: tuple[GateResult, ...] = ()
    review: ReviewResult | None = None
    reuses_review: bool = False
    """`review` is the reviewer's, since a small change was merged as the very tree that it passed."""
    override: Feedback | None = None
    revert_requested: bool = False
    issue_closed: bool = False


@dataclass(frozen=True, slots=True)
class BackportTarget:
    """A branch to backport to."""

    branch: str
    is_forced: bool = False
    """It gets the change even if the change's tests pass there already."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Backport:
    """The state of backports. The parent has only `wanted`, and a child the rest."""

    wanted: tuple[BackportTarget, ...] = ()
    """The branches that have no child yet."""
    source: Pull | None = None
    """The original pull request, as it was merged."""
    is_forced: bool = False
    authors: tuple[str, ...] = ()
    """Of the original's commits, as `Name <address>`."""
    is_partly_there: bool = False
    """The branch already has what the original changed in some of its files."""
    clean_patch: str | None = None
    """The id of the patch, if the pick met no conflict."""
