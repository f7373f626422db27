"""The `Tracker` for GitLab: issues, and the comments and labels of issues and merge requests."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Literal

from pydantic import BaseModel

from adapters.forges.by_token.polling import TokenTracker, UpdatedConversation
from adapters.forges.gitlab.project import Account, GitLabProject, Issuable, NoteReply
from adapters.forges.http import PER_PAGE
from adapters.forges.labels import spec_of
from adapters.forges.models import IssueEvent, WithName, latest_labelling, nested
from policy.model.forge import READY_LABEL, Comment, Conversation, Duplicate, Edit, Issue, LabelEvent, Person

_EDIT_NOTE = re.compile(
    r"(?:<\w+>)?(?:changed (?:the description|title from)|marked the (?:checklist item|task))"
)
_UPLOAD = r"(?:{url})?(?:/[\w./+-]*?)?/uploads/([0-9a-f]{{32}})/(?!\.)([\w.%+-]+)"
_LISTS: dict[Literal["issue", "pull"], str] = {"issue": "issues", "pull": "merge_requests"}


class _Link(BaseModel):
    link_type: str
    state: str
    reference: str = nested("references", "relative")


class _ClosingRequest(BaseModel):
    web_url: str
    title: str
    state: str


class GitLabTracker(GitLabProject, TokenTracker):
    """The `Tracker` for one GitLab project."""

    async def issue(self, number: int) -> Issue:
        found = await self.api.get(f"{self.path}/issues/{number}", Issuable)
        return Issue(
            number=found.iid,
            title=found.title,
            body=found.description or "",
            author=self.us.person(found.author),
            open=found.state == "opened",
            labels=found.label_names,
            url=found.web_url,
            confidential=found.confidential,
            type=None if found.issue_type == "issue" else found.issue_type,
        )

    async def last_label_event(self, conversation: Conversation, label: str) -> LabelEvent | None:
        path = f"{self.path_of(conversation)}/resource_label_events"
        events = sorted(await self.api.get_all(path, IssueEvent, PER_PAGE), key=lambda event: event.id)
        return latest_labelling((one for one in events if one.kind == "add"), label, self.us)

    async def edits(self, conversation: Conversation) -> Sequence[Edit] | None:
        return [
            Edit(editor=self.us.person(note.author), at=note.created_at.timestamp())
            for note in await self.notes(conversation)
            if note.system and _EDIT_NOTE.match(note.body)
        ]

    async def closing_pulls(self, number: int) -> Sequence[Duplicate]:
        requests = await self.api.get_all(f"{self.path}/issues/{number}/closed_by", _ClosingRequest, PER_PAGE)
        return [
            Duplicate(id=one.web_url, title=one.title, is_merged=one.state == "merged")
            for one in requests
            if one.state != "closed"
        ]

    async def open_blockers(self, number: int) -> Sequence[str]:
        links = await self.api.get_all(f"{self.path}/issues/{number}/links", _Link)
        return [one.reference for one in links if (one.link_type, one.state) == ("is_blocked_by", "opened")]

    async def can_write(self, person: Person) -> bool:
        """False for a bot. A service account may have any name, so its profile is asked."""
        member = await self.writer(person)
        return member is not None and not (await self.api.get(f"/users/{member.id}", Account)).bot

    async def comments(self, conversation: Conversation) -> Sequence[Comment]:
        if conversation.kind == "issue":
            notes = await self.notes(conversation)
        else:
            discussions = await self.discussions(conversation.number)
            notes = [note for one in discussions if not self.is_review_thread(one) for note in one.notes]
        return [
            note.read(self.us) for note in sorted(notes, key=lambda note: note.id) if note.is_public_comment
        ]

    async def add_comment(self, conversation: Conversation, body: str) -> Comment:
        return (
            await self.api.write("POST", f"{self.path_of(conversation)}/notes", NoteReply, {"body": body})
        ).read(self.us)

    async def edit_comment(self, conversation: Conversation, comment: int, body: str) -> None:
        await self.api.request("PUT", f"{self.path_of(conversation)}/notes/{comment}", json={"body": body})

    async def delete_comment(self, conversation: Conversation, comment: int) -> None:
        await self.api.request("DELETE", f"{self.path_of(conversation)}/notes/{comment}")

    async def add_reaction(self, conversation: Conversation, comment: int) -> None:
        path = f"{self.path_of(conversation)}/notes/{comment}/award_emoji"
        await self.api.request("POST", path, json={"name": "eyes"})

    async def add_label(self, conversation: Conversation, label: str) -> None:
        known = await self.api.get_all(f"{self.path}/labels", WithName, {"search": label, **PER_PAGE})
        if label not in (one.name for one in known):
            wanted = spec_of(label).as_json()
            await self.api.request("POST", f"{self.path}/labels", json=wanted, accept=(409,))
        await self.api.request("PUT", self.path_of(conversation), json={"add_labels": label})

    async def remove_label(self, conversation: Conversation, label: str) -> None:
        path = self.path_of(conversation)
        spellings = [
            one for one in (await self.api.get(path, Issuable)).labels if one.casefold() == label.casefold()
        ]
        if spellings:
            await self.api.request("PUT", path, json={"remove_labels": ",".join(spellings)})

    async def close_issue(self, number: int) -> None:
        await self.api.request("PUT", f"{self.path}/issues/{number}", json={"state_event": "close"})

    async def download_picture(self, url: str) -> bytes | None:
        """Whatever project the address names, only this one's uploads are asked for."""
        upload = re.fullmatch(_UPLOAD.format(url=re.escape(self.api.settings.url)), url[:2000])
        if upload is None or "%2f" in upload[2].lower():
            return None
        return await self.api.download_picture(f"{self.api.url}{self.path}/uploads/{upload[1]}/{upload[2]}")

    async def updated_since(self, since: float) -> Sequence[UpdatedConversation]:
        query = {"updated_after": datetime.fromtimestamp(since, UTC).isoformat(), "scope": "all", **PER_PAGE}
        return [
            UpdatedConversation(Conversation(kind, one.iid), one.updated_at.timestamp(), one.is_ready, one)
            for kind, path in _LISTS.items()
            for one in await self.api.get_all(f"{self.path}/{path}", Issuable, query)
        ]

    async def ready_issues(self) -> Sequence[int]:
        # The filter takes a label by its exact spelling.
        labels = await self.api.get_all(f"{self.path}/labels", WithName, {"search": READY_LABEL, **PER_PAGE})
        return [
            issue.iid
            for name in {label.name for label in labels if label.name.casefold() == READY_LABEL}
            for issue in await self.api.get_all(
                f"{self.path}/issues",
                Issuable,
                {"state": "opened", "labels": name, "scope": "all", **PER_PAGE},
            )
        ]
