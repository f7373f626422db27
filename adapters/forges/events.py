"""Verifies and parses webhooks, and decides which workflows an event or a poll wakes, for all forges."""

import hmac
import re
from collections.abc import Iterable
from hashlib import sha256
from typing import TypedDict, TypeVar
from uuid import uuid4

from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from adapters.forges.models import first_problem
from adapters.forges.protocol import BadSignature, MalformedDelivery
from policy.model.events import ForgeEvent, Topic, Trigger, text_revision
from policy.model.forge import Conversation, Person

_START = re.compile(r"/ai\b.{0,40}(?:set.?up|start.{0,40}\son\s)", re.IGNORECASE)

Model = TypeVar("Model", bound=BaseModel)


class Wake(TypedDict, total=False):
    """The fields of a `ForgeEvent` that say which workflows to wake. An empty one wakes none."""

    topics: Topic
    issue: int
    pull: int
    commit: str
    branch: str
    may_start: bool
    text_revision: str
    triggers: Trigger
    head: str
    button: str


def verify_signature(secret: str, given: Iterable[str], expected: str, message: str) -> None:
    """Raises BadSignature with `message` unless one of `given` equals `expected`."""
    if not secret:
        raise BadSignature("No webhook_secret is set for this forge, so every delivery is refused.")
    if not any(hmac.compare_digest(one.encode(errors="replace"), expected.encode()) for one in given):
        raise BadSignature(message)


def checked_header(name: str, value: str) -> str:
    if not (0 < len(value) <= 128 and value.isprintable()):
        raise MalformedDelivery(f"The {name} header is missing or unreadable.")
    return value


def parse_payload(model: type[Model], body: bytes) -> Model:
    try:
        return model.model_validate_json(body)
    except ValidationError as error:
        raise MalformedDelivery(f"The event was not understood ({first_problem(error)}).") from None


def has_command(comment: str) -> bool:
    return "/ai" in comment.lower()


def after_issue_change(number: int, title: str, body: str | None, *, may_start: bool) -> Wake:
    revision = text_revision(title, body)
    return {"topics": Topic.ISSUE, "issue": number, "may_start": may_start, "text_revision": revision}


def after_comment(actor: Person, conversation: Conversation, body: str) -> Wake:
    """Says what a comment wakes.

    Another bot's command wakes the workflow, since the settings may list that bot as trusted.
    """
    topics = Topic.COMMENTS if has_command(body) else Topic.PLAIN_COMMENT
    if actor.is_us or (actor.is_bot and topics is Topic.PLAIN_COMMENT):
        return {}
    triggers = Trigger.START if _START.search(body) else Trigger.NOTHING
    if conversation.kind == "issue":
        return {"topics": topics, "issue": conversation.number, "triggers": triggers}
    triggers |= Trigger.COMMAND if has_command(body) else Trigger.NOTHING
    return {"topics": topics, "pull": conversation.number, "triggers": triggers}


def after_pull_change(
    actor: Person, number: int, head: str | None, topics: Topic, *, is_labelled: bool, is_pushed: bool
) -> Wake:
    """Says what a change to a pull request wakes.

    Nothing that we do starts a workflow, so that our pushes cannot set off one another.
    """
    triggers = Trigger(0 if actor.is_us else Trigger.LABEL * is_labelled | Trigger.PUSH * is_pushed)
    wake: Wake = {"topics": topics, "pull": number, "triggers": triggers} if topics or triggers else {}
    return {**wake, "head": head} if triggers and head else wake


def after_check(commit: str, *, has_failed: bool) -> Wake:
    return {"topics": Topic.CI, "commit": commit, "triggers": Trigger(Trigger.RED_CI * has_failed)}


def after_push(actor: Person, ref: str, default_branch: str) -> Wake:
    branch = ref.removeprefix("refs/heads/")
    # Our own merge moves the base of other workflows too.
    if branch == default_branch:
        return {"topics": Topic.BASE, "branch": branch}
    if branch == ref or (actor.is_us and branch.startswith("ai/")):
        return {}
    return {"topics": Topic.BASE | Topic.PULL, "branch": branch}


def after_update(conversation: Conversation, *, is_ready: bool, is_first_poll: bool) -> Wake:
    """What to wake when a poll finds that an issue or a pull request was updated."""
    # Comments from before the first poll were not addressed to us.
    comments = Topic.COMMENTS if is_ready or not is_first_poll else Topic.NOTHING
    triggers = Trigger.NOTHING if is_first_poll else Trigger.START
    if conversation.kind == "issue":
        return {
            "topics": Topic.ISSUE | comments,
            "issue": conversation.number,
            "may_start": is_ready,
            "triggers": triggers,
        }
    triggers |= Trigger.LABEL if is_ready else Trigger.NOTHING
    if not is_first_poll:
        triggers |= Trigger.COMMAND | Trigger.PUSH | Trigger.RED_CI
    topics = Topic.PULL | Topic.REVIEWS | comments
    return {"topics": topics, "pull": conversation.number, "triggers": triggers}


def poll_item(forge: str, repository: str, wake: Wake) -> ForgeEvent:
    return ForgeEvent(forge=forge, delivery=f"poll-{uuid4()}", action="poll", repository=repository, **wake)


def poll_digest(value: object) -> str:
    """A short hash that a poll's cursor keeps, to notice that the value has changed."""
    return sha256(value if isinstance(value, bytes) else to_json(value)).hexdigest()[:12]
