"""The operator's settings: the tables of `mergewright.toml`, which environment variables override."""

import os
import re
from base64 import b64encode
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Annotated, Any, Self, get_args
from urllib.request import getproxies_environment

from platformdirs import user_state_path
from pydantic import (
    AfterValidator,
    Field,
    PrivateAttr,
    SecretStr,
    field_validator,
    model_validator,
)
from pydantic_settings import (
    BaseSettings,
    InitSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
)

from adapters.agents.settings import AgentSettings
from adapters.forges.settings import ForgeSettings
from controller.settings.by_repository import (
    DEFAULT_AGENT,
    OVERRIDDEN_TABLES,
    Count,
    LineSettings,
    NotifySettings,
    OperatorPolicy,
    Override,
    Quantity,
    RepositoryName,
    SandboxLimits,
    overlay,
)
from policy.config.keys import Policy, Section
from policy.config.secret_values import credentials_in, private_values
from policy.model.request import LOCAL, AgentChoice
from policy.model.results import SessionLine
from sandbox.network import Network
from sandbox.proxy.registries import Registry

PREFIX = "MERGEWRIGHT_"
NAMED_TABLES = {"forges": "kind", "agents": "driver"}
"""The tables whose entries the operator names, each with the key that gives an entry's type."""


def check_forge_name(name: str) -> str:
    if name == LOCAL or not name.replace("-", "").replace("_", "").isalnum() or not name.isascii():
        raise ValueError(f"name a forge with letters, digits, - and _, and not {LOCAL!r}")
    return name


class ServerSettings(Section):
    """The HTTP server's address, admin token and shutdown."""

    host: str = Field("127.0.0.1", description="The address to listen on.")
    port: int = Field(8080, ge=0, le=65535, description="The port to listen on.")
    public_url: str | None = Field(None, description="Where people and forges reach the server.")
    admin_token: SecretStr | None = Field(
        None, description="Logs in to the page and the API. Default: generated, and kept in `data_dir`."
    )
    drain_seconds: float = Field(30, ge=0, description="How long a shutdown waits for running work.")

    @field_validator("public_url")
    @classmethod
    def _is_a_web_address(cls, url: str | None) -> str | None:
        if url is not None and not re.fullmatch(r"https?://[^\s/?#@]+(/[^\s?#]*)?", url.strip()):
            raise ValueError("must be an address such as https://mergewright.example.com")
        return url and url.strip().rstrip("/")


class SandboxSettings(SandboxLimits):
    """The account, tools, resource limits and variables of every sandbox."""

    user: str | None = Field(
        None, description="An account reached through sudo, in place of a subordinate uid."
    )
    tools: tuple[Path, ...] = Field(
        (), description="Read-only folders for every sandbox, beside those on PATH."
    )


class RegistrySettings(Section):
    """A package registry that sandboxes may download from."""

    url: str = Field(description="Sandboxes may download from this host. Credentials go only below its path.")
    username: str | None = Field(None, description="For basic authentication.")
    password: SecretStr | None = Field(None, description="Goes with `username`.")
    token: SecretStr | None = Field(None, description="A bearer token, in place of both.")

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        if self.token and (self.username or self.password):
            raise ValueError("has two kinds of credentials; keep either token, or username and password")
        if self.token and not re.fullmatch(r"[!-~]+", self.token.get_secret_value().strip()):
            raise ValueError("token holds a space or a character beyond ASCII; copy it again")
        self.resolved()
        return self

    def resolved(self) -> Registry:
        return Registry.at(
            self.url,
            f"{'Bearer' if self.token else 'Basic'} {self._credential}" if self._credential else None,
        )

    def secrets(self) -> list[str]:
        return [*filter(None, (self._credential, self.password.get_secret_value() if self.password else ""))]

    @property
    def _credential(self) -> str:
        if self.token:
            return self.token.get_secret_value().strip()
        login = f"{self.username or ''}:{self.password.get_secret_value() if self.password else ''}"
        return b64encode(login.encode()).decode() if login != ":" else ""


class SchedulerSettings(Section):
    """Limits on how many workflows run at once."""

    workflows: Count = Field(10, description="Workflows that advance at once.")
    per_user: Count = Field(5, description="Of those, for one person.")
    per_repository: Count = Field(10, description="Of those, in one repository.")
    per_worker: Count | None = Field(
        None, description="Of those, in one process's sandboxes. Default: any number."
    )
    open_per_user: Count = Field(50, description="Open workflows beyond which the API refuses a person more.")


