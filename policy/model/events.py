"""Forge events: a webhook or a poll result, reduced to which topics of which workflows it makes stale."""

from dataclasses import dataclass
from enum import IntFlag
from hashlib import sha256

from policy.model.forge import Conversation, Person, repo_key_of


class Topic(IntFlag):
    """The parts of a forge that a workflow reads. They are stored, so the values are fixed."""

    NOTHING = 0
    ISSUE = 1
    COMMENTS = 2
    PULL = 4
    REVIEWS = 8
    CI = 16
    BASE = 32
    WATCHED = 63  # All of the above: the topics that events tell of.
    PLAIN_COMMENT = 64  # A comment with no command in it, which an ended workflow does not read.
    RULES = 128  # Branch protection, of which no event tells.
    LEFTOVERS = 256  # Duplicate comments, branches or pull requests from a worker that lost its claim.


class Trigger(IntFlag):
    """What may have happened to a pull request that can start a workflow. Admission reads the forge to be sure."""

    NOTHING = 0
    LABEL = 1
    COMMAND = 2
    PUSH = 4  # It was opened, reopened, marked ready or pushed to.
    RED_CI = 8  # The event may name only the commit.
    START = 16  # A comment may hold `/ai setup` or `/ai start on`, which start work on an issue too.


@dataclass(frozen=True, slots=True, kw_only=True)
class ForgeEvent:
    """An event. It wakes each workflow of `repository` that has the given issue, pull request, commit or branch."""

    forge: str
    delivery: str
    action: str
    repository: str = ""
    repository_id: int | None = None
    actor: Person | None = None
    topics: Topic = Topic.NOTHING
    issue: int | None = None
    pull: int | None = None
    commit: str | None = None
    branch: str | None = None
    may_start: bool = False
    """The issue is open and may just have been labelled ready. Admission reads the forge to be sure."""
    text_revision: str | None = None
    """`text_revision()` of the issue as this event's actor saw it."""
    triggers: Trigger = Trigger.NOTHING
    head: str | None = None
    """The pull request's head as this event's actor saw it, where the forge tells."""
    button: str | None = None
    """The command behind a clicked check button. A click cannot be read back, so the event carries it."""

    @property
    def repo_key(self) -> str:
        return repo_key_of(self.forge, self.repository)

    @property
    def conversation(self) -> Conversation | None:
        if self.pull:
            return Conversation("pull", self.pull)
        return Conversation("issue", self.issue) if self.issue else None


def text_revision(title: str, body: str | None) -> str:
    lines = [title.strip(), *(body or "").strip().splitlines()]
    return sha256("\n".join(lines).encode(errors="replace")).hexdigest()[:16]
