"""Workspaces: the checkouts in which agents and commands run. The sandbox account owns them; we never open one."""

import asyncio
import posixpath
import re
from base64 import b64encode
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, get_args

from adapters.git.errors import BadSnapshot, GitError
from adapters.git.helper import packs
from adapters.git.mirrors.contents import CheckoutLayout, SourceResolver
from adapters.git.mirrors.mirror import Mirror
from adapters.git.workspaces.environments import CACHE, Environment, Environments, cache_variables
from adapters.git.workspaces.helper_client import WorkspaceHelper, WorkspaceReplaced
from adapters.git.workspaces.left_out import summarise
from policy.caches.environments import EnvironmentManifest, SetupInputs, build_inputs
from policy.git.submodules import http_url
from policy.model.diff import LeftOut
from policy.model.results import SessionLine
from policy.model.workflow import require
from sandbox.freezer import Freezer
from sandbox.isolation import overlay
from sandbox.launch import HOME, IsolationUnavailable, Launch, LaunchResult, Mount
from sandbox.runner import Sandbox

WORK = "/work"
_USUAL_WORKSPACES = ("main", "scratch")
"""Nearly every workflow uses both, so their folders are made together."""
_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,199}")
# As pip does. Else the test runner and every library would be compiled again in each clean checkout.
_SETUP_ENV = {"UV_COMPILE_BYTECODE": "1"}


class WorkflowFolders:
    """The paths of a workflow's workspaces, homes and environments. One launch creates all that are missing."""

    def __init__(self, sandbox: Sandbox, workflow: str) -> None:
        self._sandbox = sandbox
        self.top = sandbox.area / "workflows" / _checked(workflow)
        self.environments = self.top / "environments"
        homes = [self.home(line) for line in get_args(SessionLine)]
        workspaces = map(self.workspace, _USUAL_WORKSPACES)
        self._wanted = {self.environments, *workspaces, *homes, *map(overlay.work_folder, homes)}
        self._made: set[Path] = set()
        self._making = asyncio.Lock()

    def workspace(self, name: str) -> Path:
        return self.top / "workspaces" / _checked(name)

    def home(self, line: SessionLine) -> Path:
        return self.top / "homes" / _checked(line)

    def add(self, *folders: Path) -> None:
        self._wanted.update(folders)

    async def make(self) -> None:
        async with self._making:
            if missing := self._wanted - self._made:
                await self._sandbox.make_folders(*missing)
                self._made |= missing

    def invalidate(self) -> None:
        self._made.clear()


