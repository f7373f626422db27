"""The types that describe a model provider, its prices and its failures."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from yarl import URL

from sandbox.launch import GATEWAY_PORT

GATEWAY_URL = f"http://127.0.0.1:{GATEWAY_PORT}"

ApiDialect = Literal["anthropic", "openai"]
Cloud = Literal["bedrock", "vertex", "azure"]
Route = Literal["messages", "responses", "chat/completions"]
FaultKind = Literal["busy", "quota", "bad_key", "rejected", "budget", "overflow"]
Signer = Callable[[URL, bytes | None], dict[str, str]]
"""Gives the headers that authenticate a request. It may block, to renew a token."""

ROUTES: dict[ApiDialect, tuple[Route, ...]] = {
    "anthropic": ("messages",),
    "openai": ("responses", "chat/completions"),
}
_PUBLIC_HEADER = re.compile("anthropic-(beta|version)|openai-beta|accept|user-agent|(http-)?referer|x-title")
"""These hold a version, or a name that is meant to be shown."""


def secrets_in(headers: Mapping[str, str]) -> list[str]:
    """Each header's value and its parts, such as the token after `Bearer`, longest first.

    A relay may take its credential under any name, so only the headers known to be public are left out.
    """
    values = [value for name, value in headers.items() if not _PUBLIC_HEADER.fullmatch(name)]
    parts = [part for value in values for part in re.split(r'[\s,;="]', value)]
    return sorted(dict.fromkeys(filter(None, [*values, *parts])), key=len, reverse=True)


@dataclass(frozen=True, slots=True, kw_only=True)
class Rates:
    """US dollars for a million tokens. Cached tokens cost as much as input unless stated."""

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Provider:
    """The address, key and API dialect of a model provider."""

    dialect: ApiDialect
    base_url: str
    key: str = field(default="", repr=False)
    rates: Rates | None = None
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The operator's own, with names in lower case."""
    cloud: Cloud | None = None
    region: str = ""
    project: str = ""


@dataclass(frozen=True, slots=True)
class Fault:
    """A failure of one model request, at the provider or in the gateway."""

    kind: FaultKind
    detail: str
    retry_after: float | None = None
    other_model: bool = False
    """The request named a model that the call may not use."""
    for_operator: str = ""
    """What `doctor` shows in place of `detail`. It may hold secrets, so no agent, comment or log gets it."""
