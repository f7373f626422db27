"""The steps of `mergewright init`. Each is idempotent, so a second run finishes what the first left undone."""

import asyncio
import math
import os
import shlex
import shutil
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from cyclopts import Parameter
from pydantic import ValidationError

from adapters.agents.agent import DRIVERS
from adapters.agents.settings import AgentSettings
from adapters.forges.labels import TRIGGER_LABELS
from adapters.forges.onboarding import Onboarding, RegistrationOptions
from adapters.forges.pacing import RateLimited
from adapters.forges.protocol import ForgeError
from adapters.forges.registry import onboarding_of
from adapters.forges.settings import ForgeKind
from controller.settings import ServerSettings, Settings, check_forge_name, matching_key
from controller.settings.by_repository import DEFAULT_AGENT
from controller.settings.loader import agent_from_environment, find_settings, user_settings_path
from controller.setup import package_mirrors
from controller.setup.prompter import TerminalPrompter
from controller.setup.repositories import (
    allowed_repositories,
    configured_webhook_url,
    missing_labels,
    open_onboarding,
    webhook_url,
)
from controller.setup.settings_file import SettingsFile
from controller.user_input import UsageError
from policy.config.toml_file import explain_validation_error
from policy.model.forge import READY_LABEL
from policy.text.phrases import counted

NO_FORGE = "none"


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class InitOptions:
    """The flags of `mergewright init`. Each field's docstring is its help."""

    forge: Literal[ForgeKind, "none"] | None = None
    """The kind of forge to add; none is for local repositories alone."""
    url: str | None = None
    """The forge's web address, if you host it yourself."""
    name: str | None = None
    """Its name in the settings. Default: its kind. For a name that is there, labels and webhooks are completed."""
    repository: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None
    """Patterns of the repositories to work in, such as 'acme/*'."""
    organisation: Annotated[str | None, Parameter(alias="--organization")] = None
    """Who owns the App. Default: the owner that --repository names, else your own account."""
    workflows: bool = False
    """Let the App push changes to CI workflow files."""
    token_file: Annotated[Path | None, Parameter(allow_leading_hyphen=True)] = None
    """Holds the access token, for a forge without Apps; - is standard input."""
    public_url: str | None = None
    """Where the forge can reach this server."""
    poll: bool = False
    """Set up no webhook. This is the default without a public address."""
    model: str | None = None
    """The agent's model. Default: the agent's own choice."""
    no_input: bool = False
    """Ask nothing, as when standard input is no terminal."""


async def initialise(options: InitOptions, config: Path | None = None) -> bool:
    """Write the settings and prepare the forge. Return whether every repository is ready."""
    file = SettingsFile(_settings_path(config))
    prompter = TerminalPrompter(no_input=options.no_input, token_file=options.token_file)
    before = file.load()
    try:
        name, kind = _choose_forge(options, before, prompter)
        is_new = kind != NO_FORGE and name not in before.forges
        public_url = _choose_public_url(options, before, prompter, asks=is_new)
        values: dict[str, Any] = {"server": {"public_url": public_url}} if public_url else {}
        values |= _choose_agent(options, before, file, prompter)
        values |= await package_mirrors.offer_mirrors(before, prompter)
        if is_new:
            forge_options = _registration_options(options, kind, name, before.server, public_url)
            created = await onboarding_of(kind).register(forge_options, prompter, before.network.resolved())
            key_file = created.private_key and file.save_key(name, created.private_key)
            values["forges"] = {name: _without_empty({**created.table, "private_key_file": key_file})}
    except ValidationError as error:
        raise explain_validation_error(error, Settings, "Nothing was saved") from None
    file.add(values)
    prompter.say(f"The settings are in {file.path}")
    settings = file.load()
    if kind != NO_FORGE and not await _prepare_forge(settings, name, prompter, is_new=is_new):
        prompter.say(f"Mend that, then run `mergewright init --name {name}{_config_flag(file)}`.")
        return False
    prompter.say(_next_steps(settings, name, file))
    return True


def _settings_path(config: Path | None) -> Path:
    """The default is not the current folder, where the secrets could end up in a commit."""
    return find_settings(config) or user_settings_path()


def _choose_forge(options: InitOptions, settings: Settings, prompter: TerminalPrompter) -> tuple[str, str]:
    kinds = (*get_args(ForgeKind), NO_FORGE)
    known = settings.forges.get(matching_key(options.name or "", settings.forges))
    kind = (
        options.forge
        or (known and known.kind)
        or prompter.ask("Forge", kinds[0], flag="--forge", choices=kinds)
    )
    name = matching_key(options.name or kind, settings.forges)
    try:
        check_forge_name(name)
    except ValueError as error:
        raise UsageError(f"--name: {error}.") from None
    if known := settings.forges.get(name):
        is_same = known.kind == kind and (options.url or known.url).rstrip("/") == known.url
        if not is_same or options.token_file or set(options.repository or ()) - set(known.repositories):
            raise UsageError(
                f"[forges.{name}] is in the settings already, and init changes nothing that is there. Edit it by "
                f"hand, give another forge another --name, or finish this one with `mergewright init --name {name}`."
            )
        prompter.say(f"[forges.{name}] is in the settings already, and stays as it is.")
    return name, kind


