"""The workflow: everything that is known about one piece of work. Decisions read it and return a new one."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import reduce
from typing import Annotated, Any, Concatenate, ParamSpec, TypeVar, get_args

from pydantic import Field, GetPydanticSchema

from policy.config.keys import Mode, Policy
from policy.model.engine_state import ControlState, Counters, EngineState, FeedbackLog, Task
from policy.model.evaluation import Attempt, Evaluation
from policy.model.events import Topic
from policy.model.family import Child, ChildRelation, Family
from policy.model.forge import BranchRules, Conversation, Pull
from policy.model.forge_state import BaseHead, Observed, PendingAnswer, Reported
from policy.model.holds import End, Hold, Reason
from policy.model.pipeline_names import FIXES
from policy.model.pull_review import PullReview
from policy.model.request import Feedback, Parent, Request, Subject
from policy.model.revision import Revision
from policy.model.stage_state import (
    Acceptance,
    Backport,
    Base,
    Brief,
    Candidates,
    CiState,
    Duplicates,
    Implementation,
    Merging,
    Planning,
    Preparation,
    Publication,
)
from policy.model.steps import Step

T = TypeVar("T")
P = ParamSpec("P")


@dataclass(frozen=True, slots=True, kw_only=True)
class Note:
    """An entry for the timeline that took no time, such as a push or a control."""

    kind: str
    title: str
    by: str | None = None
    by_operator: bool = False
    is_passed_on: bool = False
    text: str = ""
    commit: str | None = None


@dataclass(frozen=True, slots=True)
class Message:
    """An update for another workflow of the same family."""

    to: str
    update: "Update"


_NOT_STORED = GetPydanticSchema(lambda _, handler: handler(Any))


def _setter(name: str, part: Callable[P, object]) -> Callable[Concatenate["Workflow", P], "Workflow"]:
    """Make a method that changes some fields of one part. `part` lends its signature, so mypy checks them."""

    def set_fields(workflow: "Workflow", /, *_: P.args, **changes: P.kwargs) -> "Workflow":
        return replace(workflow, **{name: replace(getattr(workflow, name), **changes)})

    return set_fields


@dataclass(frozen=True, slots=True, kw_only=True)
class Workflow:
    """One run of a pipeline over a subject."""

    id: str
    created_at: float
    request: Request
    subject: Subject
    parent: Parent | None = None

    engine: EngineState = field(default_factory=EngineState)
    counters: Counters = field(default_factory=Counters)
    controls: ControlState = field(default_factory=ControlState)
    feedback: FeedbackLog = field(default_factory=FeedbackLog)
    observed: Observed = field(default_factory=Observed)
    reported: Reported = field(default_factory=Reported)
    backport: Backport = field(default_factory=Backport)
    notes: tuple[Note, ...] = ()
    """Entries on their way to the timeline. The store removes them as it saves the workflow."""
    family: Family = field(default_factory=Family)
    outbox: Annotated[tuple["Workflow | Message", ...], _NOT_STORED, Field(exclude=True)] = ()
    """New children and messages. The store takes them in the transaction that saves the workflow."""

    # What stages hand on to later stages.
    base: Base | None = field(default=None, metadata={"stage": "prepare"})
    brief: Brief | None = field(default=None, metadata={"stage": "plan"})
    revision: Revision | None = field(default=None, metadata={"stage": "implement"})

    preparation: Preparation = field(default=Preparation(), metadata={"stage": "prepare"})
    planning: Planning = field(default=Planning(), metadata={"stage": "plan"})
    implementation: Implementation = field(default=Implementation(), metadata={"stage": "implement"})
    publication: Publication = field(default=Publication(), metadata={"stage": "publish"})
    ci: CiState = field(default=CiState(), metadata={"stage": "await_ci"})
    merging: Merging = field(default=Merging(), metadata={"stage": "merge"})
    pull_review: PullReview = field(default=PullReview(), metadata={"stage": "pull_review"})
    acceptance: Acceptance = field(default=Acceptance(), metadata={"stage": "accept"})

    # These have no `stage`, so `reset_stages` keeps them: it undoes neither a child nor a question that was asked.
    duplicates: Duplicates = field(default=Duplicates())
    candidates: Candidates = field(default=Candidates())
    evaluation: Evaluation | None = None
    attempt: Attempt | None = None

    with_engine = _setter("engine", EngineState)
    with_counters = _setter("counters", Counters)
    with_controls = _setter("controls", ControlState)
    with_feedback = _setter("feedback", FeedbackLog)
    with_observed = _setter("observed", Observed)
    with_reported = _setter("reported", Reported)
    with_family = _setter("family", Family)
    with_preparation = _setter("preparation", Preparation)
    with_duplicates = _setter("duplicates", Duplicates)
    with_candidates = _setter("candidates", Candidates)
    with_planning = _setter("planning", Planning)
    with_implementation = _setter("implementation", Implementation)
    with_publication = _setter("publication", Publication)
    with_ci = _setter("ci", CiState)
    with_merging = _setter("merging", Merging)
    with_pull_review = _setter("pull_review", PullReview)
    with_acceptance = _setter("acceptance", Acceptance)

    def reset_stages(self, *, keep: str = "") -> "Workflow":
        """Forget the progress of every stage, or of all but one."""
        stale = [each for each in fields(self) if each.metadata.get("stage", keep) != keep]
        return replace(self, **{each.name: each.default for each in stale})  # type: ignore[arg-type]

    def with_note(self, note: Note) -> "Workflow":
        return replace(self, notes=(*self.notes, note))

    def with_more_feedback(self, *feedback: Feedback) -> "Workflow":
        return self.with_feedback(received=(*self.feedback.received, *feedback))

    def mark_feedback_addressed(self) -> "Workflow":
        return self.with_feedback(addressed=len(self.feedback.received))

    def send(self, to: str, update: "Update") -> "Workflow":
        return replace(self, outbox=(*self.outbox, Message(to, update)))

    def mark_stale(self, topics: Topic) -> "Workflow":
        return self.with_observed(stale=self.observed.stale | topics.value)

    def mark_read(self, topic: Topic) -> "Workflow":
        observed = self.observed
        return self.with_observed(
            stale=observed.stale & ~topic.value, read_since_wake=observed.read_since_wake | topic.value
        )

    def stopped_by(self, stop: Hold | End) -> "Workflow":
        """Put the workflow on hold, or end it. An end stands, so that a step in flight cannot undo `/ai stop`."""
        if self.ended:
            return self
        if isinstance(stop, End):
            return self.with_engine(end=stop, hold=None, task=None)
        return self.with_engine(hold=stop)

    def without_hold_or_end(self) -> "Workflow":
        """Lift the hold, or reopen the ended workflow."""
        return self.with_engine(hold=None, end=None)

    @property
    def hold(self) -> Hold | None:
        return self.engine.hold

    @property
    def ended(self) -> bool:
        return self.engine.end is not None

    @property
    def hold_or_end(self) -> Hold | End | None:
        """Why the workflow is not moving."""
        return self.engine.end or self.engine.hold

    @property
    def reason(self) -> Reason | None:
        return self.hold_or_end.reason if self.hold_or_end else None

    @property
    def task(self) -> Task | None:
        return self.engine.task

    @property
    def is_paused(self) -> bool:
        return self.controls.paused_by is not None

    @property
    def is_untrusted(self) -> bool:
        """The issue is a stranger's, and no `trust` is in effect."""
        trust = self.controls.trust
        return self.request.from_stranger and (trust is None or trust.awaits_approval)

    @property
    def pull(self) -> Pull | None:
        return self.publication.pull

    @property
    def is_merged(self) -> bool:
        return self.merging.merge_commit is not None

    @property
    def policy(self) -> Policy:
        return require(self.base).policy

    @property
    def base_branch(self) -> str:
        return require(self.base).branch

    @property
    def criteria(self) -> dict[int, str]:
        """The frozen criteria, by number. A person can merge when there are none, after cancelling a round."""
        return self.brief.numbered_criteria if self.brief else {}

    @property
    def rules(self) -> BranchRules:
        return require(self.observed.rules)

    @property
    def base_head(self) -> BaseHead:
        return require(self.observed.base_head)

    @property
    def batch(self) -> str | None:
        return self.parent.id if self.parent and self.parent.relation == "batch" else None

    @property
    def forked_from(self) -> str | None:
        return self.parent.id if self.parent and self.parent.relation == "fork" else None

    @property
    def is_child(self) -> bool:
        """Another workflow spawned it. The family's root has the issue, the status comment and the budget."""
        return self.parent is not None and self.parent.relation in get_args(ChildRelation)

    @property
    def is_part(self) -> bool:
        return self.parent is not None and self.parent.relation == "part"

    @property
    def children(self) -> tuple[Child, ...]:
        return self.family.children

    @property
    def asking(self) -> Child | None:
        """The child on whose behalf the workflow asks a person."""
        id = self.hold.detail if self.hold and self.reason is Reason.CHILD_NEEDS_PERSON else None
        return next((child for child in self.children if child.id == id and child.question), None)

    @property
    def cited_issue(self) -> int | None:
        """The issue to which commits and the pull request refer."""
        return self.subject.issue or (self.parent.issue if self.parent else None)

    @property
    def user_key(self) -> str:
        """Whose caps and daily budget the workflow uses. A login can change, so the account's id counts."""
        forge, request = self.subject.forge, self.request
        return f"{forge}:#{request.actor_id}" if request.actor_id else f"{forge}:{request.actor.casefold()}"

    @property
    def conversations(self) -> tuple[Conversation, ...]:
        """The issue or the given pull request, and ours. We write in the first, and read commands from all."""
        issue, pulls = self.subject.issue, (self.subject.pull, self.pull.number if self.pull else None)
        return (
            *([Conversation("issue", issue)] if issue else []),
            *(Conversation("pull", number) for number in dict.fromkeys(pulls) if number),
        )

    def owns(self, conversation: Conversation) -> bool:
        """Whether feedback and consents there are for this workflow. Those on a reviewed pull request are not."""
        return self.is_fix or conversation != Conversation("pull", self.subject.pull or 0)

    @property
    def is_fix(self) -> bool:
        """It adds commits to someone's pull request."""
        return self.request.pipeline in FIXES

    @property
    def is_on_given_pull(self) -> bool:
        """`pull` is the one on which the work was asked for, and not one that we opened."""
        return self.pull is not None and self.pull.number == self.subject.pull

    @property
    def is_as_given(self) -> bool:
        """Whether a fix's current revision is still a commit that others pushed, which no gate has judged."""
        return self.is_fix and self.is_published and require(self.revision).gates is None

    @property
    def is_clean_pick(self) -> bool:
        """The revision is a backport that no agent has changed."""
        return self.revision is not None and self.revision.patch.id == self.backport.clean_patch

    @property
    def is_published(self) -> bool:
        """The current revision is the head of the remote branch."""
        commit = self.revision.commit if self.revision else None
        return commit is not None and commit == self.publication.pushed

    @property
    def starts_the_branch(self) -> bool:
        """The next commit has none of the remote branch's commits as an ancestor."""
        return self.publication.pushed in (None, self.publication.replaces)

    @property
    def former_bases(self) -> tuple[str, ...]:
        """The commits of the base branch that the work has been based on, newest first."""
        revision, publication = self.revision, self.publication
        commits = (
            revision.tree_ref.merge_base if revision else None,
            publication.purged,
            publication.start.merge_base if publication.start else None,
        )
        return tuple(dict.fromkeys(filter(None, commits)))

    @property
    def is_merge_requested(self) -> bool:
        return self.revision is not None and self.merging.requested_patch == self.revision.patch.id

    @property
    def should_merge(self) -> bool:
        return self.controls.mode is Mode.MERGE or self.is_merge_requested

    @property
    def should_push(self) -> bool:
        return self.controls.mode in (Mode.DRAFT, Mode.MERGE)

    @property
    def answers_due(self) -> tuple[PendingAnswer, ...]:
        return tuple(each for each in self.reported.pending_answers if self.is_published or not each.changed)


