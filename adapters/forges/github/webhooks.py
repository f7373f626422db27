"""Turns GitHub's webhooks into events that say which workflows to wake."""

import hmac
from collections.abc import Mapping
from urllib.parse import unquote_to_bytes

from pydantic import BaseModel

from adapters.forges.base import BaseForge
from adapters.forges.events import (
    Wake,
    after_check,
    after_issue_change,
    after_pull_change,
    checked_header,
    parse_payload,
    verify_signature,
)
from adapters.forges.github.models import AppIdentity
from adapters.forges.github_style.models import IssueOrPull
from adapters.forges.github_style.webhooks import (
    CommentEvent,
    Event,
    PullChange,
    PullEvent,
    PushEvent,
    StatusEvent,
)
from adapters.forges.models import Name, WithName, any_of, label_names, nested
from policy.model.events import ForgeEvent, Topic
from policy.model.forge import READY_LABEL, Person

_LABELLING = ("labeled", "unlabeled")
"""Any label may be one of a repository's `hold_labels`."""
_ISSUE_ACTIONS = ("opened", "edited", "closed", "reopened", "deleted", "transferred", *_LABELLING)
_PULL_ACTIONS = ("synchronize", "reopened", "ready_for_review", "converted_to_draft", "enqueued", *_LABELLING)


class _Issues(Event):
    issue: IssueOrPull
    label: WithName | None = None

    def wake(self, actor: Person) -> Wake:
        issue = self.issue
        matters = self.action in _ISSUE_ACTIONS
        is_ready = READY_LABEL in label_names([self.label] if self.label else issue.labels)
        if actor.is_us or not matters or (self.action == "opened" and not is_ready):
            return {}
        may_start = is_ready and issue.state == "open" and self.action in ("opened", "labeled", "reopened")
        return after_issue_change(issue.number, issue.title, issue.body, may_start=may_start)


class _PullRequest(PullChange):
    label: WithName | None = None
    old_base: object = nested("changes", "base", default=None)
    old_title: object = nested("changes", "title", default=None)

    def wake(self, actor: Person) -> Wake:
        matters = self.action in _PULL_ACTIONS or (
            self.action == "edited" and (self.old_base or self.old_title)
        )
        # A merge queue acts later, in the name of whoever enqueued.
        wakes = self.action in ("closed", "dequeued") or (matters and not actor.is_us)
        is_ready = READY_LABEL in label_names([self.label]) if self.label else self.is_ready
        return after_pull_change(
            actor,
            self.pull,
            self.head,
            Topic.PULL if wakes else Topic.NOTHING,
            is_labelled=is_ready and self.action in ("opened", "labeled"),
            is_pushed=self.action in ("opened", "reopened", "ready_for_review", "synchronize"),
        )


class _Review(PullEvent):
    def wake(self, actor: Person) -> Wake:
        # Another bot's approval can satisfy a rule, and our own push can dismiss a review.
        if actor.is_us and self.action != "dismissed":
            return {}
        return {"topics": Topic.REVIEWS, "pull": self.pull}


class _ReviewComment(_Review):
    def wake(self, actor: Person) -> Wake:
        return {} if actor.is_bot else super().wake(actor)


class _Run(BaseModel):
    head_sha: Name
    status: str | None = None
    conclusion: str | None = None
    app_id: int | None = nested("app", "id", default=None)


class _RunEvent(Event):
    """Its sender is whoever pushed, so only the run's App tells whether the check is ours."""

    run: _Run = any_of("check_run", "check_suite", "workflow_run")
    button: Name = nested("requested_action", "identifier", default="retry")

    def wake_for_run(self, name: str, *, is_ours: bool) -> Wake:
        commit = self.run.head_sha
        if name == "check_run" and self.action in ("requested_action", "rerequested"):
            return {"topics": Topic.COMMENTS, "commit": commit, "button": self.button} if is_ours else {}
        is_done = self.run.status == "completed" and (name != "check_suite" or self.action == "completed")
        has_failed = self.run.conclusion in ("failure", "timed_out")
        return after_check(commit, has_failed=has_failed) if is_done and not is_ours else {}


class _Push(PushEvent):
    def wake(self, actor: Person) -> Wake:
        return {} if self.ref.startswith("refs/heads/gh-readonly-queue/") else super().wake(actor)


_EVENTS: dict[str, type[Event]] = {
    "issues": _Issues,
    "issue_comment": CommentEvent,
    "pull_request": _PullRequest,
    "pull_request_review": _Review,
    "pull_request_review_comment": _ReviewComment,
    "pull_request_review_thread": _ReviewComment,
    "check_run": _RunEvent,
    "check_suite": _RunEvent,
    "workflow_run": _RunEvent,
    "status": StatusEvent,
    "push": _Push,
}


def parse_webhook(forge: BaseForge, us: AppIdentity, headers: Mapping[str, str], body: bytes) -> ForgeEvent:
    expected = "sha256=" + hmac.digest(forge.webhook_secret.encode(), body, "sha256").hex()
    mismatch = "X-Hub-Signature-256 does not match. Check that webhook_secret is the App's."
    verify_signature(forge.webhook_secret, [headers.get("x-hub-signature-256", "")], expected, mismatch)
    name = checked_header("X-GitHub-Event", headers.get("x-github-event", ""))
    delivery = checked_header("X-GitHub-Delivery", headers.get("x-github-delivery", ""))
    if body.startswith(b"payload="):
        body = unquote_to_bytes(body[8:].partition(b"&")[0].replace(b"+", b" "))
    event = parse_payload(_EVENTS.get(name, Event), body)
    actor = us.person(event.sender)
    if isinstance(event, _RunEvent):
        wake = event.wake_for_run(name, is_ours=event.run.app_id == us.app_id)
    else:
        wake = event.wake(actor)
    return event.to_event(forge.name, delivery, name, actor, wake)
