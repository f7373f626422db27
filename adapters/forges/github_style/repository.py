"""The methods of `Tracker` and `CodeHost` that are the same requests on GitHub and Gitea."""

from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel

from adapters.forges.github_style.models import Blocker, IssueReply, PullReply, WithBody
from adapters.forges.http import Api, Params, segment
from adapters.forges.models import CommentReply, FileReply, Us, label_names, nested
from adapters.forges.permissions import get_membership
from adapters.forges.protocol import NotFound
from policy.model.forge import ANY_WRITER, Comment, Conversation, Issue, Person, PullDetails


class _Permission(BaseModel):
    permission: str
    user_id: int | None = nested("user", "id", default=None)


class GitHubStyleRepository:
    """The requests about one repository. A pull request's comments have the same routes as an issue's."""

    api: Api
    us: Us
    name: str
    path: str
    comments_query: Params | None = None

    async def role_of(self, person: Person) -> Literal["admin", "write"] | None:
        if person == ANY_WRITER:
            return "write"
        if not person.login:
            return None
        path = f"{self.path}/collaborators/{segment(person.login)}/permission"
        found = await get_membership(self.api, self.path, lambda: self.api.get(path, _Permission))
        if found is None or not person.has_id(found.user_id):
            return None
        if found.permission in ("admin", "owner"):
            return "admin"
        return "write" if found.permission == "write" else None

    async def can_write(self, person: Person) -> bool:
        return await self.role_of(person) is not None

    async def issue(self, number: int) -> Issue:
        found = await self.api.get(f"{self.path}/issues/{number}", IssueReply)
        if found.pull_request is not None:
            raise NotFound(f"#{number} in {self.name} is a pull request, not an issue.")
        return Issue(
            number=found.number,
            title=found.title,
            body=found.body or "",
            author=self.us.person(found.user),
            open=found.state == "open",
            labels=label_names(found.labels),
            url=found.html_url,
            type=found.type.name if found.type else None,
        )

    def reference(self, blocker: Blocker) -> str:
        repository = blocker.repository_url.rpartition("/repos/")[2] or blocker.repository
        return f"{'' if repository.casefold() == self.name.casefold() else repository}#{blocker.number}"

    async def comments(self, conversation: Conversation) -> Sequence[Comment]:
        path = f"{self.path}/issues/{conversation.number}/comments"
        return [one.read(self.us) for one in await self.api.get_all(path, CommentReply, self.comments_query)]

    async def add_comment(self, conversation: Conversation, body: str) -> Comment:
        path = f"{self.path}/issues/{conversation.number}/comments"
        return (await self.api.write("POST", path, CommentReply, {"body": body})).read(self.us)

    async def edit_comment(self, conversation: Conversation, comment: int, body: str) -> None:
        await self.api.request("PATCH", f"{self.path}/issues/comments/{comment}", json={"body": body})

    async def delete_comment(self, conversation: Conversation, comment: int) -> None:
        await self.api.request("DELETE", f"{self.path}/issues/comments/{comment}")

    async def add_reaction(self, conversation: Conversation, comment: int) -> None:
        path = f"{self.path}/issues/comments/{comment}/reactions"
        await self.api.request("POST", path, json={"content": "eyes"})

    async def default_branch_file(self, path: str) -> bytes | None:
        try:
            return (await self.api.get(f"{self.path}/contents/{segment(path)}", FileReply)).content
        except NotFound:
            return None

    async def pull_details(self, number: int) -> PullDetails:
        return (await self.api.get(f"{self.path}/pulls/{number}", PullReply)).details(self.us)

    async def open_pull_at(self, commit: str) -> int | None:
        async for page in self.api.pages(f"{self.path}/pulls", list[PullReply], {"state": "open"}):
            if found := next((each for each in page if each.head == commit), None):
                return found.number
        return None

    async def pull_body(self, number: int) -> str:
        return (await self.api.get(f"{self.path}/pulls/{number}", WithBody)).body or ""

    async def edit_pull(self, number: int, *, body: str) -> None:
        await self.api.request("PATCH", f"{self.path}/pulls/{number}", json={"body": body})

    async def request_review(self, number: int, reviewer: str) -> None:
        team = reviewer.partition("/")[2]
        wanted = {"team_reviewers": [team]} if team else {"reviewers": [reviewer]}
        await self.api.request("POST", f"{self.path}/pulls/{number}/requested_reviewers", json=wanted)

    async def close_pull(self, number: int) -> None:
        await self.api.request("PATCH", f"{self.path}/pulls/{number}", json={"state": "closed"})