class UserDailyBudget(Section):
    """What one person's workflows may spend in a day."""

    usd: Quantity = Field(50, description="US dollars.")
    tokens: Count = Field(250_000_000, description="Model tokens.")
    requests: Count = Field(10_000, description="Model requests.")


class InstallationDailyBudget(Section):
    """What all workflows together may spend in a day."""

    usd: Quantity = Field(200, description="US dollars.")
    tokens: Count = Field(1_000_000_000, description="Model tokens.")
    requests: Count = Field(40_000, description="Model requests.")


class BudgetSettings(Section):
    """Daily limits on model spending."""

    user_day: UserDailyBudget = UserDailyBudget()
    installation_day: InstallationDailyBudget = InstallationDailyBudget()


class NetworkSettings(Section):
    """The proxy and certificates for outbound traffic."""

    proxy: SecretStr | None = Field(None, description="For all outbound traffic. Default: HTTPS_PROXY.")
    no_proxy: str | None = Field(None, description="Hosts reached directly. Default: NO_PROXY.")
    ca_bundle: Path | None = Field(None, description="Certificates to trust. Default: SSL_CERT_FILE.")

    def resolved(self) -> Network:
        proxies, certificates = getproxies_environment(), os.environ.get("SSL_CERT_FILE")
        return Network(
            proxy=self.proxy.get_secret_value() if self.proxy else proxies.get("https"),
            no_proxy=proxies.get("no", "") if self.no_proxy is None else self.no_proxy,
            ca_bundle=self.ca_bundle or (Path(certificates) if certificates else None),
        )


class StorageSettings(Section):
    """Limits on disk use and retention."""

    disk_gb: Quantity = Field(20, description="Beyond this, idle workspaces, caches and mirrors are removed.")
    transcript_days: Quantity = Field(30, description="How long transcripts outlive their workflow's end.")
    delivery_days: Quantity = Field(7, description="How long a webhook delivery is remembered.")


