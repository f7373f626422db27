"""Onboarding for GitHub: creates the App from a manifest, and checks its permissions."""

import asyncio
import json
import re
import secrets
import time
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from pydantic import BaseModel, Field

from adapters.forges.github.api import open_api_client, rest_url
from adapters.forges.github.forge import GitHub
from adapters.forges.github.installation import Installation
from adapters.forges.http import PER_PAGE, Api, segment
from adapters.forges.labels import LabelSpec
from adapters.forges.models import User, WithName, nested
from adapters.forges.onboarding import (
    BrowserForm,
    Diagnostic,
    Prompter,
    Registration,
    RegistrationOptions,
    is_private,
)
from adapters.forges.protocol import Forge, ForgeError, NotFound, TransientForgeError
from adapters.forges.settings import ForgeSettings
from sandbox.network import Network

PERMISSIONS = {
    **dict.fromkeys(("actions", "checks", "contents", "issues", "pull_requests"), "write"),
    **dict.fromkeys(("metadata", "statuses"), "read"),
}
WORKFLOWS = {"workflows": "write"}
PUSH_LISTS = {"administration": "read"}
EVENTS = (
    *("issues", "issue_comment", "pull_request", "pull_request_review", "pull_request_review_comment"),
    *("pull_request_review_thread", "check_run", "check_suite", "workflow_run", "status", "push"),
)
INSTALL_SECONDS = 900
POLL_SECONDS = 1.0

_CLOUD = "https://github.com"
_MAX_NAME_LENGTH = 34
_LEVELS = {"read": 1, "write": 2, "admin": 3}
_WITH_CHECKS_PERMISSION = ("check_run", "check_suite")


class _App(BaseModel):
    id: int
    slug: str
    html_url: str
    owner: str = nested("owner", "login", default="")
    owner_type: str = nested("owner", "type", default="")
    permissions: dict[str, str]
    events: list[str]

    @property
    def install_url(self) -> str:
        return f"{self.html_url}/installations/new"


class _NewApp(_App):
    pem: str = Field(repr=False)
    webhook_secret: str | None = Field(repr=False)
    client_id: str
    client_secret: str = Field(repr=False)


class _Hook(BaseModel):
    url: str = ""


class _Delivery(BaseModel):
    event: str
    status: str
    status_code: int
    delivered_at: str


def manifest(*, name: str, address: str, webhook_url: str | None, workflows: bool = False) -> dict[str, Any]:
    # GitHub wants a public address even for a webhook that is switched off, so polling has none at all.
    webhook = {"hook_attributes": {"url": webhook_url, "active": True}, "default_events": list(EVENTS)}
    return {
        "name": name[:_MAX_NAME_LENGTH],
        "description": "Takes an issue that is labelled ai-ready to a proven change.",
        "url": address,
        "callback_urls": [f"{address}/login/callback"],
        "public": False,
        "default_permissions": PERMISSIONS | (WORKFLOWS if workflows else {}),
        **(webhook if webhook_url else {}),
    }


