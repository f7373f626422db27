"""Turns Gitea's webhooks into events that say which workflows to wake."""

import hmac
from binascii import a2b_qp
from collections.abc import Mapping

from adapters.forges.by_token.api import TokenForge
from adapters.forges.events import (
    Wake,
    after_issue_change,
    after_pull_change,
    checked_header,
    parse_payload,
    verify_signature,
)
from adapters.forges.github_style.models import IssueReply
from adapters.forges.github_style.webhooks import (
    CommentEvent,
    Event,
    PullChange,
    PullEvent,
    PushEvent,
    StatusEvent,
)
from adapters.forges.models import nested
from policy.model.events import ForgeEvent, Topic
from policy.model.forge import CHECK_NAME, Person

_LABEL_ACTIONS = ("label_updated", "label_cleared")


class _Issues(Event):
    issue: IssueReply

    def wake(self, actor: Person) -> Wake:
        # The event does not say which label changed, so any change may have been to ours.
        may_start = self.issue.is_ready and self.action in ("opened", "reopened", "label_updated")
        matters = may_start or self.action in ("edited", "closed", "reopened", "deleted", *_LABEL_ACTIONS)
        if actor.is_us or not matters:
            return {}
        return after_issue_change(self.issue.number, self.issue.title, self.issue.body, may_start=may_start)


class _PullRequest(PullChange):
    old_title: object = nested("changes", "title", default=None)

    def wake(self, actor: Person) -> Wake:
        # A draft becomes ready by an edit of its title.
        matters = self.action in ("synchronized", "reopened", "edited", *_LABEL_ACTIONS) and not actor.is_us
        return after_pull_change(
            actor,
            self.pull,
            self.head,
            Topic.PULL if matters or self.action == "closed" else Topic.NOTHING,
            is_labelled=self.is_ready and self.action in ("opened", "label_updated"),
            is_pushed=self.action in ("opened", "reopened", "synchronized") or self.old_title is not None,
        )


class _Review(PullEvent):
    def wake(self, actor: Person) -> Wake:
        return {} if actor.is_us else {"topics": Topic.REVIEWS, "pull": self.pull}


class _Comment(CommentEvent):
    def wake(self, actor: Person) -> Wake:
        """A reply in a review thread is announced as a plain comment on the pull request."""
        wake = super().wake(actor)
        return {**wake, "topics": wake["topics"] | Topic.REVIEWS} if "pull" in wake else wake


class _Status(StatusEvent):
    """Every Actions job reports a status, so the events of jobs and runs tell nothing more."""

    context: str

    def wake(self, actor: Person) -> Wake:
        return {} if self.context == CHECK_NAME else super().wake(actor)


_EVENTS: dict[str, type[Event]] = {
    "issues": _Issues,
    "issue_comment": _Comment,
    "pull_request": _PullRequest,
    "pull_request_approved": _Review,
    "pull_request_rejected": _Review,
    "pull_request_comment": _Review,
    "status": _Status,
    "push": PushEvent,
}


def parse_webhook(forge: TokenForge, headers: Mapping[str, str], body: bytes) -> ForgeEvent:
    # Of a form, Gitea signs the payload before it is encoded.
    payload = _payload(body)
    expected = hmac.digest(forge.webhook_secret.encode(), payload, "sha256").hex()
    mismatch = "X-Gitea-Signature does not match. Check that webhook_secret is the webhook's secret."
    verify_signature(forge.webhook_secret, [headers.get("x-gitea-signature", "")], expected, mismatch)
    name = checked_header("X-Gitea-Event", headers.get("x-gitea-event", ""))
    event = parse_payload(_EVENTS.get(name, Event), payload)
    delivery = checked_header("X-Gitea-Delivery", headers.get("x-gitea-delivery", ""))
    actor = forge.api.us.person(event.sender)
    return event.to_event(forge.name, delivery, name, actor, event.wake(actor))


def _payload(body: bytes) -> bytes:
    if not body.startswith(b"payload="):
        return body
    # Anyone can send this. Read as quoted-printable, 25 MB of escapes take milliseconds, not seconds.
    return a2b_qp(body.removeprefix(b"payload=").replace(b"+", b" ").replace(b"%", b"="))
