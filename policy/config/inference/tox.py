"""Reads tox's settings. tox itself is not run, since it would need every Python that it lists."""

import configparser
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass

from policy.config.inference.folder import Folder, items, string, strings, table

_CONDITION = re.compile(r"[\w!{},.\- ]+:\s")
_POSARGS = re.compile(r"\{posargs(?::([^{}]*))?\}")
_ROOT = re.compile(r"\{tox_?(?:inidir|root)\}")
_PYTHON = re.compile(r"\{env_?python\}")
_BASE = ""
"""The name of the settings that every environment inherits."""
_TEST_ENV = re.compile(r"(?:pypy|py|[\d.,{} ])++|(?:py|unit-?)?test(?:s|ing)?|unit")
"""An environment that is named for its Python versions or for tests, as in `py{311,312}`."""
_Lines = dict[str, list[str]]


@dataclass(frozen=True)
class ToxEnv:
    """What tox's default environment installs and runs; if that has no command, its first one for tests."""

    deps: list[str]
    extras: list[str]
    groups: list[str]
    commands: list[str]
    env: dict[str, str]


def read_tox(folder: Folder) -> ToxEnv:
    section = table(folder.toml("pyproject.toml"), "tool", "tox") or folder.toml("tox.toml")
    envs = _toml_envs(section) or _ini_envs(folder.text("tox.ini") or string(section, "legacy_tox_ini"))
    lines = envs.get(_BASE, {})
    if "commands" not in lines:
        lines |= next(
            (env for name, env in envs.items() if _TEST_ENV.fullmatch(name) and "commands" in env), {}
        )

    def usable(*keys: str) -> list[str]:
        expanded = (
            _substitute(line) for key in keys for line in lines.get(key, ()) if not _CONDITION.match(line)
        )
        return [line for line in expanded if line and "{" not in line]

    def names(key: str) -> list[str]:
        return re.findall(r"[\w.-]+", " ".join(usable(key)))

    settings = (re.fullmatch(r"([A-Za-z_]\w*) *= *(.*)", line) for line in usable("setenv", "set_env"))
    return ToxEnv(
        deps=usable("deps"),
        extras=names("extras"),
        groups=names("dependency_groups"),
        commands=usable("commands"),
        env={found[1]: found[2] for found in settings if found},
    )


def _words(command: object) -> list[str]:
    """Flatten a command. A table in it stands for the caller's arguments, and gives its default."""
    return [word for each in items(command) for word in strings(each) or strings(each, "default")]


def _toml_envs(section: Mapping[str, object]) -> dict[str, _Lines]:
    envs = {name: table(section, "env", name) for name in table(section, "env")}
    envs[_BASE] = table(section, "env_run_base")
    return {name: _toml_lines(env) for name, env in envs.items() if env}


def _toml_lines(env: Mapping[str, object]) -> _Lines:
    lines = {key: strings(env, key) for key in ("deps", "extras", "dependency_groups")}
    lines["commands"] = [shlex.join(_words(command)) for command in items(env, "commands")]
    variables = table(env, "set_env").items()
    lines["set_env"] = [f"{name}={value}" for name, value in variables if isinstance(value, str)]
    return {key: values for key, values in lines.items() if key in env}


def _ini_envs(text: str) -> dict[str, _Lines]:
    parser = configparser.ConfigParser(interpolation=None, strict=False, inline_comment_prefixes=("#",))
    try:
        parser.read_string(text)
    except configparser.Error:
        return {}
    return {
        name.partition(":")[2]: {
            key: value.replace("\\\n", " ").split("\n") for key, value in section.items()
        }
        for name, section in parser.items()
        if name.partition(":")[0] == "testenv"
    }


def _substitute(line: str) -> str:
    return _POSARGS.sub(r"\1", _PYTHON.sub("python3", _ROOT.sub(".", line))).strip()
