"""The parts of a workflow that belong to no stage: the engine's bookkeeping, and what people have set."""

from dataclasses import dataclass, field

from policy.config.keys import Mode
from policy.model.forge import Person
from policy.model.holds import End, Hold
from policy.model.request import Feedback
from policy.model.results import SessionLine
from policy.model.steps import Phase, Step


@dataclass(frozen=True, slots=True, kw_only=True)
class Task:
    """A step that needs a sandbox. It is recorded, so that any worker can run it."""

    number: int
    step: Step
    started: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Session:
    """An agent's conversation, whose transcript is saved in the store."""

    id: str
    saved_after_task: int
    """The number of the task after which the transcript was last saved."""
    fork: bool = False
    sections: dict[str, str] = field(default_factory=dict)
    """The digest of each section of a prompt that the transcript holds, by name."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Outage:
    """A run of transient errors, from the forge or the disk, or of answers that may be due to the forge's lag."""

    step: Step | None
    tries: int
    since: float
    doubts: tuple[Step | None, ...] = ()
    """One entry for each time that a step was repeated, since its bad answer may have been due to that lag."""


@dataclass(frozen=True, slots=True, kw_only=True)
class EngineState:
    """What the engine is doing with a workflow, and what it has given it."""

    phase: Phase = Phase.PREPARATION
    step: Step | None = None
    """The step in progress. It is stored first, so that the next worker knows of it after a crash."""
    task: Task | None = None
    hold: Hold | None = None
    end: End | None = None
    outage: Outage | None = None
    retry_at: float | None = None
    has_slot: bool = False
    """It is among the workflows that the scheduler lets run tasks."""
    has_merge_lock: bool = False
    has_workspace: bool = False
    sessions: dict[SessionLine, Session] = field(default_factory=dict)
    active_seconds: float = 0
    tasks_made: int = 0
    revisions_made: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Counters:
    """How much of each retry limit has been used. A person's retry or feedback resets them all."""

    attempts: int = 0
    interruptions: int = 0
    """How many times in a row the task's worker was lost."""
    last_error: str = ""
    model_busy_since: float | None = None
    local_repairs: int = 0
    review_rounds: int = 0
    ci_repairs: int = 0
    last_failure_fingerprint: str | None = None
    """Of the CI failure that the last repair was to mend."""
    syncs: int = 0
    ejections: int = 0
    repair_forced: bool = False
    """A person asked for a repair that we would not start by ourselves."""


@dataclass(frozen=True, slots=True)
class Trust:
    """A trusted person's word for the text of a stranger's issue."""

    by: str
    awaits_approval: bool = False
    """The work began from another text, so this takes effect only once a revision has been approved."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ControlState:
    """What people have set through controls since the request."""

    mode: Mode | None = None
    mode_set_by: Person | None = None
    """None is the operator or the policy."""
    paused_by: str | None = None
    trust: Trust | None = None
    budget_usd: float | None = None
    is_budget_capped: bool = False
    """Someone other than the operator set `budget_usd`, so `max_budget_usd` limits it."""
    dismissed: bool = False
    """The workflow has ended and needs nobody, even if it failed or could not report its end."""
    restarts: int = 0
    """How many times a person has lifted a hold. The same hold after a restart gets a new notice."""
    cancelled_rounds: int = 0
    """The result of a step is dropped if a round was cancelled while it ran."""


@dataclass(frozen=True, slots=True, kw_only=True)
class FeedbackLog:
    """All the feedback that a workflow has received, oldest first."""

    received: tuple[Feedback, ...] = ()
    addressed: int = 0
    """How many of them a plan or a revision has taken into account."""

    @property
    def pending(self) -> tuple[Feedback, ...]:
        return self.received[self.addressed :]
