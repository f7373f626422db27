"""Onboarding with an access token, and with a webhook in each repository."""

import re
import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing
from typing import Any, ClassVar, cast

from adapters.forges.by_token.api import TokenForge
from adapters.forges.labels import LabelSpec
from adapters.forges.models import WithId
from adapters.forges.onboarding import Diagnostic, Prompter, Registration, RegistrationOptions
from adapters.forges.protocol import Forbidden, Forge, ForgeError
from adapters.forges.settings import ForgeSettings
from sandbox.network import Network

_MAX_SHOWN = 10


class Webhook(WithId):
    """A repository's webhook, as far as `init` and `doctor` read it."""

    url: str
    is_active: bool

    @property
    @abstractmethod
    def missing_events(self) -> Sequence[str]: ...


class TokenOnboarding(ABC):
    """The part of the `Onboarding` protocol that GitLab and Gitea share."""

    forge_class: ClassVar[type[TokenForge]]
    default_url: ClassVar[str | None] = None
    token_advice: ClassVar[str]

    def __init__(self, name: str, settings: ForgeSettings, network: Network) -> None:
        forge = self.forge_class(name, settings, network, time.time)
        self.forge = cast(Forge, forge)
        self.api, self.webhook_secret = forge.api, forge.webhook_secret

    @classmethod
    async def register(
        cls, options: RegistrationOptions, prompter: Prompter, network: Network
    ) -> Registration:
        if options.organisation or options.workflows:
            raise ForgeError("--organisation and --workflows are for a forge that has Apps; leave them out.")
        url = options.url or prompter.ask("The server's address", cls.default_url, flag="--url")
        table: dict[str, Any] = {"kind": options.kind, "url": url, "repositories": ["*"]}
        ForgeSettings.model_validate({**table, "token": "to come"})
        prompter.say(cls.token_advice)
        table["token"] = prompter.token("The token")
        unrestricted = ForgeSettings.model_validate(table)
        async with aclosing(cls(options.kind, unrestricted, network).forge) as forge:
            visible = await forge.repositories()
        table |= {
            "url": unrestricted.url,
            "repositories": _choose_repositories(unrestricted, visible, options, prompter),
            "webhook_secret": secrets.token_hex(32) if options.webhook_url else None,
        }
        return Registration(table)

    async def await_access(self, prompter: Prompter) -> None:  # noqa: B027
        """A token has its account's access from the start."""

    async def add_label(self, repository: str, label: LabelSpec) -> None:
        await self.api.request("POST", f"{self.api.path_of(repository)}/labels", json=label.as_json())

    async def add_webhook(self, repository: str, url: str, *, has_new_secret: bool) -> bool:
        old = await self._hooks_to(repository, url)
        if old and not has_new_secret:
            return False
        path = f"{self.api.path_of(repository)}/hooks"
        await self.api.request("POST", path, json=self.new_hook(url))
        for hook in old:
            await self.api.request("DELETE", f"{path}/{hook.id}")
        return True

    async def check_repository(self, repository: str, webhook_url: str | None) -> AsyncIterator[Diagnostic]:
        async for finding in self.check_rights(repository):
            yield finding
        if webhook_url:
            yield await self._check_webhook(repository, webhook_url)

    async def _check_webhook(self, repository: str, url: str) -> Diagnostic:
        init = f"`mergewright init --name {self.forge.name}`"
        try:
            ours = await self._hooks_to(repository, url)
        except Forbidden:
            return Diagnostic(
                "note", f"The account may not see webhooks. Check yourself that one goes to {url}"
            )
        if not ours:
            return Diagnostic("FAIL", f"No webhook of the repository's own goes to {url}. Run {init}.")
        hook = min(ours, key=lambda hook: (not hook.is_active, len(hook.missing_events)))
        if not hook.is_active:
            return Diagnostic("FAIL", f"The webhook is switched off. Delete it, and run {init}.")
        if hook.missing_events:
            return Diagnostic(
                "FAIL", f"The webhook lacks {', '.join(hook.missing_events)}. Delete it, and run {init}."
            )
        return Diagnostic("ok", f"A webhook goes to {url}")

    async def _hooks_to(self, repository: str, url: str) -> list[Webhook]:
        return [hook for hook in await self.hooks(repository) if hook.url.rstrip("/") == url]

    @abstractmethod
    async def hooks(self, repository: str) -> Sequence[Webhook]: ...

    @abstractmethod
    def new_hook(self, url: str) -> dict[str, Any]: ...

    @abstractmethod
    def check_rights(self, repository: str) -> AsyncIterator[Diagnostic]: ...


def _choose_repositories(
    settings: ForgeSettings, visible: Sequence[str], options: RegistrationOptions, prompter: Prompter
) -> list[str]:
    if not visible:
        raise ForgeError("The token's account may write to no repository. Add it to one, and run this again.")
    shown = ", ".join(visible[:_MAX_SHOWN]) + (" and more" if len(visible) > _MAX_SHOWN else "")
    patterns = list(options.repositories)
    if not patterns:
        prompter.say(f"The token reaches {shown}.")
        only = visible[0] if len(visible) == 1 else None
        answer = prompter.ask("Repositories to work in, such as acme/*", only, flag="--repository")
        patterns = re.findall(r"[^\s,]+", answer)
    if not any(map(settings.model_copy(update={"repositories": patterns}).allows, visible)):
        raise ForgeError(f"None of those is a repository that the token reaches. It reaches {shown}.")
    return patterns
