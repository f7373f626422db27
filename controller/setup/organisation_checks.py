"""Doctor's checks of `[[notify]]` and `[[overrides]]`, where a mistake would otherwise pass in silence."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing

from adapters.forges.onboarding import Diagnostic
from adapters.notifications.sender import Message, NotSent, send
from controller.settings import Settings
from controller.settings.by_repository import RepositoryName
from controller.setup.repositories import open_onboarding
from policy.model.request import LOCAL

TEST_MESSAGE = Message(
    "A test from Mergewright", "This address works. `mergewright doctor --notify` sent this."
)


def checks(settings: Settings, *, sends: bool) -> Mapping[str, AsyncIterator[Diagnostic]]:
    found = {
        f"notify[{number}]": _check_address(settings, each.url.get_secret_value(), sends)
        for number, each in enumerate(settings.notify, 1)
    }
    has_patterns = settings.overrides or any(each.repositories for each in settings.notify)
    return found | ({"patterns": _check_patterns(settings)} if has_patterns else {})


async def _check_address(settings: Settings, url: str, sends: bool) -> AsyncIterator[Diagnostic]:
    try:
        await send(url, TEST_MESSAGE if sends else None, settings.network.resolved())
    except NotSent as error:
        yield Diagnostic("FAIL", str(error))
    else:
        unsent = "The address is well formed. `mergewright doctor --notify` sends a test."
        yield Diagnostic("ok", "The service took a test message." if sends else unsent)


async def _check_patterns(settings: Settings) -> AsyncIterator[Diagnostic]:
    known = [RepositoryName(LOCAL, str(path.resolve())) for path in settings.local_repositories]
    for names in await asyncio.gather(*(_repositories(settings, forge) for forge in settings.forges)):
        known += names
    for table in ("overrides", "notify"):
        for number, entry in enumerate(getattr(settings, table), 1):
            patterns = entry.repositories or ()
            for pattern in patterns:
                if not any(settings.matches([pattern], each) for each in known):
                    text = f"{pattern} matches no repository of a forge, and none of `local_repositories`."
                    yield Diagnostic("note", f"{table}[{number}]: {text}")
            if count := sum(settings.matches(patterns, each) for each in known):
                yield Diagnostic("ok", f"{table}[{number}] covers {count} of the {len(known)} repositories.")
    total = settings.budgets.installation_day.usd
    for number, override in enumerate(settings.overrides, 1):
        if (override.daily_usd or 0) > total:
            text = (
                f"budgets.installation_day.usd stops all work at ${total:,.2f}, before daily_usd is reached."
            )
            yield Diagnostic("note", f"overrides[{number}]: {text}")


async def _repositories(settings: Settings, name: str) -> list[RepositoryName]:
    own = settings.forges[name]
    async with aclosing(open_onboarding(settings, name).forge) as forge:
        return [RepositoryName(name, each) for each in await forge.repositories() if own.allows(each)]
