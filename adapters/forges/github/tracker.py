"""The `Tracker` for GitHub."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from pydantic import BaseModel

from adapters.forges.github import queries
from adapters.forges.github.attachments import fetch_attachment
from adapters.forges.github.installation import GitHubRepository
from adapters.forges.github.models import Connection
from adapters.forges.github.polling import Poll
from adapters.forges.github_style.models import Blocker
from adapters.forges.http import PER_PAGE, segment
from adapters.forges.labels import spec_of
from adapters.forges.models import IssueEvent, User, WithId, WithName, label_names, latest_labelling
from adapters.forges.protocol import ForgeError, NotFound, Watched
from policy.model.events import ForgeEvent
from policy.model.forge import Conversation, Duplicate, Edit, LabelEvent


class _Edit(BaseModel):
    at: datetime
    by: User | None


class _History(BaseModel):
    createdAt: datetime
    bodies: Connection[_Edit]
    titles: Connection[_Edit]


class _Visibility(WithId):
    isMinimized: bool


class _ClosingPull(BaseModel):
    url: str
    title: str
    state: str


class GitHubTracker(GitHubRepository):
    """The `Tracker` for one GitHub repository."""

    async def last_label_event(self, conversation: Conversation, label: str) -> LabelEvent | None:
        events = await self.api.get_all(
            f"{self.path}/issues/{conversation.number}/events", IssueEvent, PER_PAGE
        )
        return latest_labelling((one for one in events if one.kind == "labeled"), label, self.us)

    async def edits(self, conversation: Conversation) -> Sequence[Edit] | None:
        query = queries.EDITS_OF_ISSUE if conversation.kind == "issue" else queries.EDITS_OF_PULL
        try:
            history = await self.api.query(query, _History, "repository", "on", number=conversation.number)
        except NotFound:
            raise  # The caller has just read the issue, so GraphQL lags behind REST.
        except ForgeError:
            return None
        if history.bodies.has_more or history.titles.has_more:
            return None
        bodies = history.bodies.nodes
        # Newest first. Once a body is edited, its first version is listed as an edit too.
        if len(bodies) > 1 and bodies[-1].at == history.createdAt:
            bodies = bodies[:-1]
        edits = sorted([*reversed(bodies), *history.titles.nodes], key=lambda edit: edit.at)
        return [Edit(editor=self.us.person(edit.by), at=edit.at.timestamp()) for edit in edits]

    async def hidden_comments(self, conversation: Conversation) -> Sequence[int]:
        query = queries.HIDDEN_ON_ISSUE if conversation.kind == "issue" else queries.HIDDEN_ON_PULL
        path = ("repository", "on", "comments")
        found = await self.api.query_all(query, _Visibility, *path, number=conversation.number)
        return [comment.id for comment in found if comment.isMinimized]

    async def closing_pulls(self, number: int) -> Sequence[Duplicate]:
        """One in a repository that we may not read is null."""
        path = "repository", "issue", "closedByPullRequestsReferences"
        pulls = await self.api.query(
            queries.CLOSING_PULLS, Connection[_ClosingPull | None], *path, number=number
        )
        return [
            Duplicate(id=one.url, title=one.title, is_merged=one.state == "MERGED")
            for one in pulls.nodes
            if one and one.state != "CLOSED"
        ]

    async def open_blockers(self, number: int) -> Sequence[str]:
        try:
            blockers = await self.api.get_all(
                f"{self.path}/issues/{number}/dependencies/blocked_by", Blocker, PER_PAGE
            )
        except NotFound:  # Older Enterprise Servers have no dependencies.
            return []
        return [self.reference(blocker) for blocker in blockers if blocker.state == "open"]

    async def add_label(self, conversation: Conversation, label: str) -> None:
        """GitHub itself would make a missing label, but in grey and with no description."""
        if not self.api.labels:
            self.api.labels = set(
                label_names(await self.api.get_all(f"{self.path}/labels", WithName, PER_PAGE))
            )
        if label.casefold() not in self.api.labels:
            wanted = spec_of(label).as_json(colour_prefix="")
            await self.api.request("POST", f"{self.path}/labels", json=wanted, accept=(422,))
            self.api.labels.add(label.casefold())
        await self.api.request(
            "POST", f"{self.path}/issues/{conversation.number}/labels", json={"labels": [label]}
        )

    async def remove_label(self, conversation: Conversation, label: str) -> None:
        with suppress(NotFound):
            await self.api.request(
                "DELETE", f"{self.path}/issues/{conversation.number}/labels/{segment(label)}"
            )

    async def close_issue(self, number: int) -> None:
        closed = {"state": "closed", "state_reason": "completed"}
        await self.api.request("PATCH", f"{self.path}/issues/{number}", json=closed)

    async def download_picture(self, url: str) -> bytes | None:
        return await fetch_attachment(self.api, url)

    async def poll(self, cursor: str | None, watched: Watched) -> tuple[Sequence[ForgeEvent], str]:
        return await Poll(self.api, cursor).run(watched)
