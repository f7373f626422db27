"""The tables of the settings that can differ between repositories, and the patterns that choose repositories."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Any, TypeVar
from urllib.parse import unquote

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, field_validator

from adapters.forges.settings import is_listed
from policy.config.keys import Amount, Policy, Section, Variable
from policy.model.request import LOCAL
from policy.people.notifications import Event
from sandbox.proxy.destinations import parse_host_pattern

DEFAULT_AGENT = "default"
OVERRIDDEN_TABLES = ("policy", "lines", "sandbox")

Count = Annotated[int, Field(gt=0)]
Quantity = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Table = TypeVar("Table", bound=Section)


def _egress_names_hosts(policy: Policy) -> Policy:
    for entry in policy.egress:
        parse_host_pattern(entry)
    return policy


def _repository_pattern(pattern: str) -> str:
    if not (pattern := pattern.strip()) or re.search(r"\0|://|^git@", pattern):
        raise ValueError('must be a name such as "acme/web-*", or the path of a local repository')
    return pattern.rstrip("/") or pattern


OperatorPolicy = Annotated[Policy, AfterValidator(_egress_names_hosts)]
RepositoryPatterns = tuple[Annotated[str, AfterValidator(_repository_pattern)], ...]


@dataclass(frozen=True, slots=True)
class RepositoryName:
    """A repository as patterns see it. A local one is named by its absolute path."""

    forge: str
    name: str
    former_names: Sequence[str] = ()

    def matches(self, patterns: Sequence[str], folder: Path) -> bool:
        """Whether any of the patterns names this repository.

        A pattern may begin with `<forge>:`. A local path is relative to `folder`.
        """
        if self.forge == LOCAL:
            paths = [os.path.realpath(folder / os.path.expanduser(each)) for each in patterns]  # noqa: PTH111
            return any(self.name == each or fnmatchcase(self.name, each) for each in (*patterns, *paths))
        own = [each.casefold().removeprefix(f"{self.forge.casefold()}:") for each in patterns]
        return is_listed(own, self.name, self.former_names)


class LineSettings(Section):
    """The agent for each session line."""

    main: str = Field(DEFAULT_AGENT, description="The agent that plans, implements and repairs.")
    review: str = Field(DEFAULT_AGENT, description="The agent that reviews plans and code.")
    test: str = Field(DEFAULT_AGENT, description="The agent that tries a change out.")
    verification: str = Field(DEFAULT_AGENT, description="The agent that judges the merged code.")
    fallback: str | None = Field(None, description="The agent of a second candidate. Default: as `main`.")


class SandboxLimits(Section):
    """The resource limits and variables of a sandbox."""

    memory_mb: Count = Field(4096, description="Memory for one task.")
    disk_mb: Count = Field(20_000, description="Disk for what one task's checkout, home and cache hold.")
    processes: Count = Field(512, description="Processes and threads for one task.")
    cpus: Quantity = Field(2, description="Processors for one task.")
    seconds: Quantity = Field(3600, description="Time for one agent call or setup, without pauses.")
    env: dict[Variable, str] = Field(
        {}, description="Variables for `setup`, commands and agents, which can read them: no secrets."
    )

    @field_validator("env")
    @classmethod
    def _fits_an_environment(cls, env: dict[str, str]) -> dict[str, str]:
        if any("\0" in value for value in env.values()):
            raise ValueError("holds a NUL character; remove it")
        return env


class Override(Section):
    """Settings for some repositories. Where several entries match, later ones win, key by key."""

    repositories: RepositoryPatterns = Field(min_length=1, description="Patterns of names, or local paths.")
    daily_usd: Amount | None = Field(
        None, ge=0, allow_inf_nan=False, description="US dollars a day, for these repositories together."
    )
    policy: OperatorPolicy = Field(Policy(), description="Keys of `[policy]`, `egress` among them.")
    lines: LineSettings = Field(LineSettings(), description="Keys of `[lines]`.")
    sandbox: SandboxLimits = Field(
        SandboxLimits(), description="Keys of `[sandbox]`, except `user` and `tools`."
    )


def _event(word: object) -> object:
    return re.sub(r"[\s-]+", "_", word.strip().lower()) if isinstance(word, str) else word


class NotifySettings(Section):
    """An address that is told when work stops."""

    url: SecretStr = Field(description="Any Apprise address, such as `slack://…`.")
    events: tuple[Annotated[Event, BeforeValidator(_event)], ...] = Field(
        ("needs_person", "failed"), description="Of `needs_person`, `failed`, `completed` and `cancelled`."
    )
    repositories: RepositoryPatterns | None = Field(
        None, min_length=1, description="Patterns of names, or local paths. Default: all."
    )

    @field_validator("url")
    @classmethod
    def _is_an_address(cls, url: SecretStr) -> SecretStr:
        if not re.fullmatch(r"\w[\w+.-]*://[^\x00-\x1f]*", text := url.get_secret_value().strip()):
            raise ValueError("must be one Apprise address, such as slack://… or mailtos://…")
        return SecretStr(text)

    @property
    def address(self) -> str:
        """Stands for the address in the database and the log."""
        return sha256(self.url.get_secret_value().encode()).hexdigest()[:12]

    def secrets(self) -> list[str]:
        """The address, and the passwords and tokens in it, which a service's error may quote."""
        url = self.url.get_secret_value()
        passwords = re.findall(r"(?:://[^/:@]*:(?=[^/]*@)|[?&](?:pass|password|token|sig)=)([^/@&]+)", url)
        tokens = re.findall(r"(?<![\w-])(?=[\w-]*\d)(?=[\w-]*[A-Za-z])[\w-]{20,}", url)
        return [url, *passwords, *map(unquote, passwords), *tokens]


def overlay(table: Table, layer: Section) -> Table:
    """Replace the keys that `layer` sets. A list is replaced whole, and a table of variables by name."""
    keys: dict[str, Any] = {key: getattr(layer, key) for key in layer.model_fields_set}
    tables = {key: getattr(table, key) | value for key, value in keys.items() if isinstance(value, dict)}
    return table.model_copy(update=keys | tables)
