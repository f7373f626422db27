"""Doctor's checks of each forge: permissions, labels, and whether its webhooks reach the server."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing

import httpx

from adapters.forges.http import open_client
from adapters.forges.labels import TRIGGER_LABELS
from adapters.forges.onboarding import Diagnostic, Onboarding
from adapters.forges.protocol import ForgeError
from controller.settings import Settings
from controller.setup.repositories import (
    allowed_repositories,
    configured_webhook_url,
    missing_labels,
    open_onboarding,
)
from policy.model.forge import Person

MAX_CONCURRENT = 4
MAX_NAMED = 5
_NO_FORGE = Diagnostic("note", "There is none, so only local repositories work. `mergewright init` adds one.")


def checks(settings: Settings, is_serving: bool) -> Mapping[str, AsyncIterator[Diagnostic] | Diagnostic]:
    found = {}
    for name in settings.forges:
        found[f"forges.{name}"] = _check_forge(settings, name)
        found[f"webhooks/{name}"] = _check_webhook(settings, name, is_serving)
    return found or {"forges": _NO_FORGE}


async def _check_forge(settings: Settings, name: str) -> AsyncIterator[Diagnostic]:
    forge, url = settings.forges[name], configured_webhook_url(settings, name)
    onboarding = open_onboarding(settings, name)
    async with aclosing(onboarding.forge):
        async for finding in onboarding.check_account(url):
            yield finding
        for login in sorted(forge.trusted_logins):
            if await onboarding.forge.person(Person(login)) is None:
                yield Diagnostic(
                    "note",
                    f"No account named {login} is visible. Unless Mergewright has seen one before, whoever first "
                    "acts under that name is trusted. Correct `trusted` if that is not meant.",
                )
        repositories, slots = (
            await allowed_repositories(onboarding, settings),
            asyncio.Semaphore(MAX_CONCURRENT),
        )
        results = await asyncio.gather(
            *(_check_repository(onboarding, one, url, slots) for one in repositories)
        )
    affected: dict[Diagnostic, list[str]] = defaultdict(list)
    for repository, findings in zip(repositories, results, strict=True):
        for finding in findings:
            affected[finding].append(repository)
    for finding, names in affected.items():
        more = f" and {len(names) - MAX_NAMED} more" if len(names) > MAX_NAMED else ""
        yield Diagnostic(finding.level, f"{', '.join(names[:MAX_NAMED])}{more}: {finding.text}")
    reached = {one.casefold() for one in repositories}
    for pattern in forge.repositories:
        if not set(pattern) & set("*?[") and pattern.casefold() not in reached:
            yield Diagnostic(
                "FAIL", f"{pattern} is out of reach. Give Mergewright access, or correct `repositories`."
            )


async def _check_repository(
    onboarding: Onboarding, repository: str, url: str | None, slots: asyncio.Semaphore
) -> list[Diagnostic]:
    findings = []
    async with slots:
        try:
            async for finding in onboarding.check_repository(repository, url):
                findings.append(finding)
            if missing := await missing_labels(onboarding, repository, TRIGGER_LABELS):
                names = " or ".join(one.name for one in missing)
                remedy = f"init --name {onboarding.forge.name}"
                findings.append(Diagnostic("FAIL", f"There is no label {names}. Run `mergewright {remedy}`."))
        except ForgeError as error:
            findings.append(Diagnostic("FAIL", str(error)))
    return findings


async def _check_webhook(settings: Settings, name: str, is_serving: bool) -> AsyncIterator[Diagnostic]:
    forge, url, server = settings.forges[name], configured_webhook_url(settings, name), settings.server
    if not forge.webhook_secret:
        yield Diagnostic("ok", f"There is none: Mergewright polls every {forge.poll_seconds:g} seconds.")
    elif url is None:
        yield Diagnostic(
            "note", "It cannot be checked until server.public_url says where the forge sends it."
        )
    elif (problem := await _probe_webhook(url, settings)) is None:
        yield Diagnostic("ok", f"From this machine, {url} reaches a server that checks signatures.")
    elif is_serving:
        yield Diagnostic(
            "FAIL",
            f"{url} {problem}. Have {server.public_url} forward to {server.host}:{server.port}, "
            "and restart the server if the forge is new to it.",
        )
    else:
        yield Diagnostic("note", f"{url} {problem}, but no server is running. Start it, and run this again.")


async def _probe_webhook(url: str, settings: Settings) -> str | None:
    """Post an unsigned delivery, which changes nothing. Say what is wrong unless Mergewright refuses it."""
    try:
        async with open_client(url, settings.network.resolved()) as client:
            response = await client.post(url, json={}, timeout=10)
    except httpx.HTTPError as error:
        return f"cannot be reached ({str(error) or type(error).__name__})"
    is_ours = response.status_code == 401 and "webhook_secret" in response.text
    return None if is_ours else f"answers with {response.status_code} {response.reason_phrase}"
