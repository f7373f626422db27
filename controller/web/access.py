"""Access control: who holds a token, and which repositories they may read and control."""

import asyncio
import hmac
from collections import deque
from collections.abc import Collection
from contextlib import nullcontext
from dataclasses import dataclass

import structlog

from adapters.forges.protocol import ForgeError, NotFound, TransientForgeError
from controller.context import renames, trust
from controller.process.runtime import Runtime
from controller.web.errors import RequestError
from policy.model.forge import Person, repo_key_of
from policy.model.request import LOCAL
from policy.model.workflow import require
from state.accounts.tokens import Token, TokenKind, account_key, digest_of
from state.workflow.listing import Listing

log = structlog.get_logger()

CACHE_SECONDS = 60
CONCURRENT_CHECKS = 8
FIRST_REFUSAL_SECONDS = 5
REFUSAL_SECONDS = 3600
MAX_REFUSED_CHECKS = 500
"""The most permission checks, within `REFUSAL_SECONDS`, that may be spent on users who are then refused."""


@dataclass(frozen=True, slots=True)
class Viewer:
    """An authenticated user: the admin, or an account on a forge."""

    login: str
    key: str
    """`<forge>:#<account id>`. Logins and tokens are stored under it."""
    token: Token | None = None
    id: int | None = None

    @property
    def forge(self) -> str:
        return self.key.partition(":")[0]

    @property
    def person(self) -> Person:
        return Person(self.login, id=self.id)

    @property
    def is_admin(self) -> bool:
        return self.forge == LOCAL


@dataclass(frozen=True, slots=True)
class _Refusal:
    since: float
    until: float


def forge_viewer(forge: str, who: Person, token: Token | None = None) -> Viewer:
    return Viewer(who.login.casefold(), account_key(forge, require(who.id)), token, who.id)


def _check_failed() -> RequestError:
    """The forge's own message is left out, since it names a repository that the user may not know of."""
    return RequestError(
        503, "The forge could not say what you may do. Try again shortly; the server's log has the cause."
    )


