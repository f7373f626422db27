"""Finds and loads the settings file, and explains what is wrong with it."""

import os
from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from platformdirs import user_config_path
from pydantic import (
    ValidationError,
)
from pydantic_settings import (
    SettingsError,
)

from adapters.agents.settings import AgentSettings, detect_agent
from adapters.forges.settings import ForgeSettings
from controller.settings import (
    NAMED_TABLES,
    PREFIX,
    NetworkSettings,
    SandboxSettings,
    Settings,
    normalise_key,
)
from controller.settings.by_repository import DEFAULT_AGENT
from policy.config.toml_file import BadConfig, explain_validation_error, parse_toml

FILE_NAME = "mergewright.toml"


def _normalise_keys(values: dict[str, Any], source: str) -> dict[str, Any]:
    """Lower-case keys and kinds, as in `[Server]` or `Kind = "GitHub"`, so that variables can override them."""

    def keys(table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        last = {normalise_key(key): key for key in table}
        if twice := next((key for key in table if last[normalise_key(key)] != key), None):
            raise BadConfig(f"{source}: {twice[:60]!r} is set twice, in two spellings; keep one.")
        return {normalise_key(key): value for key, value in table.items()}

    def entry(table: Any, kind: str) -> Any:
        table = keys(table)
        is_word = isinstance(table, dict) and isinstance(table.get(kind), str)
        return {**table, kind: normalise_key(table[kind])} if is_word else table

    return {
        key: {name: entry(table, NAMED_TABLES[key]) for name, table in value.items()}
        if key in NAMED_TABLES and isinstance(value, dict)
        else keys(value)
        for key, value in keys(values).items()
    }


def user_settings_path() -> Path:
    return user_config_path("mergewright") / FILE_NAME


def find_settings(given: Path | None) -> Path | None:
    if given:
        return given.expanduser().absolute()
    candidates = (Path.cwd() / FILE_NAME, user_settings_path())
    return next((path for path in candidates if path.exists()), None)


def load_settings(path: Path | None) -> Settings:
    """Load the file and the environment, or raise BadConfig. Paths in the file are relative to its folder."""
    source = str(path) if path else "The environment"
    try:
        values = _normalise_keys(parse_toml(path.read_bytes(), source), source) if path else {}
        # BaseSettings would take these for options of its own.
        if reserved := next((key for key in values if key.startswith("_") or key == "self"), None):
            raise BadConfig(f"{source}: {reserved} is not a setting; remove it.")
        settings = Settings(**values)
    except OSError as error:
        raise BadConfig(
            f"{source}: {error.strerror}. Give --config a settings file, or run `mergewright init`."
        ) from None
    except ValidationError as error:
        origin = " with ".join([source, *_variables_at_fault(error)[:1]])
        raise explain_validation_error(error, Settings, origin) from None
    except SettingsError as error:
        table = str(error).partition('"')[2].partition('"')[0].upper()
        raise BadConfig(
            f'A variable that starts with {PREFIX}{table} cannot be read. Write a list as JSON: ["a", "b"].'
        ) from None
    settings = _completed(settings, path.parent if path else Path.cwd())
    if (bundle := settings.network.ca_bundle) and not os.access(bundle, os.R_OK):
        raise BadConfig(f"{source}: network.ca_bundle cannot be read; name a file of PEM certificates.")
    return settings


def _variables_at_fault(error: ValidationError) -> list[str]:
    """Return the environment variables that set an invalid key, or a table that holds or lacks one."""
    locations = [
        fault["loc"][:-1] if fault["type"] == "missing" else fault["loc"] for fault in error.errors()
    ]
    faulty = [
        normalise_key(PREFIX + "".join(f"{part}__" for part in location))
        for location in locations
        if location
    ]
    given = {name: f"{name.lower()}__" for name, value in os.environ.items() if value}
    return [
        name for name, key in given.items() if any(key.startswith(at) or at.startswith(key) for at in faulty)
    ]


def unknown_variables(environ: Iterable[str]) -> Iterator[str]:
    """Warn of misspelled variables. They are no error, since container platforms set some with our prefix."""
    for name in environ:
        key = name.upper().removeprefix(PREFIX).lower()
        if name.upper().startswith(PREFIX) and key.partition("__")[0] not in Settings.model_fields:
            inside = [
                f"{table}__{key[len(table) + 1 :]}"
                for table in Settings.model_fields
                if key.startswith(f"{table}_")
            ]
            if nearest := inside or get_close_matches(key, Settings.model_fields, n=1, cutoff=0.8):
                yield f"{name} has no effect. Did you mean {PREFIX}{nearest[0].upper()}?"


def agent_from_environment(environ: Mapping[str, str]) -> AgentSettings | None:
    try:
        return detect_agent(environ)
    except ValidationError as error:
        raise explain_validation_error(
            error, AgentSettings, "The agent's usual key and address variables"
        ) from None


def _completed(settings: Settings, folder: Path) -> Settings:
    """Make paths absolute, and add the agent that the environment names if the settings have none."""

    def absolute(value: Any) -> Any:
        match value:
            case Path():
                return folder / value.expanduser()
            case tuple():
                return tuple(map(absolute, value))
            case dict():
                return {key: absolute(each) for key, each in value.items()}
            case Settings() | SandboxSettings() | NetworkSettings() | ForgeSettings():
                given = {key: absolute(getattr(value, key)) for key in value.model_fields_set}
                return value.model_copy(update=given)
        return value

    detected = None if settings.agents else agent_from_environment(os.environ)
    completed: Settings = absolute(settings).in_folder(folder)
    return completed.model_copy(update={"agents": {DEFAULT_AGENT: detected}}) if detected else completed
