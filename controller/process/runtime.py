"""The runtime: the resources that one process holds open."""

import os
import resource
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from hashlib import sha256

from cachetools import TTLCache

from adapters.agents.agent import Agent
from adapters.agents.settings import AgentSettings
from adapters.forges.protocol import Forge, ForgeError
from adapters.forges.registry import open_forge
from adapters.git.mirrors.mirror import Mirror
from adapters.git.workspaces.manager import Workspaces
from controller.process.databases import open_database
from controller.process.disk import DiskState
from controller.settings import Settings
from controller.settings.by_repository import RepositoryName
from policy.engine.budgets import SharedBudget
from policy.engine.scheduling import Caps
from policy.model.events import Trigger
from policy.model.forge import repo_key_of
from policy.model.workflow import require
from policy.text.redaction import Redactor
from sandbox.runner import Sandbox
from sandbox.toolchain import find_tools
from state import migrations
from state.dispatch.in_process import InProcessDispatcher
from state.dispatch.jobs import Dispatcher
from state.sql.database import Database
from state.store import Store

POLICY_SECONDS = 60
"""How long a change to a policy can go unnoticed, if another server got the webhook of its push."""


class Runtime:
    """One process's settings, store, forges, agents, mirrors and workspaces."""

    workspaces: Workspaces
    """Set by `open_sandbox`. A process that runs no tasks has none."""

    def __init__(
        self,
        settings: Settings,
        database: Database,
        dispatcher: Dispatcher,
        clock: Callable[[], float],
        *,
        has_caps: bool,
    ) -> None:
        self.settings = settings
        self.clock = clock
        self.dispatcher = dispatcher
        self.network = settings.network.resolved()
        self.store = Store(database, dispatcher, clock, self._caps if has_caps else lambda: None)
        self.store.transactions.subscribers = self._subscribers
        self.disk = DiskState()
        self.mirrors_folder = settings.data_dir / "mirrors"
        self.evaluations_folder = settings.data_dir / "evaluations"
        self.redact = Redactor(self.secrets)
        self.extra_secrets: list[str] = []
        self.closing = AsyncExitStack()
        self.forges: dict[str, Forge] = {}
        self.unused_triggers = TTLCache[str, Trigger](10_000, POLICY_SECONDS, clock)
        """By repo key, the triggers for which the policy starts nothing. Their webhooks cost no write or request."""
        self._configured_secrets = settings, settings.secrets()
        self._agents: dict[AgentSettings, Agent] = {}
        self._mirrors: dict[str, Mirror] = {}
        self._former_names: dict[str, list[str]] = {}

    async def open_sandbox(self) -> Sandbox:
        """Open the sandbox, or raise IsolationUnavailable. Nothing ever runs without it."""
        sandbox = await open_sandbox(self.settings)
        self.closing.push_async_callback(sandbox.aclose)
        self.workspaces = Workspaces(sandbox)
        return sandbox

    async def remove_workspaces(self, workflow: str) -> None:
        """Delete a workflow's checkouts and homes, once no task runs in them."""
        async with self.disk.of(workflow).in_use:
            self.disk.forget(workflow)
            await self.workspaces.remove(workflow)

    async def read_former_names(self) -> None:
        """Learn of renames, so that a repository cannot leave its overrides behind by taking a new name."""
        if self.settings.overrides or self.settings.notify:
            self._former_names = await self.store.repositories.former_names()

    def name_of(self, repo_key: str) -> RepositoryName:
        forge, _, name = repo_key.partition(":")
        return RepositoryName(forge, name, self._former_names.get(repo_key, ()))

    def settings_for(self, forge: str, repository: str) -> Settings:
        return self.settings.for_repository(self.name_of(repo_key_of(forge, repository)))

    def shared_budget(self, repo_key: str) -> SharedBudget | None:
        settings = self.settings
        if (number := settings.daily_budget_of(self.name_of(repo_key))) is None:
            return None
        override = settings.overrides[number - 1]

        def covers(other: str) -> bool:
            # Each model request asks this of every repository, so most are ruled out by one override.
            name = self.name_of(other)
            return settings.matches(override.repositories, name) and settings.daily_budget_of(name) == number

        return SharedBudget(
            setting=f"overrides[{number}].daily_usd",
            usd=require(override.daily_usd),
            covers=covers,
        )

    def forge(self, name: str) -> Forge:
        if name not in self.forges:
            raise ForgeError(f"The settings have no [forges.{name}]; add it, and restart Mergewright.")
        return self.forges[name]

    def agent(self, name: str) -> Agent | None:
        settings = self.settings.agents.get(name)
        if settings and settings not in self._agents:
            self._agents[settings] = agent = Agent(settings, self.network)
            self.closing.push_async_callback(agent.aclose)
        return self._agents[settings] if settings else None

    def mirror(self, repo_key: str) -> Mirror:
        key = folder_name(repo_key)
        if key not in self._mirrors:
            self._mirrors[key] = Mirror(self.mirrors_folder / f"{key}.git", self.network)
        return self._mirrors[key]

    def secrets(self) -> list[str]:
        """Each redaction asks, so the settings' scripts are searched again only when the settings are replaced."""
        settings, (searched, configured) = self.settings, self._configured_secrets
        if searched is not settings:
            configured = settings.secrets()
            self._configured_secrets = settings, configured
        of_forges = [secret for forge in self.forges.values() for secret in forge.secrets()]
        return [*configured, *of_forges, *self.extra_secrets]

    def _subscribers(self, repo_key: str, event: str) -> set[str]:
        settings, name = self.settings, self.name_of(repo_key)
        return {
            each.address
            for each in settings.notify
            if event in each.events
            and (each.repositories is None or settings.matches(each.repositories, name))
        }

    def _caps(self) -> Caps:
        caps = self.settings.scheduler
        # With PostgreSQL, each worker holds to its own limit as it takes jobs.
        of_this_process = caps.per_worker if isinstance(self.dispatcher, InProcessDispatcher) else None
        workflows = min(caps.workflows, of_this_process or caps.workflows)
        return Caps(workflows=workflows, per_user=caps.per_user, per_repository=caps.per_repository)


async def open_sandbox(settings: Settings) -> Sandbox:
    tools = [*find_tools(os.environ.get("PATH", "")), *settings.sandbox.tools]
    root, network = settings.data_dir / "sandbox", settings.network.resolved()
    return await Sandbox.open(root, user=settings.sandbox.user, tools=tools, network=network)


def folder_name(repo_key: str) -> str:
    return sha256(repo_key.encode(errors="replace")).hexdigest()[:20]


@asynccontextmanager
async def open_runtime(
    settings: Settings, clock: Callable[[], float] = time.time, *, only: str | None = None
) -> AsyncIterator[Runtime]:
    """Open and migrate the database, and open the forges. With `only`, just that workflow is dispatched."""
    _raise_open_file_limit()
    database, dispatcher = open_database(settings, clock, only)
    runtime = Runtime(settings, database, dispatcher, clock, has_caps=only is None)
    async with runtime.closing:
        runtime.closing.push_async_callback(database.aclose)
        await migrations.upgrade(database)
        for name, forge_settings in settings.forges.items():
            runtime.forges[name] = forge = open_forge(name, forge_settings, runtime.network, clock)
            runtime.closing.push_async_callback(forge.aclose)
        yield runtime


def _raise_open_file_limit() -> None:
    """Each sandbox, connection and stream holds descriptors, and the usual 1,024 soon run out."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # The kernel may allow less than the hard limit says.
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
