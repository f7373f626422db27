"""The `[agents.<name>]` table of the settings."""

import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    SecretStr,
    StringConstraints,
    field_validator,
    model_validator,
)

from policy.config.keys import Variable
from sandbox.gateway.addresses import bedrock_url, vertex_url
from sandbox.gateway.provider import ApiDialect, Cloud, Provider, Rates, secrets_in

DriverName = Literal["claude", "codex", "qwen", "acp", "command"]
Word = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Price = Annotated[float, Field(ge=0, allow_inf_nan=False)]


@dataclass(frozen=True, slots=True)
class Vendor:
    """A model vendor's default address, and its usual environment variables."""

    dialect: ApiDialect
    base_url: str
    key_variable: str
    url_variable: str


ANTHROPIC = Vendor("anthropic", "https://api.anthropic.com", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL")
OPENAI = Vendor("openai", "https://api.openai.com/v1", "OPENAI_API_KEY", "OPENAI_BASE_URL")
BAILIAN = Vendor(
    "openai", "https://dashscope.aliyuncs.com/compatible-mode/v1", "DASHSCOPE_API_KEY", "DASHSCOPE_BASE_URL"
)
_BY_DRIVER: dict[DriverName, Vendor] = {"claude": ANTHROPIC, "codex": OPENAI, "qwen": BAILIAN}
_BY_PROTOCOL: dict[ApiDialect, Vendor] = {"anthropic": ANTHROPIC, "openai": OPENAI}
_REGION_VARIABLES: dict[Cloud | None, tuple[str, ...]] = {
    "bedrock": ("AWS_REGION", "AWS_DEFAULT_REGION"),
    "vertex": ("GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION"),
}
_PROJECT_VARIABLES = ("GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID")
_PLAIN = re.compile(".{,7}|[A-Z]?[a-z]{,14}")
_FRAMING_HEADERS = ("host", "content-length", "content-type", "content-encoding", "transfer-encoding")


def _first_set(variables: tuple[str, ...]) -> str:
    return next(filter(None, (os.environ.get(name, "").strip() for name in variables)), "")


class Prices(BaseModel):
    """US dollars for a million tokens, in place of the bundled price list."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    input: Price = Field(description="US dollars for a million input tokens.")
    output: Price = Field(description="The same for output tokens.")
    cache_read: Price | None = Field(None, description="For tokens read from the cache. Default: `input`.")
    cache_write: Price | None = Field(None, description="For tokens written to it. Default: `input`.")


class AgentSettings(BaseModel):
    """One coding agent: its program, model and provider."""

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    driver: DriverName = Field("claude", description="Which program it is.")
    model: Word | None = Field(None, description="The model to work with. Default: the program's choice.")
    api_key: SecretStr | None = Field(None, description="Stays outside the sandbox.")
    base_url: Word | None = Field(None, description="Any compatible provider. Default: the vendor's.")
    provider: Cloud | None = Field(
        None, description="A cloud that serves the model. Default: the vendor's own API."
    )
    region: Word | None = Field(
        None, description="For Bedrock and Vertex. Default: the cloud's usual variable."
    )
    project: Word | None = Field(None, description="For Vertex. Default: GOOGLE_CLOUD_PROJECT.")
    headers: dict[str, SecretStr] = Field({}, description="Added to each model request, outside the sandbox.")
    env: dict[Variable, str] = Field(
        {}, description="Variables for the program, which can read them: no secrets."
    )
    command: tuple[str, ...] = Field((), description="What to start. Default: the driver's program, on PATH.")
    mounts: tuple[Path, ...] = Field((), description="Further read-only folders.")
    protocol: ApiDialect | None = Field(
        None,
        description="What an `acp` or `command` agent speaks to its model. Without it, it gets no gateway.",
    )
    prices: Prices | None = None

    @field_validator("api_key")
    @classmethod
    def _fits_a_header(cls, key: SecretStr | None) -> SecretStr | None:
        text = key.get_secret_value().strip() if key else ""
        if not (text.isascii() and text.isprintable()):
            raise ValueError("the key holds a line break or a character outside ASCII; copy it again")
        return SecretStr(text) if text else None

    @field_validator("provider", mode="before")
    @classmethod
    def _in_any_case(cls, name: object) -> object:
        return name.strip().lower() if isinstance(name, str) else name

    @field_validator("headers")
    @classmethod
    def _can_be_sent(cls, headers: dict[str, SecretStr]) -> dict[str, SecretStr]:
        cleaned = {name.strip().lower(): value.get_secret_value().strip() for name, value in headers.items()}
        for name, value in cleaned.items():
            if not re.fullmatch(r"[a-z0-9_.-]+", name):
                raise ValueError("name a header with letters, digits and -")
            if name in _FRAMING_HEADERS:
                raise ValueError(f"the gateway sets {name} itself; remove it")
            if not (value.isascii() and value.isprintable()):
                raise ValueError(f"{name} holds a line break or a character outside ASCII; copy it again")
        return {name: SecretStr(value) for name, value in cleaned.items()}

    @field_validator("base_url")
    @classmethod
    def _is_a_web_address(cls, url: str | None) -> str | None:
        if url is not None:
            parts = urlsplit(url)
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError("give an address such as https://host/v1")
            if parts.username is not None:
                raise ValueError("leave the login out of the address, and set api_key")
        return url

    @field_validator("mounts")
    @classmethod
    def _are_absolute(cls, mounts: tuple[Path, ...]) -> tuple[Path, ...]:
        expanded = tuple(mount.expanduser() for mount in mounts)
        if not all(mount.is_absolute() for mount in expanded):
            raise ValueError("give absolute paths: each appears at the same path inside the sandbox")
        return expanded

    @model_validator(mode="after")
    def _fits_the_driver(self) -> Self:
        if self.driver in _BY_DRIVER:
            if self.protocol not in (None, _BY_DRIVER[self.driver].dialect):
                raise ValueError(f"the {self.driver} driver cannot speak {self.protocol}; remove protocol")
        elif not self.command:
            raise ValueError(f'the {self.driver} driver needs a program, such as command = ["/opt/my-agent"]')
        elif (self.api_key or self.base_url or self.provider or self.headers) and not self.protocol:
            raise ValueError('say what the program speaks: protocol = "anthropic" or "openai"')
        return self

    @model_validator(mode="after")
    def _env_is_usable(self) -> Self:
        if any("\0" in value for value in self.env.values()):
            raise ValueError("env holds a NUL character; remove it")
        if vendor := self.vendor:
            for variable, key in ((vendor.key_variable, "api_key"), (vendor.url_variable, "base_url")):
                if variable in self.env:
                    raise ValueError(
                        f"take {variable} out of env, and set {key}, which stays outside the sandbox"
                    )
        return self

    @model_validator(mode="after")
    def _fits_the_cloud(self) -> Self:
        if self.region and self.provider not in _REGION_VARIABLES:
            raise ValueError('region needs provider = "bedrock" or "vertex"')
        if self.project and self.provider != "vertex":
            raise ValueError('project needs provider = "vertex"')
        if self.provider and not self.model:
            raise ValueError(f"set model to its id at {self.provider}, which the program cannot know")
        if self.provider in _REGION_VARIABLES and not re.fullmatch(r"[a-z0-9-]+", self._region):
            example = "us-east-1" if self.provider == "bedrock" else "us-east5"
            raise ValueError(f'set region to a name such as "{example}"')
        if self.provider == "vertex" and not re.fullmatch(r"\w[\w.:-]*", self._project):
            raise ValueError("set project to the id of the Google Cloud project")
        if self.provider == "vertex" and self.api_key:
            raise ValueError("Vertex takes Google's Application Default Credentials; remove api_key")
        if self.provider == "azure" and not self.base_url:
            raise ValueError(
                "set base_url to the resource's address, such as https://NAME.services.ai.azure.com"
            )
        return self

    def __hash__(self) -> int:
        """Equal settings share one agent. Pydantic cannot hash the fields that are tables."""
        return hash((self.driver, self.model, self.base_url, self.command))

    @property
    def _region(self) -> str:
        given = self.region or _first_set(_REGION_VARIABLES.get(self.provider, ()))
        return given or ("global" if self.provider == "vertex" else "")

    @property
    def _project(self) -> str:
        return self.project or _first_set(_PROJECT_VARIABLES)

    @property
    def _headers(self) -> dict[str, str]:
        return {name: value.get_secret_value() for name, value in self.headers.items()}

    def secrets(self) -> list[str]:
        """A plain word also occurs in code, where it must not fail the `secrets` gate. The gateway masks it."""
        key = [self.api_key.get_secret_value()] if self.api_key else []
        return [*key, *(each for each in secrets_in(self._headers) if not _PLAIN.fullmatch(each))]

    @property
    def argv(self) -> tuple[str, ...]:
        return self.command or (self.driver,)

    @property
    def vendor(self) -> Vendor | None:
        if self.driver in _BY_DRIVER:
            return _BY_DRIVER[self.driver]
        return _BY_PROTOCOL[self.protocol] if self.protocol else None

    @property
    def upstream(self) -> Provider | None:
        if self.vendor is None:
            return None
        of_clouds: dict[Cloud | None, str] = {
            "bedrock": bedrock_url(self._region),
            "vertex": vertex_url(self._region),
        }
        return Provider(
            dialect=self.vendor.dialect,
            base_url=self.base_url or of_clouds.get(self.provider, self.vendor.base_url),
            key=self.api_key.get_secret_value() if self.api_key else "",
            rates=Rates(**self.prices.model_dump()) if self.prices else None,
            headers=self._headers,
            cloud=self.provider,
            region=self._region,
            project=self._project,
        )


def detect_agent(environ: Mapping[str, str]) -> AgentSettings | None:
    """The first installed program whose usual key variable is set."""
    for driver, vendor in _BY_DRIVER.items():
        key = environ.get(vendor.key_variable, "").strip()
        if key and (program := shutil.which(driver, path=environ.get("PATH", ""))):
            # A key that was issued for another address must not be sent to the vendor's.
            base_url = environ.get(vendor.url_variable, "").strip() or None
            return AgentSettings(driver=driver, api_key=SecretStr(key), base_url=base_url, command=(program,))
    return None
