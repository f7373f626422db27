"""What a workflow was asked to do, what it works on, and whose child it is."""

import re
from dataclasses import dataclass
from typing import Literal

from policy.config.keys import Mode
from policy.model.family import ChildRelation
from policy.model.forge import Conversation, Person, repo_key_of
from policy.model.pipeline_names import ISSUE
from policy.model.results import SessionLine

LOCAL = "local"
"""Stands in for a forge's name when the repository is a folder on this machine."""
FOLLOW_UP = "-follow-up-"
"""Marks the branch of a second pull request, which mends what acceptance rejected."""
BranchStrategy = Literal["worktree", "new-branch", "current"]
"""Public names: we name a new branch, a person names a new one, or a person names an existing one."""
Relation = Literal["batch", "fork"] | ChildRelation


@dataclass(frozen=True, slots=True)
class AgentChoice:
    """The agent, as named in the settings, and the model that a session line uses."""

    name: str
    model: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Feedback:
    """The visible text of a trusted person's comment, review or edit, or of a comment that one has vouched for."""

    by: str
    text: str
    thread: str | None = None
    location: str | None = None
    """The file and line of a review thread."""
    authors: tuple[Person, ...] = ()
    """The accounts behind `by`. The operator has none, and neither has an outsider."""
    is_outsider: bool = False
    """`by` is not trusted. A trusted person's label or reply has passed this on."""
    is_from_agent: bool = False
    """One of our own judges said it."""
    code: str = ""
    """The lines that a review thread is about, as they were then."""
    conversation: Conversation | None = None
    """Where to answer, unless it is in a thread."""

    @property
    def may_amend(self) -> bool:
        """Only a trusted person's own words can change the brief."""
        return not (self.is_outsider or self.is_from_agent)


@dataclass(frozen=True, slots=True, kw_only=True)
class LinkedIssue:
    """An issue that the request refers to, as it was when the workflow began."""

    number: int
    is_open: bool
    text: str | None
    """None if its author is not trusted."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Request:
    """Who asked for what. It never changes once the workflow is stored."""

    title: str
    text: str
    actor: str
    agents: dict[SessionLine, AgentChoice]
    fallback: AgentChoice | None = None
    """The author of each candidate after the first."""
    pipeline: str = ISSUE
    mode: Mode | None = None
    """None leaves the mode to the policy."""
    actor_id: int | None = None
    by_operator: bool = False
    """The operator asked, so `actor` is not a login on the forge."""
    by_label: bool = False
    asked_in: Conversation | None = None
    """Where work that is not about that issue or pull request was asked for. Notices go there, and nothing is read."""
    by_policy: bool = False
    """Nobody asked, and `actor` is the pull request's author."""
    automatic_runs: int = 0
    """How many workflows in a row, with this one, the policy or a bot has started for this job and pull request."""
    head: str | None = None
    """The head of the given pull request that the actor saw."""
    from_stranger: bool = False
    """The author of the issue, or of the given pull request, has no write permission."""
    is_bug: bool = False
    issue_type: str | None = None
    linked_issues: tuple[LinkedIssue, ...] = ()
    comments: tuple[Feedback, ...] = ()
    pictures: tuple[str, ...] = ()
    note: str = ""
    """What a parent tells the agents of its child, such as which part of the issue is theirs."""
    digest: str | None = None
    """A hash of the API request, if it had an idempotency key. It tells a repeat from another request."""

    @property
    def requester(self) -> Person | None:
        """None is the operator or the policy, which need no permission on the forge."""
        return None if self.by_operator or self.by_policy else Person(self.actor, id=self.actor_id)

    def as_feedback(self, text: str) -> Feedback:
        """What the requester wrote after the command."""
        return Feedback(by=self.actor, text=text, authors=(self.requester,) if self.requester else ())


@dataclass(frozen=True, slots=True, kw_only=True)
class Cutoff:
    """The past commit at which a case of an evaluation sees its repository, and where else later code could be."""

    commit: str
    packages: tuple[str, ...] = ()
    """The project's names, under which no sandbox may download anything."""
    forges: tuple[str, ...] = ()
    """The hosts that no sandbox may reach."""
    hidden_paths: tuple[str, ...] = ()
    """Later copies of the project on this machine, which sandboxes see as empty."""
    policy_file: str | None = None
    """Today's, for a commit that has none."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Subject:
    """The repository, issue or pull request, and branch that a workflow works on. It follows renames."""

    forge: str
    repository: str
    branch: str
    """The task branch, to which the change is pushed."""
    strategy: BranchStrategy = "worktree"
    repository_id: int | None = None
    """The forge's id, by which `repository` is kept up to date."""
    storage_key: str | None = None
    """Names the repository's mirror and caches across renames. None: its repo key does."""
    issue: int | None = None
    issue_url: str | None = None
    pull: int | None = None
    """The given pull request: the one on which the work was asked for."""
    fork: str | None = None
    """The repository that holds the task branch, if that is another one."""
    base_branch: str | None = None
    """The branch that the change is for. None: the policy's `base_branch`, or else the default branch."""
    locked_base: str | None = None
    """The commit to start from, in place of the base branch's head."""
    cutoff: Cutoff | None = None

    @property
    def is_local(self) -> bool:
        return self.forge == LOCAL

    @property
    def is_follow_up(self) -> bool:
        """Whether the branch is that of a follow-up, or of its child. A person's own name for one says nothing."""
        return self.strategy == "worktree" and re.search(rf"{FOLLOW_UP}[0-9]", self.branch) is not None

    @property
    def repo_key(self) -> str:
        return repo_key_of(self.forge, self.repository)


@dataclass(frozen=True, slots=True)
class Parent:
    """The link to the batch that a workflow is in, or to the workflow that spawned it or that it was forked from."""

    relation: Relation
    id: str
    position: int = 0
    key: str = ""
    """The parent's name for a child that it spawned."""
    issue: int | None = None
    """The issue of the family's root. A child refers to it, but neither reads nor writes there."""
