"""API clients that act as an installation of the App, with a token that is minted when needed."""

import asyncio
import re
from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property
from typing import Any, TypeVar

import httpx
from githubkit.exception import GraphQLFailed, RateLimitExceeded
from pydantic import BaseModel, Field
from pydantic_core import to_json

from adapters.forges.github.api import AppApi, githubkit_errors, open_githubkit
from adapters.forges.github.models import Connection, RepositoryReply
from adapters.forges.github.rate_limits import RateLimits, limited, rate_limit
from adapters.forges.github_style.repository import GitHubStyleRepository
from adapters.forges.http import (
    MAX_PAGES,
    PER_PAGE,
    Api,
    EtagCache,
    Rejected,
    error_for,
    parse,
    segment,
    too_many_pages,
)
from adapters.forges.models import nested
from adapters.forges.protocol import Forbidden, NotFound, TransientForgeError
from policy.model.forge import Address

T = TypeVar("T")

_RENEW_EARLY = 300
_LACKS_PERMISSION = b"not accessible by integration"
NEW_TOKEN_SECONDS = 10
"""For this long after a mint, GitHub's replicas may not know the token, or its permissions."""
LAG_PAUSES = (0.25, 0.5, 1, 2, 4)
"""The seconds between the tries of a request that a new token is refused for. Another token would lag too."""


class Installation(BaseModel):
    """The App's installation on one account."""

    id: int
    app_slug: str
    html_url: str
    account: str = nested("account", "login", default="")
    suspended_at: str | None = None
    permissions: dict[str, str] = {}


class InstallationToken(BaseModel):
    """An installation access token, with the permissions that it was minted with."""

    token: str = Field(repr=False)
    expires_at: datetime
    permissions: dict[str, str] = {}

    @cached_property
    def for_git(self) -> str:
        return b64encode(f"x-access-token:{self.token}".encode()).decode()


class InstallationApi(Api):
    """An API client whose installation token is limited to `scope`.

    githubkit's installation auth is not used to hold the token: it shows neither the token nor its permissions,
    keeps one that was refused, and sends the App's JWT instead for a branch such as `docs/installation`.
    """

    def __init__(
        self,
        app: AppApi,
        limits: RateLimits,
        scope: Mapping[str, Any],
        etags: EtagCache,
        installation: Installation | None = None,
    ) -> None:
        super().__init__(app.client, pacer=limits.pacer, etags=etags)
        self.app = app
        self._limits = limits
        self._scope = scope
        self._installation = installation
        self._minting = asyncio.Lock()
        self._token: InstallationToken | None = None
        self._minted: list[InstallationToken] = []
        self._minted_at = 0.0
        self._has_worked = False

    async def token(self) -> InstallationToken:
        async with self._minting:
            now = self.app.clock()
            if self._token is None or self._token.expires_at.timestamp() - now < _RENEW_EARLY:
                self._token = await self._mint()
                self._minted_at, self._has_worked = self.app.clock(), False
                self._minted = [
                    *(old for old in self._minted if old.expires_at.timestamp() > now),
                    self._token,
                ]
            return self._token

    @property
    def lag_pauses(self) -> tuple[float, ...]:
        """Empty unless the token is new."""
        return LAG_PAUSES if self.app.clock() - self._minted_at < NEW_TOKEN_SECONDS else ()

    def discard_token(self) -> None:
        self._token = None

    def secrets(self) -> list[str]:
        """Lists every token that has not expired, since a replaced one still works."""
        return [form for token in self._minted for form in (token.token, token.for_git)]

    async def send(self, request: httpx.Request, *, stream: bool = False) -> httpx.Response:
        self._limits.count_request("".join(request.url.path.partition("/repos/")[2].split("/")[2:3]))
        for is_last_try in (False, True):
            token = await self.token()
            request.headers["Authorization"] = f"Bearer {token.token}"
            response = await self._send_through_lag(request, token, stream=stream)
            if response.status_code != 401 or is_last_try:
                break
            await response.aclose()
            if self._token is token:
                self.discard_token()
        return response

    async def _send_through_lag(
        self, request: httpx.Request, token: InstallationToken, *, stream: bool
    ) -> httpx.Response:
        """Sends the request, and again while GitHub may not yet know a new token.

        A request that was refused did nothing, so even a write is safe to repeat.
        """
        pauses = iter(self.lag_pauses)
        while True:
            response = await super().send(request, stream=stream)
            self._has_worked |= response.is_success
            if not (self._may_be_lag(response, token) and (pause := next(pauses, None))):
                return response
            await response.aclose()
            await asyncio.sleep(pause)

    def _may_be_lag(self, response: httpx.Response, token: InstallationToken) -> bool:
        if response.status_code == 403:
            needed = _needed_permissions(response.headers)
            return bool(needed) and all(
                token.permissions.get(name) in (level, "write") for name, level in needed
            )
        return response.status_code == 401 or (response.status_code == 404 and not self._has_worked)

    def error(self, response: httpx.Response) -> Exception:
        if limit := rate_limit(response, self.app.clock()):
            return self._limits.back_off(limit)
        if response.status_code in (301, 307):  # To a read, and to a write.
            return NotFound(f"{response.request.url.path} has moved: it was transferred or renamed.")
        lacks_permission = response.status_code == 403 and _LACKS_PERMISSION in response.content
        return error_for(response, self._permission_remedy(response.headers) if lacks_permission else "")

    def _permission_remedy(self, headers: Mapping[str, str]) -> str:
        needed = ", ".join(f"{name}: {level}" for name, level in _needed_permissions(headers))
        # A token keeps the permissions that it was minted with, so the next try needs a new one.
        # GraphQL names no permission, and its refusal of a new token may be mere lag.
        if needed or not self.lag_pauses:
            self.discard_token()
        where = self._installation.html_url if self._installation else "its installation"
        lack = f"the permission '{needed}'" if needed else "a permission"
        return f"The App lacks {lack}. Grant it in the App's settings, then accept it at {where}."

    async def _mint(self) -> InstallationToken:
        assert self._installation
        with githubkit_errors():
            apps = self.app.githubkit.rest.apps
            reply = await apps.async_create_installation_access_token(self._installation.id, **self._scope)
        return parse(InstallationToken, reply.content)


