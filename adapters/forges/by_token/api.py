"""The API client and the base class of a forge that is reached with an access token."""

from abc import ABC, abstractmethod
from base64 import b64encode
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, TypeVar

import httpx
from pydantic import BaseModel

from adapters.forges.base import BaseForge
from adapters.forges.http import Api, open_client, parse, same_origin
from adapters.forges.models import NOBODY, User
from adapters.forges.pacing import Pacer
from adapters.forges.pictures import download_picture
from adapters.forges.protocol import Forbidden, ForgeError, NotFound
from adapters.forges.settings import ForgeSettings
from policy.model.forge import Person
from sandbox.network import Network

T = TypeVar("T")


@dataclass(slots=True)
class OwnAccount:
    """The token's account, learnt with the first request. Until then our own events only wake needlessly."""

    is_bot: Callable[[User], bool]
    login: str | None = None
    id: int | None = None

    def person(self, user: User | None) -> Person:
        if user is None or user.login.casefold() in ("", "ghost"):
            return NOBODY
        is_us = user.id == self.id if user.id and self.id else user.login == self.login
        return Person(user.login, self.is_bot(user) or is_us, is_us, user.id or None)


class Profile(BaseModel):
    """The token's account, as it sees itself."""

    id: int
    username: str
    email: str | None = None
    commit_email: str | None = None


class TokenApi(Api, ABC):
    """An API client that acts as the token's account. A subclass names its forge's paths."""

    api_path: str

    def __init__(
        self, forge: str, settings: ForgeSettings, network: Network, clock: Callable[[], float]
    ) -> None:
        token = settings.token.get_secret_value() if settings.token else ""
        if not token.isascii():
            raise ForgeError(f"The token of forges.{forge} has a character that is not ASCII. Copy it again.")
        self.forge = forge
        self.settings = settings
        self.clock = clock
        self.us = OwnAccount(self.is_bot)
        self.url = settings.api_url or settings.url + self.api_path
        self.git_credential = b64encode(f"oauth2:{token}".encode()).decode()
        self._network = network
        self._credential = {"Authorization": f"Bearer {token}"}
        self._profile: Profile | None = None
        pacer = Pacer(settings.write_interval, clock)
        super().__init__(open_client(self.url, network, self._credential), pacer=pacer)

    @abstractmethod
    def is_bot(self, user: User) -> bool: ...

    @abstractmethod
    def path_of(self, repository: str) -> str: ...

    async def send(self, request: httpx.Request, *, stream: bool = False) -> httpx.Response:
        # Reading a reply needs to know which account is ours.
        await self.own_profile()
        return await super().send(request, stream=stream)

    def anonymous(self, url: str) -> httpx.AsyncClient:
        return open_client(url, self._network)

    async def get_optional(self, path: str, model: type[T]) -> T | None:
        """None where this server's edition, or our role, has no such thing."""
        try:
            return await self.get(path, model)
        except (NotFound, Forbidden):
            return None

    async def download_picture(self, url: str) -> bytes | None:
        """Downloads with our token, so `url` must be one that we built."""
        own = httpx.URL(url)
        return await download_picture(url, self._network, lambda hop: same_origin(hop, own), self._credential)

    async def own_profile(self) -> Profile:
        if self._profile is None:
            response = await Api(self.client).request("GET", "/user", accept=(401, 403))
            if not response.is_success:
                raise self.error(response)
            self._profile = parse(Profile, response.content)
            self.us.login, self.us.id = self._profile.username, self._profile.id
        return self._profile


class TokenForge(BaseForge):
    """The base class of a forge adapter that works with an access token."""

    api_class: ClassVar[type[TokenApi]]
    max_body = 250_000
    """Within a megabyte in any script."""

    def __init__(
        self, name: str, settings: ForgeSettings, network: Network, clock: Callable[[], float]
    ) -> None:
        self.api = self.api_class(name, settings, network, clock)
        super().__init__(name, settings, network, self.api.client)

    def secrets(self) -> Sequence[str]:
        return [*self.settings.secrets(), self.api.git_credential]
