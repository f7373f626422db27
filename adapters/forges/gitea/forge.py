"""The `Forge` for Gitea."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from pydantic import BaseModel

from adapters.forges.by_token.api import TokenApi, TokenForge
from adapters.forges.gitea.code_host import GiteaCodeHost
from adapters.forges.gitea.repository import LIMIT, RepositoryReply
from adapters.forges.gitea.tracker import GiteaTracker
from adapters.forges.gitea.webhooks import parse_webhook
from adapters.forges.http import parse, segment
from adapters.forges.models import User
from adapters.forges.protocol import CodeHost, Tracker
from policy.ci.definition import WORKFLOW_FOLDERS
from policy.model.events import ForgeEvent
from policy.model.forge import Address, Person

_ACTIONS_USER = -2


class _GiteaApi(TokenApi):
    api_path = "/api/v1"
    remedy = (
        "The account needs the Administrator role in the repository, and its token the scopes "
        "write:repository, write:issue, read:organization and read:user."
    )

    def is_bot(self, user: User) -> bool:
        return user.id == _ACTIONS_USER

    def path_of(self, repository: str) -> str:
        return "/repos/" + "/".join(map(segment, repository.split("/", 1)))


class _UserSearch(BaseModel):
    data: list[User] | None = None


class Gitea(TokenForge):
    """The `Forge` for a Gitea server."""

    api_class = _GiteaApi
    code_owner_files: ClassVar[tuple[str, ...]] = ("CODEOWNERS", "docs/CODEOWNERS", ".gitea/CODEOWNERS")
    code_owners_use_regexes = True
    ci_folders: ClassVar[tuple[str, ...]] = WORKFLOW_FOLDERS
    authorize_query = (("response_type", "code"), ("scope", "read:user"))

    def parse_webhook(self, headers: Mapping[str, str], body: bytes) -> ForgeEvent:
        return parse_webhook(self, headers, body)

    def suggestion_language(self, lines: int) -> str | None:
        return None

    def tracker(self, repository: str) -> Tracker:
        return GiteaTracker(self.api, repository, self.code_host(repository))

    def code_host(self, repository: str) -> CodeHost:
        return GiteaCodeHost(self.api, repository)

    async def repositories(self) -> Sequence[str]:
        listed = await self.api.get_all("/user/repos", RepositoryReply, LIMIT)
        return [one.full_name for one in listed if one.may_push and one.has_issues and not one.archived]

    async def address(self, name: str, id: int | None = None) -> Address:
        path = f"/repositories/{id}" if id else self.api.path_of(name)
        return (await self.api.get(path, RepositoryReply)).address()

    async def person(self, who: Person) -> Person | None:
        """An account whose visibility is private cannot be found."""
        if who.id:
            found = (await self.api.get("/users/search", _UserSearch, {"uid": who.id})).data or ()
            return next((self.api.us.person(user) for user in found if user.id == who.id), None)
        response = await self.api.request("GET", f"/users/{segment(who.login)}", accept=(307, 404))
        if response.status_code == 307:  # The account was renamed, and nobody has taken the login since.
            renamed = response.headers.get("location", "").rpartition("/")[2]
            response = await self.api.request("GET", f"/users/{segment(renamed)}", accept=(404,))
        return self.api.us.person(parse(User, response.content)) if response.is_success else None
