"""The models and the requests about one project that GitLab's tracker, code host and onboarding share."""

from datetime import datetime

from pydantic import BaseModel

from adapters.forges.by_token.api import TokenApi
from adapters.forges.by_token.repository import TokenRepository
from adapters.forges.events import has_command
from adapters.forges.http import PER_PAGE, segment
from adapters.forges.models import CommentReply, User, nested
from adapters.forges.permissions import get_membership
from adapters.forges.protocol import NotFound
from policy.model.forge import ANY_WRITER, READY_LABEL, Conversation, Person

DEVELOPER, MAINTAINER = 30, 40
OLDEST_FIRST = {"order_by": "created_at", "sort": "asc", **PER_PAGE}


class Issuable(BaseModel):
    """An issue or a merge request."""

    iid: int
    title: str
    description: str | None = None
    state: str
    labels: list[str] = []
    author: User | None = None
    web_url: str
    updated_at: datetime
    user_notes_count: int = 0
    """Read only so that a new comment changes the digest that a poll compares."""
    confidential: bool = False
    issue_type: str | None = None

    @property
    def label_names(self) -> frozenset[str]:
        return frozenset(label.casefold() for label in self.labels)

    @property
    def is_ready(self) -> bool:
        return self.state == "opened" and READY_LABEL in self.label_names


class NoteReply(CommentReply):
    """A comment, or a system note that records an event."""

    type: str | None = None
    body: str
    system: bool
    internal: bool = False
    resolved: bool | None = None
    resolved_by: User | None = None
    new_path: str | None = nested("position", "new_path", default=None)
    new_line: int | None = nested("position", "new_line", default=None)
    old_line: int | None = nested("position", "old_line", default=None)
    head_sha: str | None = nested("position", "head_sha", default=None)
    base_sha: str | None = nested("position", "base_sha", default=None)

    @property
    def is_public_comment(self) -> bool:
        """What an internal note says must not reach a merge request through an agent."""
        return not self.system and not self.internal


class ProjectReply(BaseModel):
    """A project, with its merge settings."""

    id: int
    path_with_namespace: str
    default_branch: str | None = None
    web_url: str
    visibility: str = "private"
    archived: bool = False
    merge_requests_access_level: str = "enabled"
    merge_method: str = "merge"
    squash_option: str = "default_off"
    squash_commit_template: str | None = None
    merge_commit_template: str | None = None
    only_allow_merge_if_pipeline_succeeds: bool | None = False
    merge_trains_enabled: bool | None = False


class Discussion(BaseModel):
    """A thread of notes on a merge request."""

    id: str
    notes: list[NoteReply]


class Account(BaseModel):
    """An account's profile, which alone says whether it is a bot."""

    bot: bool = False


class Member(BaseModel):
    """An account's membership of a project or a group."""

    id: int
    access_level: int
    state: str
    membership_state: str = "active"

    @property
    def may_push(self) -> bool:
        return self.access_level >= DEVELOPER and self.state == self.membership_state == "active"


async def find_person(api: TokenApi, who: Person) -> Person | None:
    if not who.id:
        users = await api.get("/users", list[User], {"username": who.login}) if who.login else []
        return api.us.person(users[0]) if users else None
    try:
        return api.us.person(await api.get(f"/users/{who.id}", User))
    except NotFound:
        return None


class GitLabProject(TokenRepository):
    """The base class of GitLab's tracker and code host."""

    branches_path = "/repository/branches"

    def path_of(self, conversation: Conversation) -> str:
        return f"{self.path}/{'issues' if conversation.kind == 'issue' else 'merge_requests'}/{conversation.number}"

    def statuses_path(self, commit: str) -> str:
        return f"{self.path}/repository/commits/{segment(commit)}/statuses"

    async def writer(self, who: Person) -> Member | None:
        if who == ANY_WRITER:
            return Member(id=0, access_level=DEVELOPER, state="active")
        found = who if who.id else await find_person(self.api, who)
        if found is None:
            return None
        path = f"{self.path}/members/all/{found.id}"
        member = await get_membership(self.api, self.path, lambda: self.api.get(path, Member))
        return member if member and member.may_push else None

    async def notes(self, conversation: Conversation) -> list[NoteReply]:
        found = await self.api.get_all(f"{self.path_of(conversation)}/notes", NoteReply, OLDEST_FIRST)
        return sorted(found, key=lambda note: note.id)

    async def discussions(self, number: int) -> list[Discussion]:
        return await self.api.get_all(
            f"{self.path}/merge_requests/{number}/discussions", Discussion, PER_PAGE
        )

    def is_review_thread(self, discussion: Discussion) -> bool:
        """A reply turns any comment into a thread. One that we or a command began stays a conversation."""
        first = discussion.notes[0]
        if not first.is_public_comment or first.type not in ("DiffNote", "DiscussionNote"):
            return False
        return first.type == "DiffNote" or not (self.us.person(first.author).is_us or has_command(first.body))
