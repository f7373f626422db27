"""Whom each kind of event wakes. An adapter reads its payloads, and these decide."""

from dataclasses import dataclass
from typing import Annotated, TypedDict, TypeVar

from pydantic import BaseModel, Field, ValidationError

from adapters.forges.protocol import MalformedDelivery
from policy.forge import Conversation, Person
from policy.work_item import Topic

Number = Annotated[int, Field(gt=0, lt=2**31)]
Name = Annotated[str, Field(max_length=1024, pattern=r"^[^\x00]*$")]
Model = TypeVar("Model", bound=BaseModel)

NOBODY = Person("")


@dataclass(slots=True)
class Us:
    login: str | None = None
    """Learnt with the first request. Until then an event of our own only causes a needless look."""

    def person(self, login: str, *, is_bot: bool) -> Person:
        is_us = login == self.login
        return NOBODY if login.casefold() in ("", "ghost") else Person(login, is_bot or is_us, is_us)


class Wake(TypedDict, total=False):
    topics: Topic
    issue: int
    pull: int
    commit: str
    branch: str
    may_start: bool
    text_revision: str


def read_payload(shape: type[Model], body: bytes) -> Model:
    try:
        return shape.model_validate_json(body)
    except ValidationError as error:
        problem = error.errors(include_input=False)[0]
        place = ".".join(map(str, problem["loc"])) or "body"
        raise MalformedDelivery(f"The event was not understood ({place}: {problem['msg']}).") from None


def plain_header(name: str, value: str) -> str:
    if not (0 < len(value) <= 128 and value.isprintable()):
        raise MalformedDelivery(f"The {name} header is missing or unreadable.")
    return value


def has_command(comment: str) -> bool:
    return "/ai" in comment.lower()


def after_comment(actor: Person, conversation: Conversation, body: str) -> Wake:
    if actor.is_bot:
        return {}
    topics = Topic.COMMENTS if has_command(body) else Topic.CHAT
    if conversation.kind == "issue":
        return {"topics": topics, "issue": conversation.number}
    return {"topics": topics, "pull": conversation.number}


def after_push(actor: Person, ref: str, default_branch: str) -> Wake:
    branch = ref.removeprefix("refs/heads/")
    # Our own merge moves the base of other workflows too.
    if branch == default_branch:
        return {"topics": Topic.BASE, "branch": branch}
    if branch == ref or (actor.is_us and branch.startswith("ai/")):
        return {}
    return {"topics": Topic.BASE | Topic.PULL, "branch": branch}
