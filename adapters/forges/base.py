"""The part of the `Forge` protocol that all forges share: issue URLs, and logging in with OAuth."""

import re
from typing import ClassVar
from urllib.parse import urlencode

import httpx
from pydantic import BaseModel

from adapters.forges.http import Api, Rejected, open_client, parse
from adapters.forges.models import User
from adapters.forges.protocol import Forbidden
from adapters.forges.settings import ForgeSettings
from policy.model.forge import Person
from sandbox.network import Network


class _Grant(BaseModel):
    access_token: str | None = None
    error_description: str = "no reason was given."


class BaseForge:
    """The base class of every forge adapter. The defaults suit GitHub and Gitea."""

    issue_path: ClassVar[str] = r"/([\w.-]+/[\w.-]+)/issues/([1-9]\d{0,8})"
    """A pattern whose groups are the repository and the number."""
    pull_prefix: ClassVar[str] = "#"
    code_owner_files: ClassVar[tuple[str, ...]] = (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS")
    code_owners_use_regexes: ClassVar[bool] = False
    ci_files: ClassVar[tuple[str, ...]] = ()
    ci_folders: ClassVar[tuple[str, ...]] = (".github/workflows",)
    authorize_path: ClassVar[str] = "/login/oauth/authorize"
    access_token_path: ClassVar[str] = "/login/oauth/access_token"
    authorize_query: ClassVar[tuple[tuple[str, str], ...]] = ()

    def __init__(
        self, name: str, settings: ForgeSettings, network: Network, client: httpx.AsyncClient
    ) -> None:
        self.name = name
        self.settings = settings
        self._network = network
        self._client = client
        self.webhook_secret = settings.webhook_secret.get_secret_value() if settings.webhook_secret else ""

    def parse_issue_url(self, url: str) -> tuple[str, int] | None:
        issue_url = rf"{re.escape(self.settings.url)}{self.issue_path}/?(?:[?#].*)?"
        found = re.fullmatch(issue_url, url.strip(), re.IGNORECASE | re.ASCII)
        return (found[1], int(found[2])) if found else None

    def pull_reference(self, number: int) -> str:
        return f"{self.pull_prefix}{number}"

    def suggestion_language(self, lines: int) -> str | None:
        return "suggestion"

    def login_url(self, *, state: str, redirect: str) -> str | None:
        if not self.settings.client_id:
            return None
        query = {"client_id": self.settings.client_id, "state": state, "redirect_uri": redirect}
        return f"{self.settings.url}{self.authorize_path}?{urlencode(query | dict(self.authorize_query))}"

    async def finish_login(self, *, code: str, redirect: str) -> Person:
        """Exchanges the OAuth code, and returns who has logged in.

        Their token is used once and not kept.

        githubkit's exchange is not used for GitHub: it drops the path of `url` when it posts the client's secret.
        """
        if self.settings.client_secret is None:
            raise Forbidden("Logging in needs client_id and client_secret in the forge's settings.")
        exchange = {
            "client_id": self.settings.client_id,
            "client_secret": self.settings.client_secret.get_secret_value(),
            "code": code,
            "grant_type": "authorization_code",
            "redirect_uri": redirect,
        }
        try:
            async with open_client(self.settings.url, self._network, {"Accept": "application/json"}) as web:
                grant = await Api(web).write("POST", self.access_token_path, _Grant, exchange)
        except (Rejected, Forbidden) as error:
            raise Forbidden(f"The forge refused the login: {error}") from None
        if grant.access_token is None:  # GitHub refuses with status 200.
            raise Forbidden(f"The forge refused the login: {grant.error_description}")
        theirs = {"Authorization": f"Bearer {grant.access_token}"}
        user = parse(User, (await Api(self._client).request("GET", "/user", headers=theirs)).content)
        return Person(user.login, id=user.id)

    async def aclose(self) -> None:
        await self._client.aclose()
