"""What the fake stores."""

from dataclasses import dataclass, field

from demo.site import COLLEAGUE, MAINTAINER, OTHER_BOT, STRANGER, US

ID = 77
GUEST, DEVELOPER, MAINTAINS = 10, 30, 40


@dataclass
class User:
    id: int
    username: str
    level: int = 0
    bot: bool = False
    state: str = "active"


def users():
    return {
        MAINTAINER: User(1, MAINTAINER, MAINTAINS),
        COLLEAGUE: User(2, COLLEAGUE, DEVELOPER),
        STRANGER: User(3, STRANGER),
        OTHER_BOT: User(4, OTHER_BOT, DEVELOPER, bot=True),
        US: User(5, US, MAINTAINS, bot=True),
    }


class Refusal(Exception):
    def __init__(self, status, message):
        self.status, self.message = status, message


@dataclass
class Note:
    id: int
    by: str
    body: str
    created: float
    updated: float
    discussion: str
    type: str | None = None
    system: bool = False
    internal: bool = False
    resolved: bool = False
    resolved_by: str | None = None
    position: dict | None = None
    reactions: set[str] = field(default_factory=set)


@dataclass(kw_only=True)
class Issue:
    iid: int
    by: str
    updated: float
    title: str = ""
    description: str | None = None
    state: str = "opened"
    labels: list = field(default_factory=list)
    label_events: list = field(default_factory=list)
    notes: list = field(default_factory=list)
    blocked_by: list = field(default_factory=list)
    confidential: bool = False
    is_being_written: bool = False
    is_task: bool = False


@dataclass(kw_only=True)
class MergeRequest(Issue):
    source: str
    target: str
    sha: str
    from_fork: bool = False
    allows_push: bool = False
    pushed_at: float = 0
    checked: bool = False
    approvers: set = field(default_factory=set)
    objectors: set = field(default_factory=set)
    reviewers: dict = field(default_factory=dict)
    merge_commit: str | None = None
    merged_by: str | None = None
    squash_commit: str | None = None
    train: "Pipeline | None" = None
    squash: bool = False
    stuck_on_train: bool = False

    @property
    def draft(self):
        return self.title.lower().startswith(("draft:", "[draft]", "(draft)"))


@dataclass(kw_only=True)
class Job:
    id: int
    name: str
    status: str
    kind: str = "build"  # Or "bridge", or "external".
    allow_failure: bool = False
    log: str = ""
    failure_reason: str | None = None
    description: str | None = None
    target_url: str | None = None
    retried: bool = False
    child: "Pipeline | None" = None


@dataclass(kw_only=True)
class Pipeline:
    id: int
    sha: str
    ref: str
    source: str
    by: str
    request: int | None = None
    source_sha: str | None = None
    yaml_errors: str | None = None
    project: int = ID
    jobs: list = field(default_factory=list)

    @property
    def latest(self):
        return [job for job in self.jobs if not job.retried]

    @property
    def status(self):
        if self.yaml_errors:
            return "failed"
        states = {
            "success" if job.allow_failure and job.status in ("failed", "manual") else job.status
            for job in self.latest
        }
        order = ("running", "pending", "manual", "created", "failed", "canceled", "success", "skipped")
        return next((state for state in order if state in states), "created")