class Settings(BaseSettings):
    """Mergewright's settings file."""

    model_config = SettingsConfigDict(
        env_prefix=PREFIX,
        env_ignore_empty=True,
        env_nested_delimiter="__",
        extra="forbid",
        frozen=True,
        hide_input_in_errors=True,
    )

    data_dir: Path = Field(
        default_factory=lambda: user_state_path("mergewright"),
        description="Holds the database, mirrors and workspaces. Default: the user's state folder.",
    )
    database_url: SecretStr | None = Field(
        None, description="A PostgreSQL URL. Default: SQLite in `data_dir`."
    )
    local_repositories: tuple[Path, ...] = Field((), description="Local repositories that the API may use.")
    server: ServerSettings = ServerSettings()
    forges: dict[Annotated[str, AfterValidator(check_forge_name)], ForgeSettings] = {}
    agents: dict[str, AgentSettings] = {}
    lines: LineSettings = LineSettings()
    policy: OperatorPolicy = Policy()
    sandbox: SandboxSettings = SandboxSettings()
    registries: tuple[RegistrySettings, ...] = ()
    scheduler: SchedulerSettings = SchedulerSettings()
    budgets: BudgetSettings = BudgetSettings()
    network: NetworkSettings = NetworkSettings()
    storage: StorageSettings = StorageSettings()
    overrides: tuple[Override, ...] = ()
    notify: tuple[NotifySettings, ...] = ()
    _folder: Path = PrivateAttr(Path("/"))
    """The settings file's folder, to which patterns of local repositories are relative."""

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        written = init_settings()
        return InitSettingsSource(settings_cls, _match_file_keys(env_settings(), written)), init_settings

    @model_validator(mode="after")
    def _lines_name_agents(self) -> Self:
        tables = {f"overrides[{number}].": each.lines for number, each in enumerate(self.overrides, 1)}
        for place, lines in {"": self.lines, **tables}.items():
            for line, name in lines.model_dump(exclude_unset=bool(place), exclude_none=True).items():
                if name not in self.agents and (self.agents or name != DEFAULT_AGENT):
                    raise ValueError(
                        f"{place}lines.{line} uses the agent {name!r}: add [agents.{name}], or name another"
                    )
        return self

    def in_folder(self, folder: Path) -> Self:
        located = self.model_copy()
        located._folder = folder
        return located

    def matches(self, patterns: Sequence[str], repository: RepositoryName) -> bool:
        return repository.matches(patterns, self._folder)

    def overrides_of(self, repository: RepositoryName) -> dict[int, Override]:
        """The entries that match, by their number in the file."""
        numbered = enumerate(self.overrides, 1)
        return {number: each for number, each in numbered if self.matches(each.repositories, repository)}

    def for_repository(self, repository: RepositoryName) -> Self:
        """The settings that hold in one repository, with its overrides applied and none left to apply."""
        if not self.overrides:
            return self
        layers = self.overrides_of(repository).values()
        tables = {
            name: reduce(overlay, (getattr(each, name) for each in layers), getattr(self, name))
            for name in OVERRIDDEN_TABLES
        }
        return self.model_copy(update={**tables, "overrides": ()})

    def daily_budget_of(self, repository: RepositoryName) -> int | None:
        """The number of the override whose `daily_usd` the repository spends from."""
        matching = self.overrides_of(repository).items()
        return max((number for number, each in matching if each.daily_usd is not None), default=None)

    def choices(self, agent: str | None = None, model: str | None = None) -> dict[SessionLine, AgentChoice]:
        """Choose each session line's agent and model. A request's own choice applies only to the main line."""
        names = {line: getattr(self.lines, line) for line in get_args(SessionLine)}
        choices = {line: AgentChoice(name, self._model_of(name)) for line, name in names.items()}
        main = agent or self.lines.main
        return choices | {"main": AgentChoice(main, model or self._model_of(main))}

    def fallback(self) -> AgentChoice | None:
        name = self.lines.fallback
        return AgentChoice(name, self._model_of(name)) if name else None

    def _model_of(self, agent: str) -> str | None:
        return self.agents[agent].model if agent in self.agents else None

    def secrets(self) -> list[str]:
        configured = [self.server.admin_token, self.database_url]
        tables: list[AgentSettings | RegistrySettings | NotifySettings] = [
            *self.agents.values(),
            *self.registries,
            *self.notify,
        ]
        of_tables = [secret for table in tables for secret in table.secrets()]
        in_scripts = [secret for layer in self._scripts() for secret in credentials_in(*layer)]
        return [*(secret.get_secret_value() for secret in configured if secret), *of_tables, *in_scripts]

    def private_values(self) -> list[str]:
        """Return the values that a sandbox may see and print, but that must not be posted to a forge."""
        return [
            *(value for layer in self._scripts() for value in private_values(*layer)),
            *(each.url for each in self.registries),
        ]

    def _scripts(self) -> list[tuple[Policy, Iterable[str]]]:
        layers: tuple[Settings | Override, ...] = (self, *self.overrides)
        of_agents = [value for agent in self.agents.values() for value in agent.env.values()]
        return [(each.policy, [*each.sandbox.env.values(), *of_agents]) for each in layers]


def normalise_key(key: str) -> str:
    return re.sub(r"[\s-]+", "_", key.strip().lower())


def matching_key(key: str, written: Iterable[str]) -> str:
    return next((typed for typed in written if normalise_key(typed) == normalise_key(key)), key)


def _match_file_keys(given: dict[str, Any], written: Mapping[str, Any]) -> dict[str, Any]:
    """Match the variables' keys to the file's: a variable has no dash or case, yet must reach [agents.Big-One]."""
    for table in NAMED_TABLES:
        if isinstance(given.get(table), dict) and isinstance(names := written.get(table), dict):
            given[table] = {matching_key(name, names): entry for name, entry in given[table].items()}
    typed = [found[1] for name in os.environ if (found := re.fullmatch(f"(?i){PREFIX}.+?__ENV__(.+)", name))]
    agents = given["agents"].values() if isinstance(given.get("agents"), dict) else ()
    for entry in (given.get("sandbox"), *agents):
        if isinstance(entry, dict) and isinstance(entry.get("env"), dict):
            entry["env"] = {matching_key(name, typed): value for name, value in entry["env"].items()}
        if isinstance(entry, dict) and isinstance(entry.get("headers"), dict):
            entry["headers"] = {name.replace("_", "-"): value for name, value in entry["headers"].items()}
    return given
