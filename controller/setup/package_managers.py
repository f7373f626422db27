"""Reads which registries pip, uv and npm use on this host, from their variables and settings files."""

import asyncio
import configparser
import re
import shutil
import tomllib
from base64 import b64decode
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

ASK_SECONDS = 20
# How to make a tool say its registry where nothing is configured.
_QUESTIONS = {
    "pip": (("install", "--help"), r"--index-url <url>[^(]*\(default\s+(http[^\s)]+)"),
    "npm": (("config", "get", "registry"), r"^(http\S+)"),
}


@dataclass(frozen=True, slots=True)
class Index:
    tool: str
    url: str
    """Without credentials."""
    variable: str | None
    """What points the tool at it. None for a default, and for an index that a repository names by itself."""
    login: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The keys of `[[registries]]`."""


async def indexes_in_use(environ: Mapping[str, str]) -> list[Index]:
    found = [*_of_pip(environ), *_of_uv(environ), *_of_npm(environ)]
    unset = [tool for tool in _QUESTIONS if not any(each.tool == tool and each.variable for each in found)]
    defaults = await asyncio.gather(*(_default_of(tool, environ) for tool in unset))
    return [*found, *filter(None, defaults)]


def _index(tool: str, url: object, variable: str | None, login: Mapping[str, str] = {}) -> Iterator[Index]:
    with suppress(ValueError):
        parts = urlsplit(str(url).strip())
        if parts.scheme in ("http", "https") and parts.hostname:
            given = {"username": parts.username, "password": parts.password}
            in_url = {key: unquote(value) for key, value in given.items() if value}
            bare = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
            yield Index(tool, bare, variable, in_url or login)


def _texts(tool: str, environ: Mapping[str, str], system: list[str], own: list[str]) -> Iterator[str]:
    """Later files win. The system's count only where the tool is installed."""
    home = environ.get("HOME", "/nonexistent")
    folders = {"home": home, "config": environ.get("XDG_CONFIG_HOME") or f"{home}/.config"}
    is_installed = shutil.which(tool, path=environ.get("PATH", ""))
    for name in filter(None, [*(system if is_installed else []), *own]):
        with suppress(OSError):
            path = re.sub(r"^\{(home|config)\}", lambda found: folders[found[1]], name)
            yield Path(path).read_text("utf-8-sig", errors="replace")


def _of_pip(environ: Mapping[str, str]) -> Iterator[Index]:
    own = ["{home}/.pip/pip.conf", "{config}/pip/pip.conf", environ.get("PIP_CONFIG_FILE", "")]
    parser = configparser.RawConfigParser(strict=False)
    for text in _texts("pip", environ, ["/etc/xdg/pip/pip.conf", "/etc/pip.conf"], own):
        with suppress(configparser.Error):
            parser.read_string(text)
    sections = (parser[name] for name in ("global", "install") if name in parser)
    keys = {f"PIP_{key.upper().replace('-', '_')}": value for each in sections for key, value in each.items()}
    for variable in "PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL":
        for url in (environ.get(variable) or keys.get(variable, "")).split():
            yield from _index("pip", url, variable)


def _of_uv(environ: Mapping[str, str]) -> Iterator[Index]:
    default, others = None, []
    own = ["{config}/uv/uv.toml", environ.get("UV_CONFIG_FILE", "")]
    for text in _texts("uv", environ, ["/etc/uv/uv.toml"], own):
        with suppress(ValueError, TypeError, KeyError, AttributeError):
            table = tomllib.loads(text)
            listed = table.get("index", [])
            default = next(
                (each["url"] for each in listed if each.get("default")), table.get("index-url", default)
            )
            others += [each["url"] for each in listed if not each.get("default") and not each.get("explicit")]
    default = environ.get("UV_DEFAULT_INDEX") or environ.get("UV_INDEX_URL") or default
    yield from _index("uv", default, "UV_DEFAULT_INDEX")
    named = f"{environ.get('UV_INDEX', '')} {environ.get('UV_EXTRA_INDEX_URL', '')}".split()
    for url in [re.sub(r"^[\w-]+=", "", each) for each in named] or others:
        yield from _index("uv", url, "UV_INDEX")


def _of_npm(environ: Mapping[str, str]) -> Iterator[Index]:
    given = {
        name[11:].lower(): value for name, value in environ.items() if name[:11].lower() == "npm_config_"
    }
    system, keys = ["/etc/npmrc", "/usr/etc/npmrc", "/usr/local/etc/npmrc"], {}
    for text in _texts("npm", environ, system, [given.get("userconfig") or "{home}/.npmrc"]):
        for key, value in re.findall(r"^[ \t]*([^\s#;=]+)[ \t]*=[ \t]*(.*?)\s*$", text, re.MULTILINE):
            keys[key] = re.sub(r"\$\{(\w+)\??\}", lambda name: environ.get(name[1], ""), value.strip("\"'"))
    keys |= {key: value for key, value in given.items() if value}
    for key, url in keys.items():
        if re.fullmatch(r"(@[^:]+:)?registry", key):
            variable = "npm_config_registry" if key == "registry" else None
            yield from _index("npm", url, variable, _npm_login(url, keys))


def _npm_login(url: str, keys: Mapping[str, str]) -> dict[str, str]:
    """npm keeps credentials under the registry's address, or under a folder above it."""
    place = url.partition(":")[2].rstrip("/")
    while place.startswith("//"):
        found = {
            key.rpartition(":")[2]: keys[key] for key in keys if key.rpartition(":")[0].rstrip("/") == place
        }
        if found.get("_authToken"):
            return {"token": found["_authToken"]}
        with suppress(ValueError, KeyError):
            if "_auth" in found:
                username, _, password = b64decode(found["_auth"]).decode().partition(":")
                return {"username": username, "password": password}
            return {"username": found["username"], "password": b64decode(found["_password"]).decode()}
        place = place.rpartition("/")[0]
    return {}


async def _default_of(tool: str, environ: Mapping[str, str]) -> Index | None:
    arguments, pattern = _QUESTIONS[tool]
    if not (program := shutil.which(tool, path=environ.get("PATH", ""))):
        return None
    with suppress(OSError):
        # Not in the current folder, whose own .npmrc is a repository's.
        process = await asyncio.create_subprocess_exec(
            program,
            *arguments,
            cwd="/",
            env={**environ, "COLUMNS": "1000"},
            stdout=asyncio.subprocess.PIPE,
            stdin=asyncio.subprocess.DEVNULL,
            stderr=asyncio.subprocess.DEVNULL,
        )
        try:
            said, _ = await asyncio.wait_for(process.communicate(), ASK_SECONDS)
        finally:
            if process.returncode is None:
                process.kill()
                await process.wait()
        if found := re.search(pattern, said.decode(errors="replace")):
            return next(_index(tool, found[1], None), None)
    return None
