"""Tells `policy check` which repository a checkout is, and which layer of the settings each value came from."""

import re
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from urllib.parse import urlsplit

from controller.settings import Settings
from controller.settings.by_repository import OVERRIDDEN_TABLES, RepositoryName
from controller.user_input import UsageError
from policy.config.keys import POLICY_FILE, Policy
from policy.config.policy_file import effective_policy
from policy.model.request import LOCAL

_REMOTE = re.compile(r"(?:\w+://)?(?:[^/]*@)?(?P<host>[^/:]+)(?::\d+/|[:/])/?(?P<path>.+?)(?:\.git)?/?")
_DERIVED = ("inferred", "from_operator")


def identify(settings: Settings, folder: Path, given: str | None) -> RepositoryName:
    """Name the repository that a checkout belongs to.

    A checkout is the repository that `origin` names, unless the settings know it as a local one.
    """
    if given:
        return _named(settings, given.strip())
    local = RepositoryName(LOCAL, str(folder.resolve()))
    hosted = _of_origin(settings, folder)
    if hosted is None or folder.resolve() in map(Path.resolve, settings.local_repositories):
        return local
    has_own_entry = settings.overrides_of(local).keys() - settings.overrides_of(hosted).keys()
    return local if has_own_entry else hosted


def _named(settings: Settings, given: str) -> RepositoryName:
    forge, _, name = given.rpartition(":")
    if not forge and len(settings.forges) == 1:
        (forge,) = settings.forges
    if "/" not in name.strip("/") or (settings.forges and forge not in settings.forges):
        forms = " or ".join(f"{each}:owner/name" for each in settings.forges) or "owner/name"
        raise UsageError(f"Give --repository as {forms}.")
    return RepositoryName(forge, name)


def _of_origin(settings: Settings, folder: Path) -> RepositoryName | None:
    argv = ["git", "config", "--get", "remote.origin.url"]
    url = subprocess.run(argv, cwd=folder, capture_output=True, check=False).stdout.decode(errors="replace")
    if url.startswith(("/", ".", "file:")) or not (remote := _REMOTE.fullmatch(url.strip())):
        return None
    for name, forge in settings.forges.items():
        if (address := urlsplit(forge.url)).hostname == remote["host"].lower():
            return RepositoryName(name, remote["path"].removeprefix(f"{address.path[1:]}/"))
    return RepositoryName("", remote["path"])


def sources(
    settings: Settings, repository: RepositoryName, files: Mapping[str, bytes], paths: Sequence[str]
) -> Iterator[tuple[str, str, str]]:
    """Yield the key, the value and the source of each setting that is not at its default."""
    own, overrides = settings.for_repository(repository), settings.overrides_of(repository)
    names = {
        number: f"overrides[{number}] ({', '.join(each.repositories)})" for number, each in overrides.items()
    }
    set_by: dict[tuple[str, str], str] = {}
    for table in OVERRIDDEN_TABLES:
        layers = {f"[{table}]": settings} | {names[number]: each for number, each in overrides.items()}
        for source, layer in layers.items():
            for key, value in getattr(layer, table).model_dump(exclude_unset=True).items():
                keys = [f"{key}.{name}" for name in value] if isinstance(value, dict) else [key]
                set_by |= {(table, each): source for each in keys}

    policy = effective_policy(own.policy, files, paths)
    without_file = effective_policy(own.policy, {**files, POLICY_FILE: b""}, paths)
    for key in (key for key in Policy.model_fields if key not in _DERIVED):
        value, operator = getattr(policy, key), set_by.pop(("policy", key), None)
        is_inferred = key in policy.inferred
        from_file = value != getattr(without_file, key)
        is_combined = isinstance(value, tuple) or key in policy.from_operator
        found = [
            operator if is_combined or not from_file else None,
            POLICY_FILE if from_file and (isinstance(value, tuple) or not is_inferred) else None,
            "inferred" if is_inferred else None,
        ]
        if any(found):
            yield key, _shown(value), " and ".join(filter(None, found))
    for (table, key), source in set_by.items():
        # A variable's value may hold a password.
        yield f"{table}.{key}", _shown(getattr(getattr(own, table), key, "…")), source
    if number := settings.daily_budget_of(repository):
        yield "daily_usd", _shown(overrides[number].daily_usd), names[number]


def _shown(value: object) -> str:
    if isinstance(value, tuple):
        return ", ".join(str(getattr(each, "name", each)) for each in value) or "none"
    if isinstance(value, bool | float | None):
        return str(value).lower().removesuffix(".0")
    return str(value)
