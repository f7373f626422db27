"""What the fake remembers. People are logins; a deleted account's is in `Hub.deleted_users`."""

from dataclasses import dataclass, field
from datetime import UTC, datetime

APP_ID = 4242
APP_SLUG = "mergewright"
APP_LOGIN = f"{APP_SLUG}[bot]"
ACTIONS_APP_ID = 15368
OUTSIDE_CI_APP_ID = 777
METHODS = ("squash", "merge", "rebase")


class Refusal(Exception):
    def __init__(self, status, message, *, detail=None, headers=None):
        super().__init__(detail or message)
        self.status = status
        self.body = {"message": message, "documentation_url": "https://docs.github.com/rest"}
        if detail:
            self.body["errors"] = [{"code": "custom", "message": detail}]
        self.headers = headers or {}


def not_found():
    return Refusal(404, "Not Found")


def invalid(detail):
    return Refusal(422, "Validation Failed", detail=detail)


def stamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


@dataclass(kw_only=True)
class Rules:
    """Classic protection or a ruleset, on the default branch."""

    checks: tuple[str, ...] = ()
    checks_app: int | None = None
    up_to_date: bool = False
    reviews: int = 0
    dismiss_stale_reviews: bool = False
    resolved_threads: bool = False
    signatures: bool = False
    linear_history: bool = False
    merge_queue: bool = False
    pushers: tuple[str, ...] | None = None
    """Who can push; classic protection only. The App is taken to be on the list."""
    merge_methods: tuple[str, ...] = METHODS
    """Rulesets only."""
    commit_pattern: str | None = None
    """A regular expression; rulesets only."""


@dataclass(kw_only=True)
class Comment:
    id: int
    author: str
    body: str
    at: float
    edited_at: float | None = None
    is_hidden: bool = False
    reactions: set[str] = field(default_factory=set)


@dataclass(kw_only=True)
class Event:
    id: int
    kind: str
    actor: str
    at: float
    label: str | None = None
    commit: str | None = None


@dataclass(kw_only=True)
class Review:
    id: int
    author: str
    state: str
    body: str
    commit: str
    at: float


@dataclass(kw_only=True)
class Thread:
    id: int
    path: str
    line: int
    comments: list[Comment]
    resolved: bool = False
    resolved_by: str | None = None
    hunk: str = ""


@dataclass(kw_only=True)
class Pull:
    branch: str
    base: str
    head: str
    draft: bool
    fork: str | None = None
    """The owner of the fork that it comes from."""
    allows_push: bool = False
    pushed_at: float = 0
    merge_commit: str | None = None
    merged_by: str | None = None
    merge_group: str | None = None
    reviewers: set[str] = field(default_factory=set)
    reviews: list[Review] = field(default_factory=list)
    threads: list[Thread] = field(default_factory=list)


@dataclass(kw_only=True)
class Issue:
    """A pull request is an issue with a `pull`."""

    id: int
    number: int
    title: str
    body: str | None
    author: str
    at: float
    updated: tuple[float, int]
    open: bool = True
    labels: list[str] = field(default_factory=list)
    comments: list[Comment] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    blockers: list[tuple] = field(default_factory=list)
    """Each as (Repo, Issue)."""
    pull: Pull | None = None

    def events_of(self, kind):
        return [event for event in self.events if event.kind == kind]


@dataclass(kw_only=True)
class WorkflowRun:
    id: int
    name: str
    commit: str
    path: str | None = None
    event: str = "pull_request"
    attempt: int = 1
    status: str = "in_progress"
    conclusion: str | None = None


@dataclass(kw_only=True)
class CheckRun:
    id: int
    name: str
    commit: str
    app: int
    status: str = "queued"
    conclusion: str | None = None
    workflow: WorkflowRun | None = None
    log: object = None
    title: str | None = None
    summary: str | None = None
    external_id: str = ""
    details_url: str | None = None
    annotations: list[dict] = field(default_factory=list)
    actions: list[dict] = field(default_factory=list)

    @property
    def suite(self):
        return self.workflow.id if self.workflow else self.app


@dataclass(kw_only=True)
class Status:
    id: int
    context: str
    state: str
    at: float