class GitHubOnboarding:
    """The `Onboarding` for GitHub."""

    def __init__(self, name: str, settings: ForgeSettings, network: Network) -> None:
        self._github = GitHub(name, settings, network, time.time)
        self.forge: Forge = self._github
        self._app = self._github.app

    @classmethod
    async def register(
        cls, options: RegistrationOptions, prompter: Prompter, network: Network
    ) -> Registration:
        url = options.url or prompter.ask("GitHub's address", _CLOUD, flag="--url")
        server = ForgeSettings.model_validate(
            {"kind": options.kind, "url": url, "app_id": 1, "private_key": "to come", "repositories": ["*"]}
        )
        _check_webhook_is_reachable(server, options.webhook_url)
        app = await _create_app(server, options, prompter, network)
        table = {
            "kind": options.kind,
            "url": server.url,
            "app_id": app.id,
            "webhook_secret": app.webhook_secret if options.webhook_url else None,
            "client_id": app.client_id,
            "client_secret": app.client_secret,
            "repositories": list(options.repositories) or [f"{app.owner}/*"],
        }
        return Registration(table, app.pem)

    async def await_access(self, prompter: Prompter) -> None:
        if await self._installations():
            return
        url = (await self._app.get("/app", _App)).install_url
        prompter.say(f"Install the App on your repositories: {url}\nWaiting for that.")
        deadline = time.monotonic() + INSTALL_SECONDS
        while not await self._installations():
            if time.monotonic() > deadline:
                raise ForgeError(f"The App is not installed yet. Install it at {url}, and run this again.")
            await asyncio.sleep(POLL_SECONDS)

    async def labels(self, repository: str) -> Sequence[str]:
        api = self._github.repository_api(repository)
        return [label.name for label in await api.get_all(f"{api.path}/labels", WithName, PER_PAGE)]

    async def add_label(self, repository: str, label: LabelSpec) -> None:
        api = self._github.repository_api(repository)
        await api.request("POST", f"{api.path}/labels", json=label.as_json(colour_prefix=""))

    async def add_webhook(self, repository: str, url: str, *, has_new_secret: bool) -> bool:
        """The App's one webhook serves all of its repositories."""
        return False

    async def check_account(self, webhook_url: str | None) -> AsyncIterator[Diagnostic]:
        app, installations = await asyncio.gather(self._app.get("/app", _App), self._installations())
        page = f"{_settings_page(self._app.settings.url, app.owner if app.owner_type != 'User' else '')}/{app.slug}"
        for finding in (*_check_permissions(app, page), *_check_installations(app, installations)):
            yield finding
        if self._app.settings.client_id:
            yield Diagnostic(
                "note",
                f"While the App is private, only {app.owner} and its members can log in to the page, and no outside "
                f"collaborator. To let them in, make it public at {page}/advanced",
            )
        if webhook_url:
            if missing := [one for one in EVENTS if one not in (*app.events, *_WITH_CHECKS_PERMISSION)]:
                yield Diagnostic("FAIL", f"Subscribe the App to {', '.join(missing)} at {page}/permissions")
            yield await self._check_webhook(webhook_url, page)

    async def check_repository(self, repository: str, webhook_url: str | None) -> AsyncIterator[Diagnostic]:
        await self._github.repository_api(repository).token()
        yield Diagnostic("ok", "The App is installed.")

    async def _installations(self) -> list[Installation]:
        return await self._app.get_all("/app/installations", Installation, PER_PAGE)

    async def _check_webhook(self, url: str, page: str) -> Diagnostic:
        try:
            hook = await self._app.get("/app/hook/config", _Hook)
        except NotFound:
            hook = _Hook()
        if hook.url.rstrip("/") != url:
            now = f"goes to {hook.url}" if hook.url else "is off"
            return Diagnostic(
                "FAIL", f"The App's webhook {now}. Make it active, with the URL {url}, at {page}"
            )
        match await self._app.get("/app/hook/deliveries", list[_Delivery], {"per_page": 1}):
            # The ping goes out as the App is made, before any server has its secret.
            case [last] if last.event != "ping" and not 200 <= last.status_code < 300:
                remedy = (
                    f"Make webhook_secret the same as the secret at {page}"
                    if last.status_code == 401
                    else f"Let GitHub reach {url}"
                )
                return Diagnostic(
                    "FAIL",
                    f"The last delivery, at {last.delivered_at}, failed: {last.status}. {remedy}, "
                    f"then redeliver it at {page}/advanced",
                )
        return Diagnostic("ok", f"The App's webhook goes to {url}")


def _check_webhook_is_reachable(server: ForgeSettings, webhook_url: str | None) -> None:
    is_cloud = not rest_url(server).startswith(server.url)
    if is_cloud and webhook_url and is_private(webhook_url):
        raise ForgeError(f"GitHub cannot reach {webhook_url}. Give a public address, or use --poll.")


