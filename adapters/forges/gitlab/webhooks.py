"""Turns GitLab's webhooks into events that say which workflows to wake."""

import binascii
import hmac
import re
from base64 import b64decode, b64encode
from collections import deque
from collections.abc import Mapping
from hashlib import sha256
from urllib.parse import urlsplit

from pydantic import BaseModel, Field

from adapters.forges.by_token.api import TokenForge
from adapters.forges.events import (
    Wake,
    after_check,
    after_comment,
    after_issue_change,
    after_pull_change,
    after_push,
    checked_header,
    has_command,
    parse_payload,
    verify_signature,
)
from adapters.forges.models import Id, Name, Number, User, WithName, label_names, nested
from adapters.forges.protocol import BadSignature
from policy.model.events import ForgeEvent, Topic
from policy.model.forge import READY_LABEL, Conversation, Person

_SIGNING_PREFIX = "whsec_"
_MERGE_REQUEST_REF = re.compile(r"refs/merge-requests/([1-9]\d{0,8})/(head|merge|train)")
_FINISHED_STATUSES = ("success", "failed", "canceled", "skipped", "manual")


class _Project(BaseModel):
    id: Id | None = None
    path_with_namespace: Name
    default_branch: str | None = None


class _Sender(User):
    login: Name = Field("", validation_alias="username")


class _Event(BaseModel):
    object_kind: Name = "unknown"
    project: _Project | None = None
    homepage: Name | None = nested("repository", "homepage", default=None)
    user: _Sender | None = None
    action: Name | None = None

    def wake(self, actor: Person) -> Wake:
        return {}


class _LabelChange(BaseModel):
    previous: list[WithName] | None = None
    current: list[WithName] | None = None


class _Changes(BaseModel, extra="allow"):
    labels: _LabelChange = _LabelChange()

    def include(self, *fields: str) -> bool:
        return not self.model_fields_set.isdisjoint(fields)

    def toggles(self, label: str) -> bool:
        """There is no event for labelling: an update lists the labels before and after."""
        return label in label_names(self.labels.previous) ^ label_names(self.labels.current)


class _Issuable(BaseModel):
    iid: Number
    title: str
    description: str | None = None
    state: str
    oldrev: str | None = None
    head: Name | None = nested("last_commit", "id", default=None)


class _IssuableEvent(_Event):
    object_attributes: _Issuable
    action: Name | None = nested("object_attributes", "action", default=None)
    labels: list[WithName] | None = None
    changes: _Changes = _Changes()


class _Issue(_IssuableEvent):
    def wake(self, actor: Person) -> Wake:
        issue, changes = self.object_attributes, self.changes
        is_ready = issue.state in ("opened", "reopened") and READY_LABEL in label_names(self.labels)
        may_start = is_ready and (self.action in ("open", "reopen") or changes.toggles(READY_LABEL))
        changed = changes.include("title", "description", "labels")
        matters = may_start or self.action in ("close", "reopen") or (self.action == "update" and changed)
        # We never set that label, so a person who shares our account did, and has to be told.
        if not matters or (actor.is_us and not may_start):
            return {}
        return after_issue_change(issue.iid, issue.title, issue.description, may_start=may_start)


class _MergeRequest(_IssuableEvent):
    def wake(self, actor: Person) -> Wake:
        request, changes = self.object_attributes, self.changes
        is_ready, is_opened = READY_LABEL in label_names(self.labels), self.action in ("open", "reopen")
        return after_pull_change(
            actor,
            request.iid,
            request.head,
            self._topics(actor),
            is_labelled=is_ready and (self.action == "open" or changes.toggles(READY_LABEL)),
            is_pushed=is_opened or bool(request.oldrev) or changes.include("draft", "title"),
        )

    def _topics(self, actor: Person) -> Topic:
        action, changes = self.action, self.changes
        # A merge train merges later, and a push resets approvals, in the name of whoever began it.
        if action in ("close", "merge"):
            return Topic.PULL
        if action in ("approval", "approved", "unapproval", "unapproved"):
            return Topic.REVIEWS
        if actor.is_us or action == "open":
            return Topic.NOTHING
        moved = action == "reopen" or bool(self.object_attributes.oldrev)
        # A new target branch may show only as a merge status that has to be checked again.
        edited = changes.include("title", "labels", "draft", "target_branch", "merge_status")
        topics = Topic.PULL if moved or edited else Topic.NOTHING
        # Resolving the last thread is an update that lists no change.
        if changes.include("reviewers", "blocking_discussions_resolved") or not changes.model_fields_set:
            topics |= Topic.REVIEWS | Topic.PULL
        return topics


class _NoteBody(BaseModel):
    note: str = ""
    type: str | None = None
    system: bool = False