def _checked(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise ValueError(f"{name[:80]!r} cannot name a folder. Use letters, digits, '_', '.' and '-'.")
    return name


@dataclass(frozen=True, slots=True)
class Snapshot:
    """A workspace's files as a git tree in the mirror, with what was left out of it."""

    tree: str
    left_out: tuple[LeftOut, ...]


@dataclass(frozen=True, slots=True)
class BaseBranch:
    """The branch that a checkout shows as `origin/<name>`, with the tags of its history."""

    name: str
    commit: str
    sources: SourceResolver | None = field(default=None, compare=False)
    """Where its submodules and LFS files come from."""


class Workspace:
    """A checkout that sandboxes see as /work. Get one from `Workspaces.open`.

    It may be layered on a prepared environment. To prepare one: `begin_setup`, run it, `end_setup`, and `seal`.
    """

    def __init__(
        self, sandbox: Sandbox, folders: WorkflowFolders, name: str, mirror: Mirror, cache_key: str
    ) -> None:
        self._sandbox, self._folders, self._mirror = sandbox, folders, mirror
        self._folder = folders.workspace(name)
        self.shared = Environments.of_repository(sandbox, cache_key)
        """The environments of the repository's base."""
        self.own = Environments(sandbox, folders.environments, cache_key)
        """Those of this workflow's changes."""
        folders.add(self._folder, self.shared.folder)
        self._objects = Mount(mirror.published.objects, "/objects")
        self._lock = asyncio.Lock()
        self._helper: WorkspaceHelper | None = None
        self._checked_out: object = None
        """What the last checkout was asked for, until something runs that may write to the files."""
        self._environment: Environment | None = None
        self._is_in_setup = False

    async def checkout(
        self,
        commit: str,
        tree: str | None = None,
        *,
        clean: bool,
        base: BaseBranch | None = None,
        environment: Environment | None = None,
        with_edits: bool = False,
    ) -> bool:
        """Makes HEAD `commit` and the files exactly `tree`, touching only what differs.

        Untracked files go. With `clean`, so does all else that was written since the environment was prepared.
        `with_edits` repeats what its `setup` did to tracked files. True means that the checkout is a new one.
        """
        seen_as = self._path_in_helper(environment.folder) if environment else None
        return await self._check_out(
            commit, tree, base, environment, clean=clean, environment=seen_as, with_edits=with_edits
        )

    async def environments(self, *, own: bool = False) -> list[Environment]:
        """The base's sealed environments, or this workflow's, newest first. Asking the helper saves a launch."""
        async with self._lock:
            _, manifests = await self._run_job("manifests", folder="/own" if own else "/shared")
        return (self.own if own else self.shared).parse(manifests)

    async def begin_setup(
        self,
        manifest: EnvironmentManifest,
        base: BaseBranch,
        *,
        cache_from: Environment | None = None,
        on: Environment | None = None,
    ) -> None:
        """Checks the commit out anew. The cache starts as a copy of `cache_from`'s, or lies `on` the base's."""
        draft = Environment(manifest, self._folder / "draft", on)
        options = {"cache_from": cache_from and self._path_in_helper(cache_from.folder)}
        await self._check_out(manifest.commit, None, base, draft, clean=True, draft=options)
        self._is_in_setup = True

    async def end_setup(self) -> SetupInputs:
        """Returns what `setup` read. From now on only the draft's cache takes writes, so that builds can fill it."""
        async with self._lock:
            reads, _ = await self._run_job("end_setup")
            self._is_in_setup = False
        return build_inputs(**reads)

    async def seal(self, manifest: EnvironmentManifest) -> Environment:
        """Stores the draft as an environment, on which the workspace stays layered."""
        async with self._lock:
            draft = replace(require(self._environment), manifest=manifest)
            self._environment = await (self.own if draft.base else self.shared).seal(draft)
            return self._environment

    async def snapshot(self) -> Snapshot:
        """Puts the files into the mirror as a tree. Call it when nothing runs in the workspace."""
        async with self._lock:
            answer, pack = await self._run_job("snapshot")
        if "refused" in answer:
            raise _refusal(answer["refused"])
        try:
            await self._mirror.unpack(pack)
        except GitError as error:
            if "fsck error" not in str(error):
                raise
            raise _refusal(str(error)) from None
        return Snapshot(answer["tree"], summarise(answer["left_out"]))

    async def run(
        self,
        launch: Launch,
        *,
        line: SessionLine | None = None,
        read_only: bool = False,
        on_line: Callable[[bytes], None] | None = None,
        freezer: Freezer | None = None,
    ) -> LaunchResult:
        """Runs a launch in the checkout. HOME is the session line's, or with no `line` the workspace's own."""
        async with self._lock:
            self._checked_out = self._checked_out if read_only else None
            await self._folders.make()
            mounts = self._mounts(line, read_only=read_only)
        placed = replace(
            launch,
            cwd=WORK if launch.cwd == "/" else posixpath.join(WORK, launch.cwd),
            env=cache_variables({**(_SETUP_ENV if self._is_in_setup else {}), **launch.env}),
            mounts=[*launch.mounts, *mounts],
        )
        try:
            return await self._sandbox.run(placed, on_line=on_line, freezer=freezer)
        except IsolationUnavailable:
            await self.invalidate()
            raise

    def stop_idle_helper(self) -> None:
        if self._helper and not self._lock.locked():
            self._helper.stop()
            self._helper = None

    async def invalidate(self) -> None:
        """Drops all cached state, since its folders are gone or about to go."""
        self._folders.invalidate()
        self._checked_out = None
        helper, self._helper = self._helper, None
        if helper:
            await helper.aclose()

    async def _check_out(
        self,
        commit: str,
        tree: str | None,
        base: BaseBranch | None,
        lower: Environment | None,
        *,
        clean: bool,
        **options: object,
    ) -> bool:
        mirror = self._mirror
        tree = await mirror.tree_of(tree or commit)
        async with self._lock:
            if (
                self._checked_out == (asked := (commit, tree, base, lower and lower.id, options))
                and not clean
            ):
                return False
            self._checked_out, self._environment, self._is_in_setup = None, lower, False
            of_base = await mirror.tree_of(base.commit if base else commit)
            layout = await mirror.contents.complete(of_base, tree, base.sources if base else None)
            clone = await self._clone(commit, layout, base)
            layers = " ".join([layout.attributes_id, *(each.id for each in (lower.layers if lower else ()))])
            answer, _ = await self._run_job(
                "checkout", clone=clone, tree=layout.tree, clean=clean, layers=layers, **options
            )
            self._checked_out = asked
            return bool(answer["created"])

    async def _clone(self, commit: str, layout: CheckoutLayout, base: BaseBranch | None) -> dict[str, object]:
        """What the checkout's git folder holds beside the published objects."""
        mirror = self._mirror
        files = await asyncio.to_thread(mirror.unpushed_lfs.read, layout.unpushed_lfs)
        pack = await mirror.unpublished([commit, layout.tree])
        return {
            "commit": commit,
            "payload": b64encode(packs.wrap(files, pack)).decode(),
            "refs": await mirror.refs(base.commit, base.name) if base else {},
            "shallow": mirror.published.shallow_commits(),
            "attributes": layout.submodule_attributes,
            "modules": [
                {
                    "path": each.path,
                    "names": [declared.name for declared in each.chain],
                    "url": http_url(each.chain[-1].url) or each.chain[-1].url,
                    "commit": each.treeish,
                    "refs": await mirror.published.tags_of(each.treeish, each.path),
                }
                for each in layout.parts[1:]
            ],
        }

    def _mounts(self, line: SessionLine | None, *, read_only: bool) -> list[Mount]:
        environment = self._environment
        layers = [each.folder for each in environment.layers] if environment else []
        tree = Mount(self._folder / "tree", WORK, not read_only, [each / "tree" for each in layers[-1:]])
        home = Mount(self._folder / "home", HOME, True, [each / "home" for each in layers[-1:]])
        cache = Mount(self._folder / "cache", CACHE, True, [each / "cache" for each in layers])
        if line:
            # Never a change's HOME: its `setup` could leave orders there for the agents that judge it.
            home = Mount(self._folders.home(line), HOME, True, [each / "home" for each in layers[:1]])
        if layers[-1:] == [self._folder / "draft"]:
            cache = Mount(cache.lower[-1], CACHE, True, cache.lower[:-1])
        if self._is_in_setup:
            tree, home = replace(tree, lower=()), Mount(home.lower[0], HOME, True)
        return [tree, home, cache, self._objects]

    def _path_in_helper(self, environment: Path) -> str:
        return f"/{'own' if environment.parent == self.own.folder else 'shared'}/{environment.name}"

    async def _running_helper(self) -> WorkspaceHelper:
        if not (self._helper and self._helper.is_alive):
            await asyncio.gather(self._mirror.create(), self._folders.make())
            mounts = [Mount(self._folder, "/workspace", writable=True), self._objects]
            mounts += [Mount(self.shared.folder, "/shared"), Mount(self.own.folder, "/own")]
            self._helper = await WorkspaceHelper.start(self._sandbox, mounts)
        return self._helper

    async def _run_job(self, job: str, **arguments: object) -> tuple[dict[str, Any], bytes]:
        """Runs a job of the helper. The caller holds the lock."""
        # If another worker has removed our folders, they cannot be mounted. Any other failure recurs below.
        with suppress(WorkspaceReplaced, IsolationUnavailable):
            return await (await self._running_helper()).run(job, **arguments)
        await self.invalidate()
        return await (await self._running_helper()).run(job, **arguments)


def _refusal(cause: str) -> BadSnapshot:
    return BadSnapshot(
        f"Your changes cannot be recorded: {cause}\n"
        "Mend or delete the files in question, or list them in .gitignore if they are not part of the change."
    )
