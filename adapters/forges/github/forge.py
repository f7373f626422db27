"""The `Forge` for GitHub, which keeps an API client for each repository and installation of the App."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from adapters.forges.base import BaseForge
from adapters.forges.github.api import AppApi
from adapters.forges.github.code_host import GitHubCodeHost
from adapters.forges.github.installation import Installation, InstallationApi, RepositoryApi
from adapters.forges.github.models import RepositoryReply
from adapters.forges.github.rate_limits import RateLimits
from adapters.forges.github.tracker import GitHubTracker
from adapters.forges.github.webhooks import parse_webhook
from adapters.forges.http import PER_PAGE, EtagCache, segment
from adapters.forges.models import User
from adapters.forges.protocol import CodeHost, Forbidden, ForgeError, NotFound, Tracker
from adapters.forges.settings import ForgeSettings
from policy.model.events import ForgeEvent
from policy.model.forge import Address, Person
from sandbox.network import Network


class GitHub(BaseForge):
    """The `Forge` for github.com, GHE.com or a GitHub Enterprise Server."""

    max_body = 65_536

    def __init__(
        self, name: str, settings: ForgeSettings, network: Network, clock: Callable[[], float]
    ) -> None:
        self._private_key = _read_private_key(settings)
        self.app = AppApi(name, settings, self._private_key, network, clock)
        super().__init__(name, settings, network, self.app.client)
        self._limits = defaultdict[str, RateLimits](lambda: RateLimits(settings.write_interval, clock))
        self._repository_apis: dict[str, RepositoryApi] = {}
        self._metadata_apis: dict[int, InstallationApi] = {}

    def parse_webhook(self, headers: Mapping[str, str], body: bytes) -> ForgeEvent:
        return parse_webhook(self, self.app.us, headers, body)

    def repository_api(self, name: str) -> RepositoryApi:
        key = name.casefold()
        if key not in self._repository_apis:
            self._repository_apis[key] = RepositoryApi(self.app, self._limits[key.partition("/")[0]], name)
        return self._repository_apis[key]

    def tracker(self, repository: str) -> Tracker:
        return GitHubTracker(self.repository_api(repository))

    def code_host(self, repository: str) -> CodeHost:
        return GitHubCodeHost(self.repository_api(repository))

    async def repositories(self) -> Sequence[str]:
        return [one.full_name for one in await self._list_repositories() if not one.archived]

    async def address(self, name: str, id: int | None = None) -> Address:
        """Finds the repository's current name.

        GitHub documents no request by id, so a renamed repository is sought in the listing.
        """
        gone: ForgeError = NotFound(
            f"{name} is another repository now, and the App cannot reach the former one."
        )
        try:
            if (found := await self.repository_api(name).address()).id == id or id is None:
                return found
        except (NotFound, Forbidden) as error:
            gone = error
        for listed in await self._list_repositories() if id else ():
            if listed.id == id and (found := await self.repository_api(listed.full_name).address()).id == id:
                return found
        raise gone

    async def person(self, who: Person) -> Person | None:
        """Asks each installation, since a managed user is shown only to one in their own enterprise."""
        path = f"/user/{who.id}" if who.id else f"/users/{segment(who.login)}"
        for api in list(self._metadata_apis.values())[:1]:  # Saves listing the installations.
            with suppress(NotFound, Forbidden):
                return self.app.us.person(await api.get(path, User))
        installations = await self._installations()
        if not installations:
            raise Forbidden("The App is not installed anywhere, so it can look up no account.")
        for api in installations:
            with suppress(NotFound):
                return self.app.us.person(await api.get(path, User))
        return None

    def secrets(self) -> Sequence[str]:
        apis = [*self._repository_apis.values(), *self._metadata_apis.values()]
        tokens = [secret for api in apis for secret in api.secrets()]
        return [
            *filter(None, dict.fromkeys([self._private_key, *self.settings.secrets(), self.app.jwt, *tokens]))
        ]

    async def _list_repositories(self) -> list[RepositoryReply]:
        found: list[RepositoryReply] = []
        for api in await self._installations():
            found += await api.get_all(
                "/installation/repositories", RepositoryReply, PER_PAGE, key="repositories"
            )
        return found

    async def _installations(self) -> list[InstallationApi]:
        listed = await self.app.get_all("/app/installations", Installation, PER_PAGE)
        return [self._metadata_api(one) for one in listed if one.suspended_at is None]

    def _metadata_api(self, installation: Installation) -> InstallationApi:
        """A client that sees all of the installation's repositories, but can read only their metadata."""
        if installation.id not in self._metadata_apis:
            limits = self._limits[installation.account.casefold()]
            scope = {"permissions": {"metadata": "read"}}
            self._metadata_apis[installation.id] = InstallationApi(
                self.app, limits, scope, EtagCache(), installation
            )
        return self._metadata_apis[installation.id]


def _read_private_key(settings: ForgeSettings) -> str:
    if file := settings.private_key_file:
        try:
            text = file.expanduser().read_text(encoding="utf-8-sig", errors="replace")
        except OSError as error:
            raise ForgeError(f"Cannot read private_key_file {file}: {error.strerror}.") from None
    else:
        # An environment variable often holds the line ends as backslash and n.
        text = settings.private_key.get_secret_value().replace("\\n", "\n") if settings.private_key else ""
    if "PRIVATE KEY-----" not in text:
        raise ForgeError("The GitHub App's private key is not a PEM key. Generate one in the App's settings.")
    return text.strip()