async def _create_app(
    server: ForgeSettings, options: RegistrationOptions, prompter: Prompter, network: Network
) -> _NewApp:
    organisation = options.organisation or await _organisation(server, options, prompter, network)
    organisation = organisation.removeprefix("@")
    if not re.fullmatch(r"[\w-]*", organisation, re.ASCII):
        raise ForgeError("Name the organisation as it is written in a repository's address, such as acme.")
    wanted = manifest(
        # A name must be unique on the whole server. GitHub's page lets the person change it.
        name=f"Mergewright {organisation or secrets.token_hex(3)}",
        address=options.address,
        webhook_url=options.webhook_url,
        workflows=options.workflows or prompter.confirm("May it push changes to .github/workflows?", False),
    )
    made: list[_NewApp] = []

    def form(redirect: str, state: str) -> BrowserForm:
        action = f"{_settings_page(server.url, organisation)}/new?state={state}"
        return BrowserForm(action, {"manifest": json.dumps({**wanted, "redirect_url": redirect})})

    async def finish(code: str) -> str:
        async with open_api_client(server, network) as client:
            try:
                made.append(
                    await Api(client).write("POST", f"/app-manifests/{segment(code)}/conversions", _NewApp)
                )
            except NotFound:
                raise ForgeError(
                    "GitHub does not know that code: each works once, for an hour. Run `mergewright init` again."
                ) from None
        return made[0].install_url

    await prompter.send_form(form, finish)
    prompter.say(f"Created the App {made[0].slug}.")
    if others := [one for one in _owners(options) if one != made[0].owner.casefold()]:
        prompter.say(
            f"It belongs to {made[0].owner}, and a private App can be installed nowhere else. For "
            f"{', '.join(others)}, transfer it or make it public at "
            f"{_settings_page(server.url, organisation)}/{made[0].slug}/advanced"
        )
    return made[0]


def _owners(options: RegistrationOptions) -> list[str]:
    """Those that the patterns name outright."""
    named = (pattern.partition("/")[0].casefold() for pattern in options.repositories)
    return [owner for owner in dict.fromkeys(named) if re.fullmatch(r"[\w-]+", owner, re.ASCII)]


async def _organisation(
    server: ForgeSettings, options: RegistrationOptions, prompter: Prompter, network: Network
) -> str:
    """The organisation that owns the repositories, or nothing for the person's own account."""
    owner = next(iter(_owners(options)), "")
    if owner:
        # A server in private mode tells a stranger nothing.
        with suppress(ForgeError, TransientForgeError):
            async with open_api_client(server, network) as client:
                is_person = (await Api(client).get(f"/users/{owner}", User)).type == "User"
            return "" if is_person else owner
        return owner if prompter.confirm(f"Is {owner} an organisation?", True) else ""
    question = "The organisation that owns the repositories (empty for your own account)"
    return prompter.ask(question, "", flag="--organisation")


def _settings_page(url: str, organisation: str) -> str:
    return f"{url}/organizations/{organisation}/settings/apps" if organisation else f"{url}/settings/apps"


def _permissions_beyond(asked: Mapping[str, str], limit: Mapping[str, str]) -> str:
    return ", ".join(
        f"{name}: {level}"
        for name, level in asked.items()
        if _LEVELS.get(level, 0) > _LEVELS.get(limit.get(name, ""), 0)
    )


def _check_permissions(app: _App, page: str) -> Iterator[Diagnostic]:
    if lacking := _permissions_beyond(PERMISSIONS, app.permissions):
        yield Diagnostic("FAIL", f"The App lacks {lacking}. Grant that at {page}/permissions")
    else:
        yield Diagnostic("ok", f"The App {app.slug} has every permission that it needs.")
    if unused := _permissions_beyond(app.permissions, PERMISSIONS | WORKFLOWS | PUSH_LISTS):
        yield Diagnostic("note", f"Mergewright never uses {unused}. Take that away at {page}/permissions")
    if _permissions_beyond(PUSH_LISTS, app.permissions):
        yield Diagnostic(
            "note",
            "It cannot see who may push under an organisation's classic branch protection, so there only an "
            f"administrator can ask for a merge. For that, grant administration: read at {page}/permissions",
        )
    if _permissions_beyond(WORKFLOWS, app.permissions):
        yield Diagnostic(
            "note",
            f"It cannot push changes to .github/workflows. For that, grant workflows at {page}/permissions",
        )


def _check_installations(app: _App, installations: Sequence[Installation]) -> Iterator[Diagnostic]:
    if not installations:
        yield Diagnostic("FAIL", f"The App is not installed anywhere. Install it at {app.install_url}")
    for one in installations:
        who = one.account or "An account"
        if one.suspended_at:
            yield Diagnostic("FAIL", f"{who} has suspended the App. Unsuspend it at {one.html_url}")
        elif pending := _permissions_beyond(app.permissions, one.permissions):
            yield Diagnostic("FAIL", f"{who} has yet to accept {pending}. Accept that at {one.html_url}")
