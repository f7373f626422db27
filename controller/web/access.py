"""Who is asking, and which repositories they may see and steer."""

import asyncio
import hmac
from collections.abc import Collection, Iterable
from contextlib import nullcontext
from dataclasses import dataclass

from adapters.forges.protocol import ForgeError
from controller.service import Service
from controller.web.errors import Denied
from policy.definition import LOCAL
from policy.routing import place_of
from state.listing import Listing
from state.tokens import Token, TokenKind, Tokens, digest_of

ADMIN = "admin"
REMEMBER_SECONDS = 60
ASK_AT_ONCE = 8
REFUSAL_SECONDS = 3600
MOST_ASKED_IN_VAIN = 500
"""Questions to the forges, within that time, about people who were then refused."""


@dataclass(frozen=True, slots=True)
class Viewer:
    login: str
    key: str
    """`<forge>:<login>`. Logins and tokens are stored under it."""
    token: Token | None = None

    @property
    def forge(self) -> str:
        return self.key.partition(":")[0]

    @property
    def is_admin(self) -> bool:
        return self.forge == LOCAL


@dataclass(frozen=True, slots=True)
class _Refusal:
    until: float
    questions: int


def person(forge: str, login: str, token: Token | None = None) -> Viewer:
    return Viewer(login.casefold(), f"{forge}:{login.casefold()}", token)


class Access:
    """The forge is asked anew before anything of a workflow is shown or done.

    Its answers are remembered only to tell which of many repositories are worth asking about.
    """

    def __init__(self, service: Service, admin_token: str, admin_name: str = ADMIN) -> None:
        self._service = service
        self._admin_digest = digest_of(admin_token)
        # What the admin token has issued is stored under this key, and so dies when that token is changed.
        self.admin = Viewer(admin_name, f"{LOCAL}:{digest_of(self._admin_digest)[:16]}")
        self.tokens = Tokens(service.store.transactions)
        self._listing = Listing(service.store.transactions)
        self._asking = asyncio.Semaphore(ASK_AT_ONCE)
        self._answers: dict[tuple[str, str], bool] = {}
        self._repositories: dict[str, list[str]] = {}
        self._forget_at = 0.0
        self._admitted: set[str] = set()
        self._refusals: dict[str, _Refusal] = {}
        self._one_newcomer = asyncio.Lock()

    def is_admin_token(self, secret: str) -> bool:
        return hmac.compare_digest(digest_of(secret.strip()), self._admin_digest)

    async def holder_of(self, kind: TokenKind, secret: str) -> Viewer | None:
        if kind == "personal" and self.is_admin_token(secret):
            return self.admin
        token = await self.tokens.find(kind, secret)
        if token is None:
            return None
        if token.user_key == self.admin.key:
            return Viewer(self.admin.login, self.admin.key, token)
        forge, _, login = token.user_key.partition(":")
        return person(forge, login, token) if forge in self._service.forges else None

    async def can_write(self, viewer: Viewer, place: str) -> bool:
        if viewer.is_admin:
            return True
        forge, _, repository = place.partition(":")
        if forge != viewer.forge or not self._service.settings.forges[forge].allows(repository):
            return False
        try:
            async with self._asking:
                answer = await self._service.forge(forge).tracker(repository).can_write(viewer.login)
        except ForgeError:
            answer = False
        self._forget_in_time()
        self._answers[viewer.key, place] = answer
        return answer

    async def writable(self, viewer: Viewer, places: Iterable[str]) -> list[str]:
        places = list(places)
        answers = await asyncio.gather(*(self.can_write(viewer, place) for place in places))
        return [place for place, answer in zip(places, answers, strict=True) if answer]

    async def lately_writable(self, viewer: Viewer, places: Collection[str]) -> list[str]:
        self._forget_in_time()
        known = {place: self._answers.get((viewer.key, place)) for place in places}
        asked = await self.writable(viewer, (place for place in places if known[place] is None))
        return sorted([*asked, *(place for place in places if known[place])])

    async def likely_places(self, viewer: Viewer) -> list[str] | None:
        """Of those that have workflows. None is everywhere."""
        return None if viewer.is_admin else await self.lately_writable(viewer, await self._listing.places())

    async def places(self, viewer: Viewer) -> list[str] | None:
        likely = await self.likely_places(viewer)
        return likely and await self.writable(viewer, likely)

    async def need_some_repository(self, viewer: Viewer) -> None:
        """Anyone can have an account on a forge, so a login alone counts for nothing."""
        if viewer.is_admin:
            return
        is_known = viewer.token is not None or viewer.key in self._admitted
        async with nullcontext() if is_known else self._one_newcomer:
            now = self._service.clock()
            self._refusals = {key: each for key, each in self._refusals.items() if now < each.until}
            if viewer.key not in self._refusals:
                in_vain = sum(each.questions for each in self._refusals.values())
                if not is_known and in_vain >= MOST_ASKED_IN_VAIN:
                    raise Denied(429, "Too many logins have been refused lately. Try again in an hour.")
                await self._look_for_repository(viewer)
        if viewer.key in self._refusals:
            raise Denied(
                403,
                f"{viewer.login} can write to no repository that Mergewright works in. "
                "A new permission counts here within an hour.",
            )

    async def _look_for_repository(self, viewer: Viewer) -> None:
        """Costs a request for each repository, from the rate limit that the workflows need."""
        if not await self.likely_places(viewer):
            places = await self.repositories(viewer.forge)
            if not await self.lately_writable(viewer, places):
                until = self._service.clock() + REFUSAL_SECONDS
                self._refusals[viewer.key] = _Refusal(until, max(len(places), 1))
                return
        self._admitted.add(viewer.key)

    async def repositories(self, forge: str) -> list[str]:
        """The places where the settings and the forge let us work."""
        self._forget_in_time()
        if forge not in self._repositories:
            names, settings = await self._service.forge(forge).repositories(), self._service.settings
            self._repositories[forge] = [
                place_of(forge, name) for name in names if settings.forges[forge].allows(name)
            ]
        return self._repositories[forge]

    def _forget_in_time(self) -> None:
        if (now := self._service.clock()) >= self._forget_at:
            self._answers, self._repositories, self._forget_at = {}, {}, now + REMEMBER_SECONDS
