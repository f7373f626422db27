"""Models of the webhooks that GitHub and Gitea share."""

from pydantic import BaseModel

from adapters.forges.events import Wake, after_check, after_comment, after_push
from adapters.forges.github_style.models import WithBody
from adapters.forges.models import Id, Name, Number, User, WithName, label_names, nested
from policy.model.events import ForgeEvent
from policy.model.forge import READY_LABEL, Conversation, Person


class _Repository(BaseModel):
    id: Id | None = None
    full_name: Name
    default_branch: str = ""


class Event(BaseModel):
    """The fields that every payload has. A subclass adds only those that decide what its event wakes."""

    action: Name | None = None
    repository: _Repository | None = None
    sender: User | None = None

    def wake(self, actor: Person) -> Wake:
        return {}

    def to_event(self, forge: str, delivery: str, name: str, actor: Person, wake: Wake) -> ForgeEvent:
        return ForgeEvent(
            forge=forge,
            delivery=delivery,
            action=f"{name}.{self.action}" if self.action else name,
            repository=self.repository.full_name if self.repository else "",
            repository_id=self.repository.id if self.repository else None,
            actor=actor if self.sender else None,
            **(wake if self.repository else {}),
        )


class PullEvent(Event):
    """An event about a pull request or its reviews."""

    pull: Number = nested("pull_request", "number")


class PullChange(PullEvent):
    """The pull request itself was opened or changed."""

    head: Name | None = nested("pull_request", "head", "sha", default=None)
    labels: list[WithName] | None = nested("pull_request", "labels", default=None)

    @property
    def is_ready(self) -> bool:
        return READY_LABEL in label_names(self.labels)


class CommentEvent(Event):
    """A comment was written, edited or deleted."""

    number: Number = nested("issue", "number")
    pull_request: object = nested("issue", "pull_request", default=None)
    is_pull: bool = False
    comment: WithBody

    def wake(self, actor: Person) -> Wake:
        is_pull = self.is_pull or self.pull_request is not None
        conversation = Conversation("pull" if is_pull else "issue", self.number)
        return {} if self.action == "deleted" else after_comment(actor, conversation, self.comment.body or "")


class StatusEvent(Event):
    """A commit's status was set."""

    sha: Name
    state: str

    def wake(self, actor: Person) -> Wake:
        has_failed = self.state in ("failure", "error")
        return {} if self.state == "pending" else after_check(self.sha, has_failed=has_failed)


class PushEvent(Event):
    """A branch or a tag was pushed."""

    ref: Name

    def wake(self, actor: Person) -> Wake:
        return after_push(actor, self.ref, self.repository.default_branch if self.repository else "")