class Access:
    """The permission checks. The forge is asked again before anything of a workflow is shown or done.

    The cache only tells which of many repositories are worth checking. A failed check is not cached.
    """

    def __init__(self, runtime: Runtime, listing: Listing, admin_token: str) -> None:
        self._runtime = runtime
        self._admin_digest = digest_of(admin_token)
        # What the admin token has issued is stored under this key, and so dies when that token is changed.
        self.admin = Viewer("admin", f"{LOCAL}:{digest_of(self._admin_digest)[:16]}")
        self.tokens = runtime.store.tokens
        self._listing = listing
        self._check_slots = asyncio.Semaphore(CONCURRENT_CHECKS)
        self._permissions: dict[tuple[str, str], bool] = {}
        self._repositories: dict[str, list[str]] = {}
        self._expires_at = 0.0
        self._admitted: set[str] = set()
        self._refusals: dict[str, _Refusal] = {}
        self._refused_checks: deque[tuple[float, int]] = deque()
        self._new_user_lock = asyncio.Lock()

    def is_admin_token(self, secret: str) -> bool:
        return hmac.compare_digest(digest_of(secret.strip()), self._admin_digest)

    async def token_holder(self, kind: TokenKind, secret: str) -> Viewer | None:
        if kind == "personal" and self.is_admin_token(secret):
            return self.admin
        token = await self.tokens.find(kind, secret)
        if token is None:
            return None
        if token.user_key == self.admin.key:
            return Viewer(self.admin.login, self.admin.key, token)
        forge, _, account = token.user_key.partition(":")
        if forge not in self._runtime.forges:
            return None
        if token.login is None:
            await trust.bind_tokens(self._runtime, forge, account)
            return await self.token_holder(kind, secret)
        holder = Person(token.login, id=int(account.removeprefix("#")))
        try:
            return forge_viewer(forge, await trust.with_current_login(self._runtime, forge, holder), token)
        except (ForgeError, TransientForgeError) as error:
            log.warning("account lookup failed", error=str(error))
            raise _check_failed() from None

    async def can_write(self, viewer: Viewer, key: str, *, is_stored: bool = True) -> bool:
        """Check a repository. A stored key follows renames; any other names the repository called so now."""
        if (answer := await self._check(viewer, key, is_stored=is_stored)) is None:
            raise _check_failed()
        return answer

    async def _check(self, viewer: Viewer, key: str, *, is_stored: bool) -> bool | None:
        """Return None if the check failed. Raises RequestError while the forge is unreachable."""
        if viewer.is_admin:
            return True
        forge, _, repository = key.partition(":")
        if forge != viewer.forge:
            return False
        try:
            async with self._check_slots:
                if is_stored:
                    repository = (await renames.follow(self._runtime, key)).name
                is_allowed = await renames.may_work_in(self._runtime, forge, repository)
                answer = is_allowed and await self._runtime.forge(forge).tracker(repository).can_write(
                    viewer.person
                )
        except (ForgeError, TransientForgeError) as error:
            log.warning("permission check failed", place=key, error=str(error))
            if isinstance(error, TransientForgeError):
                raise _check_failed() from None
            # The repository itself is gone.
            return False if is_stored and isinstance(error, NotFound) else None
        self._expire_caches()
        self._permissions[viewer.key, repo_key_of(forge, repository)] = answer
        return answer

    async def writable(self, viewer: Viewer, repo_keys: Collection[str]) -> list[str]:
        answers = await asyncio.gather(*(self.can_write(viewer, key) for key in repo_keys))
        return [key for key, answer in zip(repo_keys, answers, strict=True) if answer]

    async def cached_writable(self, viewer: Viewer, keys: Collection[str], *, are_stored: bool) -> list[str]:
        answers = await self._check_cached(viewer, keys, are_stored=are_stored)
        return sorted(key for key, answer in answers.items() if answer)

    async def _check_cached(
        self, viewer: Viewer, repo_keys: Collection[str], *, are_stored: bool = False
    ) -> dict[str, bool | None]:
        self._expire_caches()
        answers = {key: self._permissions.get((viewer.key, key)) for key in repo_keys}
        unknown = [key for key in repo_keys if answers[key] is None]
        asked = await asyncio.gather(*(self._check(viewer, key, is_stored=are_stored) for key in unknown))
        return answers | dict(zip(unknown, asked, strict=True))

    async def cached_writable_keys(self, viewer: Viewer) -> list[str] | None:
        """Return the repositories with workflows that the viewer could recently write to. None means all."""
        if viewer.is_admin:
            return None
        return await self.cached_writable(viewer, await self._listing.repo_keys(), are_stored=True)

    async def require_some_repository(self, viewer: Viewer) -> None:
        """Refuse a user who can write to no repository, since anyone can have an account on a forge."""
        if viewer.is_admin:
            return
        is_known = viewer.token is not None or viewer.key in self._admitted
        async with nullcontext() if is_known else self._new_user_lock:
            now = self._runtime.clock()
            self._expire_refusals_before(now - REFUSAL_SECONDS)
            refusal = self._refusals.get(viewer.key)
            if refusal is None or now >= refusal.until:
                if not is_known and sum(count for _, count in self._refused_checks) >= MAX_REFUSED_CHECKS:
                    raise RequestError(429, "Too many logins have been refused lately. Try again in an hour.")
                if await self._has_some_repository(viewer):
                    self._admitted.add(viewer.key)
                    self._refusals.pop(viewer.key, None)
                    return
                # A known user is checked again soon, and then with exponential backoff.
                since = refusal.since if refusal else now
                wait = min(max(now - since, FIRST_REFUSAL_SECONDS), REFUSAL_SECONDS)
                self._refusals[viewer.key] = _Refusal(since, now + (wait if is_known else REFUSAL_SECONDS))
        raise RequestError(
            403,
            f"{viewer.login} can write to no repository that Mergewright works in. "
            "A new permission counts here within an hour.",
        )

    async def _has_some_repository(self, viewer: Viewer) -> bool:
        """This costs one request for each repository, out of the rate limit that the workflows need."""
        if await self.cached_writable_keys(viewer):
            return True
        answers = (await self._check_cached(viewer, await self.repositories(viewer.forge))).values()
        if any(answers):
            return True
        self._refused_checks.append((self._runtime.clock(), max(len(answers), 1)))
        if None in answers:
            raise _check_failed()
        return False

    def _expire_refusals_before(self, time: float) -> None:
        self._refusals = {key: each for key, each in self._refusals.items() if each.until > time}
        while self._refused_checks and self._refused_checks[0][0] <= time:
            self._refused_checks.popleft()

    async def repositories(self, forge: str) -> list[str]:
        """Return the keys of the repositories where both the settings and the forge let us work."""
        self._expire_caches()
        if forge not in self._repositories:
            names, settings = await self._runtime.forge(forge).repositories(), self._runtime.settings
            former = await self._runtime.store.repositories.former_names()
            repo_keys = {repo_key_of(forge, name): name for name in names}
            self._repositories[forge] = [
                key
                for key, name in repo_keys.items()
                if settings.forges[forge].allows(name, former.get(key, ()))
            ]
        return self._repositories[forge]

    def _expire_caches(self) -> None:
        if (now := self._runtime.clock()) >= self._expires_at:
            self._permissions, self._repositories, self._expires_at = {}, {}, now + CACHE_SECONDS
