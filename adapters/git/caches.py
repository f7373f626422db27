"""Download caches: a lasting one for each repository, and a disposable copy in each workspace.

No command ever sees a lasting cache. The base's `setup` too works on a copy, and what it added is
merged back once it has succeeded. So setups run side by side, and one that dies leaves nothing half written.

The same folder holds a large repository's spare checkouts, so they are counted and removed with its cache.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from adapters.git.maintenance import maintain
from adapters.git.names import fields
from sandbox.launch import Mount
from sandbox.runner import Sandbox

CACHE = "/cache"

# Not XDG_CACHE_HOME: agents keep logs there, and a line's are private.
_FOLDERS = {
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
    "CARGO_HOME": "cargo",
    "GRADLE_USER_HOME": "gradle",
}
_SETTINGS = {
    # The cache is a mount of its own, and hard links cannot cross mounts.
    "UV_LINK_MODE": "copy",
    "POETRY_VIRTUALENVS_IN_PROJECT": "true",
    "npm_config_logs_dir": "/tmp/npm-logs",
}

# A real copy: through a hard link, a command could write to the lasting file.
_COPY = """
cd /workspace
[ -e stamp ] || { echo 'Nothing is checked out in it.' >&2; exit 1; }
exec 8<. 9</lasting; flock 8; flock -s 9
if [ -d /lasting/current ] && [ -z "$(ls -A cache)" ]; then
  rm -rf cache.new; cp -a --reflink=auto /lasting/current cache.new; mv -T cache.new cache
fi
"""

# The next generation shares unchanged files with the current one, and replaces it whole.
_KEEP = """
cd /lasting
exec 9<.; flock 9
rm -rf next old; mkdir -p current; printf %s "$KEY" >key
names() { find "$1" -mindepth 1 -printf '%P\\0' | LC_ALL=C sort -z; }
added=$(LC_ALL=C comm -z -13 <(names current) <(names /copy) | wc -c)
if [ "$added" != 0 ]; then
  cp -al current next
  cp -au --reflink=auto --remove-destination /copy/. next || { rm -rf next; cp -a /copy next; }
  chmod u+rwx next; mv current old; mv next current; rm -rf old
fi
"""

_LEAVE_SPARE = """
cd /area
rm -rf "$WORKSPACE/bin"
exec 9<"$FOLDER"; flock 9
mkdir -p "$FOLDER/spare"; printf %s "$KEY" >"$FOLDER/key"
[ -e "$FOLDER/spare/$NAME" ] || mv -T "$WORKSPACE" "$FOLDER/spare/$NAME"
"""

_TAKE_SPARE = """
cd /area
exec 9<"$FOLDER"; flock 9
if [ -e "$FOLDER/spare/$NAME" ]; then rm -rf "$WORKSPACE"; mv -T "$FOLDER/spare/$NAME" "$WORKSPACE"; fi
"""

_LIST = """
cd /area
for folder in caches/*/; do
  [ -e "$folder/key" ] || continue
  size=$(du -sB1 "$folder" 2>/dev/null | cut -f1 || true)
  printf '%s\\0' "$(cat "$folder/key")" "${size:-0}" "$(stat -c %.3Y "$folder/key")"
done
"""

# The folder itself stays, since workspaces mount it and lock it.
_EMPTY = '[ ! -d "/area/$FOLDER" ] || flock "/area/$FOLDER" find "/area/$FOLDER" -mindepth 1 -delete'


@dataclass(frozen=True, slots=True)
class Usage:
    key: str
    bytes: int
    last_used: float
    """When a base's `setup` last succeeded with it, or a spare checkout was left."""


def environment(given: Mapping[str, str], cache: str) -> dict[str, str]:
    """`given`, with every package manager pointed at the cache unless it says otherwise."""
    maven = f"-Dmaven.repo.local={cache}/maven {given.get('MAVEN_OPTS', '')}".strip()
    folders = {name: f"{cache}/{folder}" for name, folder in _FOLDERS.items()}
    return {**folders, **_SETTINGS, **given, "MAVEN_OPTS": maven}


class LastingCache:
    def __init__(self, sandbox: Sandbox, key: str) -> None:
        self._sandbox, self._key = sandbox, key
        self._name = f"caches/{hashlib.sha256(key.encode()).hexdigest()[:32]}"
        self.folder = sandbox.area / self._name

    async def copy_into(self, workspace: Path) -> None:
        """Only if the workspace's own cache is still empty."""
        mounts = [Mount(workspace, "/workspace", writable=True), Mount(self.folder, "/lasting")]
        await maintain(self._sandbox, "prepare the workspace", _COPY, mounts)

    async def keep(self, copy: Path) -> None:
        mounts = [Mount(copy, "/copy"), Mount(self.folder, "/lasting", writable=True)]
        await maintain(self._sandbox, "save the download cache", _KEEP, mounts, env={"KEY": self._key})

    async def leave_spare(self, workspace: Path) -> None:
        """Moves the workspace here, unless there is a spare of its name."""
        await self._in_the_area("keep the checkout", _LEAVE_SPARE, KEY=self._key, **self._names_of(workspace))

    async def take_spare(self, workspace: Path) -> None:
        """Replaces the workspace, unless another has come first."""
        await self._in_the_area("reuse a checkout", _TAKE_SPARE, **self._names_of(workspace))

    async def empty(self) -> None:
        await self._in_the_area("remove the download cache", _EMPTY)

    def _names_of(self, workspace: Path) -> dict[str, str]:
        return {"WORKSPACE": str(workspace.relative_to(self._sandbox.area)), "NAME": workspace.name}

    async def _in_the_area(self, purpose: str, script: str, **env: str) -> None:
        mounts = [Mount(self._sandbox.area, "/area", writable=True)]
        await maintain(self._sandbox, purpose, script, mounts, env={"FOLDER": self._name, **env})


async def usage(sandbox: Sandbox) -> list[Usage]:
    found = fields(await maintain(sandbox, "list the download caches", _LIST, [Mount(sandbox.area, "/area")]))
    rows = zip(found[::3], found[1::3], found[2::3], strict=True)
    return [Usage(key.decode(), int(size), float(used)) for key, size, used in rows]
