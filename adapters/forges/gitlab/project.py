"""One project's part of the API."""

from pydantic import BaseModel

from adapters.forges.by_token.account import Account
from adapters.forges.events import has_command
from adapters.forges.gitlab.shapes import DEVELOPER, PER_PAGE, Note, User, person
from adapters.forges.http import segment
from adapters.forges.protocol import NotFound
from policy.forge import Conversation

OLDEST_FIRST = {"order_by": "created_at", "sort": "asc", **PER_PAGE}


class Discussion(BaseModel):
    id: str
    notes: list[Note]


class Member(BaseModel):
    id: int
    access_level: int
    state: str
    membership_state: str = "active"

    @property
    def may_push(self) -> bool:
        return self.access_level >= DEVELOPER and self.state == self.membership_state == "active"


class _Commit(BaseModel):
    id: str


class Branch(BaseModel):
    commit: _Commit
    protected: bool
    developers_can_merge: bool = False


class InProject:
    def __init__(self, api: Account, name: str) -> None:
        self.api = api
        self.us = api.forge.us
        self.name = name
        self.path = f"/projects/{segment(name)}"

    def path_of(self, conversation: Conversation) -> str:
        return f"{self.path}/{'issues' if conversation.kind == 'issue' else 'merge_requests'}/{conversation.number}"

    async def writer(self, login: str) -> Member | None:
        users = await self.api.get("/users", list[User], {"username": login}) if login else []
        if not users:
            return None
        try:
            member = await self.api.get(f"{self.path}/members/all/{users[0].id}", Member)
        except NotFound:
            return None
        return member if member.may_push else None

    async def branch(self, name: str) -> Branch:
        return await self.api.get(f"{self.path}/repository/branches/{segment(name)}", Branch)

    async def notes(self, conversation: Conversation) -> list[Note]:
        found = await self.api.get_all(f"{self.path_of(conversation)}/notes", Note, OLDEST_FIRST)
        return sorted(found, key=lambda note: note.id)

    async def discussions(self, number: int) -> list[Discussion]:
        return await self.api.get_all(
            f"{self.path}/merge_requests/{number}/discussions", Discussion, PER_PAGE
        )

    def is_review_thread(self, discussion: Discussion) -> bool:
        """A reply turns any comment into a thread. One that we or a command began stays a conversation."""
        first = discussion.notes[0]
        if not first.is_said_openly or first.type not in ("DiffNote", "DiscussionNote"):
            return False
        return first.type == "DiffNote" or not (
            person(self.us, first.author).is_us or has_command(first.body)
        )