class RepositoryApi(InstallationApi):
    """A REST and GraphQL client whose token reaches one repository. It also caches facts about that one."""

    def __init__(self, app: AppApi, limits: RateLimits, name: str) -> None:
        self.name = name
        self._owner, _, self._short_name = name.partition("/")
        super().__init__(app, limits, {"repositories": [self._short_name]}, app.etags)
        self.path = f"/repos/{segment(self._owner)}/{segment(self._short_name)}"
        self.wants_sign_off: bool | None = None
        self.pull_ids: dict[int, str] = {}
        self.uploaded_blobs: set[str] = set()
        self.labels: set[str] = set()
        self._id: int | None = None
        self._githubkit = open_githubkit(self)

    async def repository(self) -> RepositoryReply:
        return await self.get(self.path, RepositoryReply)

    async def address(self) -> Address:
        """Reads the repository's address, and drops the token if the name now leads elsewhere.

        Another repository can take this name, and a token stays with the one that it was minted for.
        """
        had_token = self._token is not None
        try:
            found = await self.repository()
        except NotFound:
            if not had_token:
                raise
            self._forget_repository()
            found = await self.repository()
        if had_token and found.id != self._id:
            self._forget_repository()
        self._id = found.id
        return found.address()

    def _forget_repository(self) -> None:
        self.discard_token()
        self.wants_sign_off, self.pull_ids, self.uploaded_blobs, self.labels = None, {}, set(), set()

    async def query(
        self, query: str, model: type[T], *path: str, partial: bool = False, **variables: Any
    ) -> T:
        """The value at `path` in the reply. With `partial`, a part that cannot be read is null, not an error."""
        with self._graphql_errors():
            try:
                data = await self._githubkit.graphql.arequest(query, self._variables(query, variables))
            except GraphQLFailed as error:
                data = error.response.data or {}
                if not (partial and data.get("repository")):
                    raise
        return _parse_at(path, model, data)

    async def query_all(self, query: str, model: type[T], *path: str, **variables: Any) -> list[T]:
        """Every node of the connection at `path`. The query must take `$cursor`."""
        connection: Any = Connection[model]  # type: ignore[valid-type]
        pages: list[Connection[T]] = []
        with self._graphql_errors():
            async for data in self._githubkit.graphql.paginate(query, self._variables(query, variables)):
                pages.append(_parse_at(path, connection, data))
                if len(pages) == MAX_PAGES and pages[-1].has_more:
                    raise too_many_pages(path[-1])
        return [node for page in pages for node in page.nodes]

    async def mutate(self, mutation: str, **variables: Any) -> None:
        await self._limits.pacer.wait_for_slot()
        with self._graphql_errors():
            await self._githubkit.graphql.arequest(mutation, variables)

    def _variables(self, query: str, given: dict[str, Any]) -> dict[str, Any]:
        return given | {"owner": self._owner, "name": self._short_name} if "$owner" in query else given

    @contextmanager
    def _graphql_errors(self) -> Iterator[None]:
        with githubkit_errors():
            try:
                yield
            except RateLimitExceeded as error:
                message = error.response.parsed_data.errors[0].message
                limit = limited(error.response.raw_response, message, self.app.clock())
                raise self._limits.back_off(limit) from None
            except GraphQLFailed as error:
                assert error.response.errors
                first = error.response.errors[0]
                raise self._graphql_error(first.type, first.message) from None

    def _graphql_error(self, kind: str | None, message: str) -> Exception:
        if kind == "NOT_FOUND":
            return NotFound(message)
        if kind == "FORBIDDEN":
            return Forbidden(f"{message.rstrip('.')}. {self._permission_remedy({})}")
        if kind in ("INTERNAL", "SERVICE_UNAVAILABLE") or "Something went wrong" in message:
            return TransientForgeError(message)
        return Rejected(message)

    async def _mint(self) -> InstallationToken:
        if self._installation:
            try:
                return await super()._mint()
            except (NotFound, Rejected):
                self._installation = None  # The App may have been installed anew, under another id.
        try:
            self._installation = await self.app.get(f"{self.path}/installation", Installation)
            self.app.us.login = f"{self._installation.app_slug}[bot]"
            return await super()._mint()
        except (NotFound, Rejected) as error:
            # Not NotFound: a caller would take that for a deleted issue.
            raise Forbidden(
                f"The App cannot reach {self.name}. Install it on that repository. {error}"
            ) from None


def _needed_permissions(headers: Mapping[str, str]) -> list[tuple[str, str]]:
    """The first of the sets of permissions that GitHub says would do, as names and levels."""
    return re.findall(r"(\w+)=(\w+)", headers.get("x-accepted-github-permissions", "").partition(";")[0])


def _parse_at(path: Sequence[str], model: type[T], data: Any) -> T:
    for key in path:
        data = data.get(key) if data else None
    return parse(model, to_json(data))


class GitHubRepository(GitHubStyleRepository):
    """The base class of GitHub's tracker and code host."""

    api: RepositoryApi
    comments_query = PER_PAGE

    def __init__(self, api: RepositoryApi) -> None:
        self.api, self.us, self.name, self.path = api, api.app.us, api.name, api.path
