"""The `Tracker` for Gitea."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from urllib.parse import unquote

from pydantic import BaseModel

from adapters.forges.by_token.polling import TokenTracker, UpdatedConversation
from adapters.forges.gitea.repository import LIMIT, GiteaRepository, Named
from adapters.forges.github_style.models import Blocker, IssueReply
from adapters.forges.http import Website
from adapters.forges.labels import spec_of
from adapters.forges.models import User, latest_labelling
from adapters.forges.protocol import ForgeError, NotFound
from policy.model.forge import READY_LABEL, Conversation, Duplicate, Edit, LabelEvent

_ATTACHMENT = r"(?:{url})?(?:/?|/[\w.-]+/[\w.-]+/)attachments/([0-9a-f-]{{36}})"
_ADDED = "1"
# The name that is shown can be any that a person chooses. The picture's address has the login.
_HISTORY_ENTRY = re.compile(
    r'<img [^>]*?src="[^"]*/user/avatar/([^/"]+)/\d+".*<relative-time [^>]*datetime="([^"]+)"'
)


class _Version(BaseModel):
    value: int
    name: str


class _History(BaseModel):
    results: list[_Version] | None


class GiteaTracker(GiteaRepository, TokenTracker):
    """The `Tracker` for one Gitea repository."""

    async def last_label_event(self, conversation: Conversation, label: str) -> LabelEvent | None:
        events = await self.timeline(conversation.number)
        return latest_labelling((one for one in events if one.body == _ADDED), label, self.us)

    async def edits(self, conversation: Conversation) -> Sequence[Edit] | None:
        number = conversation.number
        bodies = await self._body_edits(number)
        # Only the author and people with write access can edit, so a writer's issue has no stranger's edit.
        if bodies is None:
            found = await self.api.get(f"{self.path}/issues/{number}", IssueReply)
            if not await self.can_write(self.us.person(found.user)):
                return None
        titles = [
            Edit(editor=self.us.person(event.actor), at=event.created_at.timestamp())
            for event in await self.timeline(number)
            if event.kind == "change_title"
        ]
        return sorted([*(bodies or ()), *titles], key=lambda edit: edit.at)

    async def closing_pulls(self, number: int) -> Sequence[Duplicate]:
        found = {
            one.url: Duplicate(id=one.url, title=one.title, is_merged=one.merged)
            for one in await self.timeline(number)
            if one.ref_action == "closes" and one.merged is not None and (one.merged or one.state == "open")
        }
        return list(found.values())

    async def open_blockers(self, number: int) -> Sequence[str]:
        try:
            blockers = await self.get_all_numbered(f"{self.path}/issues/{number}/dependencies", Blocker)
        except NotFound:  # Dependencies are switched off.
            return []
        return [self.reference(blocker) for blocker in blockers if blocker.state == "open"]

    async def add_label(self, conversation: Conversation, label: str) -> None:
        known = _named(label, await self.own_labels()) or _named(label, await self.organisation_labels())
        wanted = spec_of(label).as_json()
        found = known[0] if known else await self.api.write("POST", f"{self.path}/labels", Named, wanted)
        await self.api.request(
            "POST", f"{self.path}/issues/{conversation.number}/labels", json={"labels": [found.id]}
        )

    async def remove_label(self, conversation: Conversation, label: str) -> None:
        labels = f"{self.path}/issues/{conversation.number}/labels"
        for found in _named(label, await self.api.get_all(labels, Named)):
            await self.api.request("DELETE", f"{labels}/{found.id}")

    async def close_issue(self, number: int) -> None:
        await self.api.request("PATCH", f"{self.path}/issues/{number}", json={"state": "closed"})

    async def download_picture(self, url: str) -> bytes | None:
        own = self.api.settings.url
        attachment = re.fullmatch(_ATTACHMENT.format(url=re.escape(own)), url)
        return await self.api.download_picture(f"{own}/attachments/{attachment[1]}") if attachment else None

    async def updated_since(self, since: float) -> Sequence[UpdatedConversation]:
        query = {"state": "all", "since": datetime.fromtimestamp(int(since), UTC).isoformat(), **LIMIT}
        return [
            UpdatedConversation(one.conversation, one.updated_at.timestamp(), one.is_ready, one)
            for one in await self.api.get_all(f"{self.path}/issues", IssueReply, query)
        ]

    async def ready_issues(self) -> Sequence[int]:
        own = _named(READY_LABEL, await self.own_labels())
        shared = _named(READY_LABEL, await self.organisation_labels())
        if not own and not shared:
            return []
        # The filter knows only the repository's own labels, and only by their exact spelling.
        by_label = {"labels": own[0].name} if len(own) == 1 and not shared else {}
        query = {"state": "open", "type": "issues", **by_label, **LIMIT}
        issues = await self.api.get_all(f"{self.path}/issues", IssueReply, query)
        return [one.number for one in issues if one.is_ready]

    async def _body_edits(self, number: int) -> list[Edit] | None:
        """Read from the page's "edited" menu, as the API has none. None if private, since pages take no token."""
        try:
            async with self.api.anonymous(self.web_url) as web:
                history = await Website(web).get(
                    f"/issues/{number}/content-history/list", _History, {"comment_id": 0}
                )
        except ForgeError:
            return None
        edits = []
        # The first edit also records the first version.
        for version in sorted(history.results or (), key=lambda version: version.value)[1:]:
            entry = _HISTORY_ENTRY.match(version.name)
            if entry is None:
                return None
            editor = self.us.person(User(login=unquote(entry[1])))
            edits.append(Edit(editor=editor, at=datetime.fromisoformat(entry[2]).timestamp()))
        return edits


def _named(name: str, labels: list[Named]) -> list[Named]:
    return [label for label in labels if label.name.casefold() == name.casefold()]
