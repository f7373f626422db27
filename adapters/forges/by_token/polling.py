"""Polling for GitLab and Gitea: finds the changes whose webhooks were lost, by comparing digests of replies."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass, replace
from email.utils import parsedate_to_datetime
from typing import Unpack

from pydantic import BaseModel, ValidationError

from adapters.forges.by_token.api import TokenApi
from adapters.forges.by_token.repository import TokenRepository
from adapters.forges.events import Wake, after_update, poll_digest, poll_item
from adapters.forges.protocol import CodeHost, NotFound, Watched
from policy.model.events import ForgeEvent, Topic
from policy.model.forge import Conversation

_OVERLAP = 120
"""Seconds by which an update's time may lag behind the update."""
_POLLS_BETWEEN_RECOUNTS = 10


@dataclass(frozen=True, slots=True)
class UpdatedConversation:
    """An issue or a pull request in a listing of recent updates."""

    conversation: Conversation
    at: float
    is_ready: bool
    state: BaseModel
    """The whole entry of the listing, which is compared too because its time is coarse."""


class TokenTracker(TokenRepository, ABC):
    """The base class of a `Tracker` that is polled this way. A subclass supplies the listings."""

    def __init__(self, api: TokenApi, name: str, host: CodeHost) -> None:
        super().__init__(api, name)
        self.host = host

    @abstractmethod
    async def updated_since(self, since: float) -> Sequence[UpdatedConversation]: ...

    @abstractmethod
    async def ready_issues(self) -> Sequence[int]: ...

    async def hidden_comments(self, conversation: Conversation) -> Sequence[int]:
        """Neither forge folds a comment."""
        return ()

    async def poll(self, cursor: str | None, watched: Watched) -> tuple[Sequence[ForgeEvent], str]:
        return await _Poll(self).run(cursor, watched)


class _Cursor(BaseModel):
    since: float
    digests: dict[str, str] = {}
    ready: set[int] = set()
    polls: int = 0


class _Poll:
    """One poll of one repository."""

    def __init__(self, tracker: TokenTracker) -> None:
        self._tracker, self._api, self._host = tracker, tracker.api, tracker.host
        self._before: dict[str, str] = {}
        self._digests: dict[str, str] = {}
        self._items: list[ForgeEvent] = []

    async def run(self, cursor: str | None, watched: Watched) -> tuple[Sequence[ForgeEvent], str]:
        try:
            state = _Cursor.model_validate_json(cursor or "")
        except ValidationError:
            state = _Cursor(since=await self._forge_time())
        self._before = state.digests
        await self._check_conversations(state)
        if state.polls == 0 or (state.ready and state.polls % _POLLS_BETWEEN_RECOUNTS == 0):
            await self._recount_ready(state)
        await self._check_watched(watched)
        state.digests, state.polls = self._digests, state.polls + 1
        return self._items, state.model_dump_json()

    async def _forge_time(self) -> float:
        date = (await self._api.request("GET", "/user")).headers.get("date")
        return parsedate_to_datetime(date).timestamp() if date else self._api.clock()

    async def _check_conversations(self, state: _Cursor) -> None:
        for one in await self._tracker.updated_since(state.since - _OVERLAP):
            kind, number = one.conversation.kind, one.conversation.number
            state.since = max(state.since, one.at)
            if not self._differs(f"listed {kind} {number}", one.state):
                continue
            self._report(
                **after_update(one.conversation, is_ready=one.is_ready, is_first_poll=not state.polls)
            )
            if kind == "issue":
                (state.ready.add if one.is_ready else state.ready.discard)(number)

    async def _recount_ready(self, state: _Cursor) -> None:
        """Lists all ready issues again, since one that was deleted is in no list of updates."""
        ready = set(await self._tracker.ready_issues())
        for number in sorted(ready ^ state.ready):
            self._report(topics=Topic.ISSUE | Topic.COMMENTS, issue=number, may_start=number in ready)
        state.ready = ready

    async def _check_watched(self, watched: Watched) -> None:
        pull_of: dict[str, int] = {}
        for number in sorted(watched.pulls):
            if await self._changed(f"pull {number}", self._pull(number, pull_of)):
                self._report(topics=Topic.PULL | Topic.REVIEWS | Topic.COMMENTS, pull=number)
        for commit in sorted(watched.commits_awaiting_ci):
            if await self._changed(f"ci {commit}", self._host.checks(commit, pull_of.get(commit))):
                self._report(topics=Topic.CI, commit=commit)
        for branch in sorted(watched.base_branches):
            if await self._changed(f"head {branch}", self._tracker.branch_head(branch)):
                self._report(topics=Topic.BASE, branch=branch)
            if await self._changed(f"rules {branch}", self._host.rules(branch)):
                self._report(topics=Topic.RULES | Topic.PULL, branch=branch)

    async def _pull(self, number: int, pull_of: dict[str, int]) -> object:
        pull = await self._host.pull(number)
        pull_of[pull.head] = number
        # The order of a set differs from one process to the next.
        return replace(pull, labels=frozenset()), sorted(pull.labels), await self._host.reviews(number)

    async def _changed(self, subject: str, reading: Awaitable[object]) -> bool:
        try:
            return self._differs(subject, await reading)
        except NotFound:
            return self._differs(subject, None)

    def _differs(self, subject: str, value: object) -> bool:
        self._digests[subject] = poll_digest(value)
        return self._digests[subject] != self._before.get(subject)

    def _report(self, **wake: Unpack[Wake]) -> None:
        self._items.append(poll_item(self._api.forge, self._tracker.name, wake))