Decision = Step | Hold | End | Workflow
"""Perform a step, wait, end, or become this workflow and decide again."""

Update = Callable[[Workflow], Workflow]
"""The result of an effect. The store applies it to the newest row, so it overwrites no concurrent control."""


@dataclass(frozen=True, slots=True)
class Stage:
    """One part of a pipeline."""

    decide: Callable[[Workflow, float], Decision | None]
    """What is still to be done at the given time, or None if the stage is satisfied."""
    on_retry: Callable[[Workflow, Reason], Workflow] = lambda workflow, reason: workflow
    """Forget whatever a person may have mended before asking to go on from that reason."""
    recover: Callable[[Workflow, Hold | End, float], Workflow | None] = lambda workflow, stop, now: None
    """A way to go on without a person from a stop that another stage or a task has come to, if it knows one."""
    after_merge: bool = False
    """Once the change is merged, by anyone, only these stages are asked."""


def unchanged(workflow: Workflow) -> Workflow:
    return workflow


def compose(*updates: Update) -> Update:
    """Apply the updates from left to right."""
    return lambda workflow: reduce(lambda so_far, update: update(so_far), updates, workflow)


def stop_with(stop: Hold | End) -> Update:
    return lambda workflow: workflow.stopped_by(stop)


def require(value: T | None) -> T:
    """Unwrap a value that an earlier step has certainly recorded."""
    if value is None:
        raise LookupError("a step ran before the one that it depends on")
    return value
