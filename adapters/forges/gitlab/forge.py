"""The `Forge` for GitLab."""

import re
from collections import deque
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import ClassVar

import httpx

from adapters.forges.by_token.api import TokenApi, TokenForge
from adapters.forges.gitlab.code_host import GitLabCodeHost
from adapters.forges.gitlab.project import DEVELOPER, ProjectReply, find_person
from adapters.forges.gitlab.tracker import GitLabTracker
from adapters.forges.gitlab.webhooks import parse_webhook
from adapters.forges.http import PER_PAGE, segment
from adapters.forges.models import User
from adapters.forges.protocol import CodeHost, Tracker, TransientForgeError
from policy.ci.definition import GITLAB_FILE
from policy.model.events import ForgeEvent
from policy.model.forge import Address, Person

# Most replies name a user without saying whether it is a bot, but GitLab names its own by a pattern.
_BOT_NAME = re.compile(r"(?:project|group)_\d+_bot|service_account_|(?:alert|support|visual-review)-bot$")


class _GitLabApi(TokenApi):
    api_path = "/api/v4"
    remedy = "The token needs the api scope, and its account the Developer role or, to merge, Maintainer."

    def is_bot(self, user: User) -> bool:
        return bool(_BOT_NAME.match(user.login))

    def error(self, response: httpx.Response) -> Exception:
        error = super().error(response)
        # Someone else was writing to the same record.
        is_locked = response.status_code == 409 and b"Resource lock" in response.content
        return TransientForgeError(str(error)) if is_locked else error

    def path_of(self, repository: str) -> str:
        return f"/projects/{segment(repository)}"


class GitLab(TokenForge):
    """The `Forge` for gitlab.com or a self-managed GitLab."""

    api_class = _GitLabApi
    issue_path = r"/((?:\w[\w.+-]*/)+?\w[\w.+-]*)(?:/-)?/(?:issues|work_items)/([1-9]\d{0,8})"
    code_owner_files: ClassVar[tuple[str, ...]] = ("CODEOWNERS", "docs/CODEOWNERS", ".gitlab/CODEOWNERS")
    ci_files: ClassVar[tuple[str, ...]] = (GITLAB_FILE,)
    ci_folders: ClassVar[tuple[str, ...]] = ()
    pull_prefix = "!"
    authorize_path = "/oauth/authorize"
    access_token_path = "/oauth/token"
    authorize_query = (("response_type", "code"), ("scope", "read_user"))

    @cached_property
    def _own_pipelines(self) -> deque[tuple[str, str]]:
        """The commit and state of each pipeline that our own status made, until its event has come."""
        return deque(maxlen=1000)

    def parse_webhook(self, headers: Mapping[str, str], body: bytes) -> ForgeEvent:
        return parse_webhook(self, self._own_pipelines, headers, body)

    def suggestion_language(self, lines: int) -> str | None:
        return f"suggestion:-{lines - 1}+0"

    def tracker(self, repository: str) -> Tracker:
        return GitLabTracker(self.api, repository, self.code_host(repository))

    def code_host(self, repository: str) -> CodeHost:
        return GitLabCodeHost(self.api, repository, self._own_pipelines)

    async def repositories(self) -> Sequence[str]:
        query = {"min_access_level": DEVELOPER, "archived": "false", "simple": "true", **PER_PAGE}
        return [one.path_with_namespace for one in await self.api.get_all("/projects", ProjectReply, query)]

    async def address(self, name: str, id: int | None = None) -> Address:
        found = await self.api.get(self.api.path_of(str(id or name)), ProjectReply)
        return Address(
            id=found.id,
            name=found.path_with_namespace,
            url=found.web_url,
            default_branch=found.default_branch,
        )

    async def person(self, who: Person) -> Person | None:
        return await find_person(self.api, who)