def _choose_public_url(
    options: InitOptions, settings: Settings, prompter: TerminalPrompter, *, asks: bool
) -> str | None:
    known, given = settings.server.public_url, options.public_url
    if asks and not (known or given or options.poll):
        question = "This server's public address, for webhooks (empty to poll instead)"
        given = prompter.ask(question, "", flag="--public-url")
    given = ServerSettings(public_url=given).public_url if given else None
    if known and given and known != given:
        raise UsageError(
            f"server.public_url is {known} already. Leave --public-url out, or edit the settings."
        )
    return known or given


def _choose_agent(
    options: InitOptions, settings: Settings, file: SettingsFile, prompter: TerminalPrompter
) -> dict[str, Any]:
    found = agent_from_environment(os.environ)
    if settings.agents and (file.has("agents") or settings.agents != {DEFAULT_AGENT: found}):
        if options.model:
            raise UsageError(
                "The settings have an agent already. Leave --model out, and set its model there."
            )
        return {}
    if found and found.vendor:
        source = f"{found.argv[0]}, with the key in {found.vendor.key_variable}"
        if not prompter.confirm(f"Use {source}?", True):
            return {}
        prompter.say(f"The agent is {source}. The settings keep a copy of that key.")
    agent = found or _ask_for_agent(file, prompter)
    if agent is None or agent.api_key is None:
        return {}
    table = {
        "driver": agent.driver,
        "command": list(agent.command),
        "model": options.model,
        "api_key": agent.api_key.get_secret_value(),
        "base_url": agent.base_url,
    }
    return {"agents": {DEFAULT_AGENT: _without_empty(table)}}


def _ask_for_agent(file: SettingsFile, prompter: TerminalPrompter) -> AgentSettings | None:
    again = f"run `mergewright init --forge {NO_FORGE}{_config_flag(file)}`"
    programs = [AgentSettings(driver=name) for name, driver in DRIVERS.items() if driver.route]
    installed = [(one.driver, one.vendor) for one in programs if shutil.which(one.driver) and one.vendor]
    for program, vendor in installed:
        if key := prompter.secret(f"Found {program}. Its API key, or nothing to pass it over"):
            return agent_from_environment({**os.environ, vendor.key_variable: key})
        prompter.say(f"Found {program}, but no key. Set {vendor.key_variable}, and {again}.")
    if not installed:
        hint = DRIVERS[programs[0].driver].install_hint
        names = ", ".join(one.driver for one in programs)
        prompter.say(f"Found no agent ({names}). For the first, {hint}; then {again}.")
    return None


def _registration_options(
    options: InitOptions, kind: str, name: str, server: ServerSettings, public_url: str | None
) -> RegistrationOptions:
    return RegistrationOptions(
        kind=kind,
        url=options.url,
        repositories=options.repository or (),
        organisation=options.organisation,
        workflows=options.workflows,
        address=public_url or f"http://127.0.0.1:{server.port}",
        webhook_url=None if options.poll else webhook_url(public_url, name),
    )


def _without_empty(table: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in table.items() if value}


async def _prepare_forge(settings: Settings, name: str, prompter: TerminalPrompter, *, is_new: bool) -> bool:
    url, all_ready = configured_webhook_url(settings, name), True
    onboarding = open_onboarding(settings, name)
    async with aclosing(onboarding.forge):
        await onboarding.await_access(prompter)
        for repository in await allowed_repositories(onboarding, settings):
            try:
                prepare = partial(_prepare_repository, onboarding, repository, url, is_new=is_new)
                prompter.say(f"{repository}: {await _within_rate_limits(prepare, prompter)}")
            except ForgeError as error:
                prompter.say(f"{repository} is not ready: {error}")
                all_ready = False
    return all_ready


async def _within_rate_limits(work: Callable[[], Awaitable[str]], prompter: TerminalPrompter) -> str:
    while True:
        try:
            return await work()
        except RateLimited as limit:
            seconds = limit.retry_after or 1
            prompter.say(f"Waiting {math.ceil(seconds)} s, to stay within the forge's limits.")
            await asyncio.sleep(seconds)


async def _prepare_repository(
    onboarding: Onboarding, repository: str, url: str | None, *, is_new: bool
) -> str:
    labels = await missing_labels(onboarding, repository, TRIGGER_LABELS)
    for label in labels:
        await onboarding.add_label(repository, label)
    made = [counted(len(labels), "label")] if labels else []
    if url and await onboarding.add_webhook(repository, url, has_new_secret=is_new):
        made.append("the webhook")
    return f"made {' and '.join(made)}." if made else "nothing was missing."


def _config_flag(file: SettingsFile) -> str:
    return "" if file.path == _settings_path(None) else f" --config {shlex.quote(str(file.path))}"


def _next_steps(settings: Settings, name: str, file: SettingsFile) -> str:
    flag, server = _config_flag(file), settings.server
    steps = [f"mergewright doctor{flag}"]
    if name not in settings.forges:
        steps.append(f'mergewright run . "What should change"{flag}')
        return "\n  ".join(["\nNext:", *steps])
    if configured_webhook_url(settings, name):
        how = f"Have {server.public_url} forward to {server.host}:{server.port}, for the webhooks."
    else:
        how = f"There is no webhook: Mergewright polls every {settings.forges[name].poll_seconds:g} seconds."
    steps += [f"mergewright serve{flag}", f"Label an issue {READY_LABEL}."]
    return "\n  ".join([f"\n{how}\n\nNext:", *steps])