class _Note(_Event):
    object_attributes: _NoteBody
    issue: Number | None = nested("issue", "iid", default=None)
    merge_request: Number | None = nested("merge_request", "iid", default=None)
    head: Name | None = nested("merge_request", "last_commit", "id", default=None)

    def wake(self, actor: Person) -> Wake:
        note = self.object_attributes
        if note.system or actor.is_bot:
            return {}
        if self.merge_request is None:
            return after_comment(actor, Conversation("issue", self.issue), note.note) if self.issue else {}
        if note.type == "DiffNote":
            return {"topics": Topic.REVIEWS, "pull": self.merge_request}
        wake = after_comment(actor, Conversation("pull", self.merge_request), note.note)
        if self.head and has_command(note.note):
            wake["head"] = self.head
        # It may be part of a thread, or the summary of a review.
        if note.type or not has_command(note.note):
            wake["topics"] |= Topic.REVIEWS
        return wake


class _Run(BaseModel):
    sha: Name
    ref: Name = ""

    def wake_for(self, status: str, merge_request: int | None = None) -> Wake:
        """A merged-results pipeline runs on a commit that nobody waits for, so its merge request is named too."""
        if status not in _FINISHED_STATUSES:
            return {}
        wake = after_check(self.sha, has_failed=status == "failed")
        if ref := _MERGE_REQUEST_REF.fullmatch(self.ref):
            wake["pull"] = int(ref[1])
            wake["topics"] |= Topic.PULL if ref[2] == "train" else Topic.NOTHING
        elif merge_request:
            wake["pull"] = merge_request
        return wake


class _Pipeline(_Event):
    object_attributes: _Run
    action: Name = nested("object_attributes", "status")
    source: str | None = nested("object_attributes", "source", default=None)
    merge_request: Number | None = nested("merge_request", "iid", default=None)

    def wake(self, actor: Person) -> Wake:
        wake = self.object_attributes.wake_for(self.action, self.merge_request)
        # This event shows the source branch in place of a merge train's ref.
        if wake and self.merge_request and self.action != "success":
            wake["topics"] |= Topic.PULL
        return wake


class _Job(_Event, _Run):
    action: Name = Field(validation_alias="build_status")

    def wake(self, actor: Person) -> Wake:
        return self.wake_for(self.action)


class _Push(_Event):
    ref: Name
    user_username: Name | None = None

    def model_post_init(self, context: object, /) -> None:
        self.user = _Sender.model_validate({"username": self.user_username or ""})

    def wake(self, actor: Person) -> Wake:
        return after_push(actor, self.ref, (self.project and self.project.default_branch) or "")


_EVENTS: dict[str, type[_Event]] = {
    "issue": _Issue,
    "work_item": _Issue,  # A task, or any other kind that is not a plain issue.
    "merge_request": _MergeRequest,
    "note": _Note,
    "pipeline": _Pipeline,
    "build": _Job,
    "push": _Push,
}


def parse_webhook(
    forge: TokenForge, own_pipelines: deque[tuple[str, str]], headers: Mapping[str, str], body: bytes
) -> ForgeEvent:
    _verify(forge.webhook_secret, headers, body)
    kind = parse_payload(_Event, body).object_kind
    event = parse_payload(_EVENTS.get(kind, _Event), body)
    actor, repository = forge.api.us.person(event.user), _repository(event, forge.settings.url)
    # Before version 17.4 no header tells one delivery from another.
    delivery = headers.get("webhook-id") or headers.get("idempotency-key") or sha256(body).hexdigest()
    return ForgeEvent(
        forge=forge.name,
        delivery=checked_header("Idempotency-Key", delivery),
        action=".".join(filter(None, (event.object_kind, event.action if kind in _EVENTS else None))),
        repository=repository,
        repository_id=event.project.id if event.project else None,
        actor=actor if event.user else None,
        **(event.wake(actor) if repository and not _is_own_pipeline(event, own_pipelines) else {}),
    )


def _is_own_pipeline(event: _Event, own_pipelines: deque[tuple[str, str]]) -> bool:
    """Whether our own status caused the event. The pipeline's owner cannot tell: others' statuses join it."""
    if not isinstance(event, _Pipeline) or event.source != "external":
        return False
    pipeline = (event.object_attributes.sha, event.action)
    if is_expected := pipeline in own_pipelines:
        own_pipelines.remove(pipeline)
    return is_expected


def _repository(event: _Event, forge_url: str) -> str:
    if event.project:
        return event.project.path_with_namespace
    path = (event.homepage or "").partition("://")[2].partition("/")[2]
    return f"/{path}".removeprefix(urlsplit(forge_url).path).strip("/")


def _verify(secret: str, headers: Mapping[str, str], body: bytes) -> None:
    given, expected = [headers.get("x-gitlab-token", "")], secret
    if secret.startswith(_SIGNING_PREFIX):
        given, expected = headers.get("webhook-signature", "").split(), _signature(secret, headers, body)
    verify_signature(
        secret, given, expected, "The delivery's token or signature does not match webhook_secret."
    )


def _signature(secret: str, headers: Mapping[str, str], body: bytes) -> str:
    try:
        key = b64decode(secret.removeprefix(_SIGNING_PREFIX).encode(), validate=True)
    except binascii.Error:
        key = b""
    if not key:
        raise BadSignature("webhook_secret is not a whole signing token. Copy it from GitLab again.")
    signed = f"{headers.get('webhook-id', '')}.{headers.get('webhook-timestamp', '')}.".encode(
        errors="replace"
    )
    return "v1," + b64encode(hmac.digest(key, signed + body, "sha256")).decode()
