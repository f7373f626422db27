"""Prepared environments on disk: what `setup` left in the checkout, in HOME and in the caches.

A sealed one never changes. Runs see it as the lower layer of an overlay, so each writes to a copy of its own.
Those of a base are shared by the repository's workflows. That of a change belongs to its workflow, and holds
of the cache only what it added to the base's.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from adapters.git.helper.filenames import fields
from adapters.git.workspaces.maintenance import maintain
from policy.caches.environments import EnvironmentManifest
from sandbox.runner import Sandbox

CACHE = "/cache"

# Not XDG_CACHE_HOME: agents keep logs there, and a line's are private.
_CACHE_FOLDERS = {
    "PIP_CACHE_DIR": "pip",
    "UV_CACHE_DIR": "uv",
    "POETRY_CACHE_DIR": "poetry",
    "PRE_COMMIT_HOME": "pre-commit",
    "npm_config_cache": "npm",
    "npm_config_store_dir": "pnpm",
    "pnpm_config_store_dir": "pnpm",
    "YARN_CACHE_FOLDER": "yarn",
    "YARN_GLOBAL_FOLDER": "yarn-global",
    "COREPACK_HOME": "corepack",
    "GOMODCACHE": "go",
    "GOCACHE": "go-build",
    "CARGO_HOME": "cargo",
    # Not CARGO_TARGET_DIR: scripts expect the finished programs in `target`.
    "CARGO_BUILD_BUILD_DIR": "cargo-build",
    "GRADLE_USER_HOME": "gradle",
    "NUGET_PACKAGES": "nuget",
    "COMPOSER_CACHE_DIR": "composer",
}
_CACHE_SETTINGS = {
    # The cache is a mount of its own, and hard links cannot cross mounts.
    "UV_LINK_MODE": "copy",
    "POETRY_VIRTUALENVS_IN_PROJECT": "true",
    "npm_config_logs_dir": "/tmp/npm-logs",
}

# What `go clean -testcache` does, wherever Go is installed. Go does not know what the programs read that a
# test starts, and would give a change the base's results. It runs in a cache, and follows no link out of it.
_FORGET_TEST_RESULTS = """
if [ -d go-build ] && [ ! -L go-build ]; then
  rm -rf go-build/testexpire.txt && date +%s%N >go-build/testexpire.txt
fi
"""


def cache_variables(given: Mapping[str, str]) -> dict[str, str]:
    """`given`, with every tool pointed at the cache unless it says otherwise."""
    maven = f"-Dmaven.repo.local={CACHE}/maven {given.get('MAVEN_OPTS', '')}".strip()
    folders = {name: f"{CACHE}/{folder}" for name, folder in _CACHE_FOLDERS.items()}
    return {**folders, **_CACHE_SETTINGS, **given, "MAVEN_OPTS": maven}


KEPT = 3
"""How many of the newest stay. An older one stays only while a workspace uses it."""

_MANIFEST = TypeAdapter(EnvironmentManifest)

# The manifest is the first thing to go, so that a removal which is cut short leaves no half environment.
_SEAL = """
shopt -s nullglob
cd /area
cat >"$DRAFT/manifest"
exec 9<"$FOLDER"; flock 9
printf %s "$KEY" >"$FOLDER/key"
mv -T "$DRAFT" "$FOLDER/$ID"
cd "$FOLDER"
wanted=$(ls -t -- */manifest | sed -n "1,${KEPT}p"; cat /dev/null /area/workflows/*/workspaces/*/environment || true)
for each in */; do
  grep -qF -- "${each%/}" <<<"$wanted" || { rm -f -- "$each/manifest"; rm -rf -- "$each"; }
done
"""

# The folder itself stays, since workspaces mount it.
_EMPTY = """
[ -d "/area/$FOLDER" ] || exit 0
cd "/area/$FOLDER"
exec 9<.; flock 9
rm -f -- */manifest; find . -mindepth 1 -delete
"""

_LIST = """
cd /area
for folder in caches/*/; do
  [ -e "$folder/key" ] || continue
  printf '%s\\0' "$(cat "$folder/key")" "$(stat -c %.3Y "$folder/key")"
done
"""


@dataclass(frozen=True, slots=True)
class Environment:
    """One prepared environment: its manifest and its folder."""

    manifest: EnvironmentManifest
    folder: Path
    base: "Environment | None" = None
    """For a change's environment, the base's environment, on whose cache it builds."""

    @property
    def id(self) -> str:
        return self.manifest.id

    @property
    def layers(self) -> "list[Environment]":
        return [self.base, self] if self.base else [self]


@dataclass(frozen=True, slots=True)
class RepositoryCache:
    """One repository's environments, which the janitor removes together."""

    key: str
    last_used: float
    """When its newest environment was prepared."""


class Environments:
    """One folder of sealed environments."""

    def __init__(self, sandbox: Sandbox, folder: Path, key: str) -> None:
        self._sandbox, self.folder, self._key = sandbox, folder, key

    @classmethod
    def of_repository(cls, sandbox: Sandbox, key: str) -> "Environments":
        return cls(sandbox, sandbox.area / "caches" / hashlib.sha256(key.encode()).hexdigest()[:32], key)

    def parse(self, manifests: bytes) -> list[Environment]:
        """The environments that have these manifests, newest first."""
        ordered = sorted(map(_MANIFEST.validate_json, fields(manifests)), key=lambda each: -each.created_at)
        return [Environment(each, self.folder / each.id) for each in ordered]

    async def seal(self, draft: Environment) -> Environment:
        """Moves the draft here, and removes the environments that it makes needless."""
        await self._run(
            "keep the environment",
            f'cd "/area/$DRAFT/cache"{_FORGET_TEST_RESULTS}{_SEAL}',
            _MANIFEST.dump_json(draft.manifest),
            DRAFT=str(draft.folder.relative_to(self._sandbox.area)),
            ID=draft.id,
            KEY=self._key,
            KEPT=str(KEPT),
        )
        return Environment(draft.manifest, self.folder / draft.id, draft.base)

    async def empty(self) -> None:
        await self._run("remove the environments", _EMPTY)

    async def _run(self, purpose: str, script: str, stdin: bytes = b"", **env: str) -> bytes:
        env["FOLDER"] = str(self.folder.relative_to(self._sandbox.area))
        return await maintain(self._sandbox, purpose, script, writable=True, env=env, stdin=stdin)


async def list_caches(sandbox: Sandbox) -> list[RepositoryCache]:
    found = fields(await maintain(sandbox, "list the environments", _LIST))
    rows = zip(found[::2], found[1::2], strict=True)
    return [RepositoryCache(key.decode(), float(used)) for key, used in rows]
