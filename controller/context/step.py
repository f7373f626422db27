"""The context of a step: one workflow, with its repository on the forge and in our git mirror."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from functools import cached_property
from typing import TypeVar

from adapters.forges.local import LocalHost
from adapters.forges.past import PastHost
from adapters.forges.protocol import CodeHost, Forge, ForgeError, Tracker, TransientForgeError
from adapters.forges.sources import Sources
from adapters.git.errors import CredentialRefused, GitError, PushRefused
from adapters.git.mirrors.mirror import Mirror
from adapters.git.remote import Remote
from adapters.git.workspaces.workspace import Workspace
from controller.context.trust import trusted_among
from controller.process.runtime import Runtime, folder_name
from controller.settings import Settings
from policy.forge_state.routing import storage_key_of
from policy.git.objects import objects_named_by, tree_refs_of
from policy.model.diff import DiffStats, FileChange
from policy.model.forge import Person, Pull
from policy.model.revision import Baseline, PatchSummary, Revision, TreeRef
from policy.model.stage_state import Base, Brief
from policy.model.workflow import Workflow, require
from policy.stages.evaluation import BRANCH
from policy.stages.plan import current_brief
from state.workflow.artifacts import PACK

T = TypeVar("T")


class StepContext:
    """What an effect is given. `workflow` is as it was when the step began."""

    def __init__(self, runtime: Runtime, workflow: Workflow) -> None:
        self.runtime = runtime
        self.workflow = workflow
        self.subject, self.request = workflow.subject, workflow.request
        self.repo_key = self.subject.repo_key
        self.storage_key = storage_key_of(self.subject)

    @property
    def now(self) -> float:
        return self.runtime.clock()

    @property
    def settings(self) -> Settings:
        """The current settings, with this repository's overrides."""
        return self.runtime.settings_for(self.subject.forge, self.subject.repository)

    # A step runs only after the steps that record these.

    @property
    def base(self) -> Base:
        return require(self.workflow.base)

    @property
    def baseline(self) -> Baseline:
        return require(self.workflow.preparation.baseline)

    @property
    def brief(self) -> Brief:
        return require(current_brief(self.workflow))

    @property
    def revision(self) -> Revision:
        return require(self.workflow.revision)

    @property
    def pushed(self) -> str:
        return require(self.workflow.publication.pushed)

    @property
    def pull_number(self) -> int:
        return require(self.workflow.pull).number

    @cached_property
    def mirror(self) -> Mirror:
        return self.runtime.mirror(self.storage_key)

    @property
    def forge(self) -> Forge:
        return self.runtime.forge(self.subject.forge)

    @cached_property
    def tracker(self) -> Tracker:
        return self.forge.tracker(self.subject.repository)

    @cached_property
    def host(self) -> CodeHost:
        return self.forge.code_host(self.subject.repository)

    @cached_property
    def origin(self) -> CodeHost | LocalHost:
        """Where the branches are. A local repository has branches, but no pull requests."""
        if cutoff := self.subject.cutoff:
            folder = self.runtime.evaluations_folder / "origins" / folder_name(self.storage_key)
            return PastHost(self.subject.repository, cutoff.commit, BRANCH, folder)
        return LocalHost(self.subject.repository) if self.subject.is_local else self.host

    @property
    def sources(self) -> Sources:
        """Where submodules and LFS files may be fetched from, under the current settings."""
        runtime, name, settings = self.runtime, self.subject.forge, self.settings
        forge = None if self.subject.is_local else (runtime.forge(name), settings.forges[name])
        return Sources(
            origin=self.origin, forge=forge, network=runtime.network, egress=settings.policy.egress
        )

    def workspace(self, name: str) -> Workspace:
        return self.runtime.workspaces.open(
            self.workflow.id, name, self.mirror, folder_name(self.storage_key)
        )

    async def read_pull(self) -> Pull:
        pull = await self.host.pull(self.workflow.conversations[-1].number)
        if pull.state == "merged" and pull.merge_commit is None:
            raise TransientForgeError(
                "The pull request is merged, but the forge does not yet say as which commit."
            )
        return pull

    async def trusted_among(self, people: Iterable[Person]) -> set[Person]:
        return await trusted_among(people, self.runtime, self.subject.forge, self.tracker)

    async def at_remote(self, work: Callable[[Remote], Awaitable[T]], fork: str | None = None) -> T:
        """Run a git operation with a credential for the remote, and once more with a new one if it is refused."""
        if fork:
            return await work(await self.host.fork_remote(fork))
        try:
            return await work(await self.origin.remote())
        except (CredentialRefused, PushRefused):
            # A credential keeps the permissions that it was made with, and one may have been granted since.
            return await work(await self.origin.remote(renew=True))

    async def push(self, commit: str, branch: str, *, expected: str | None, fork: str | None = None) -> None:
        """Push only if the branch is at `expected`, where None means that it must not exist."""
        await self.at_remote(lambda remote: self.mirror.push(remote, commit, branch, expected=expected), fork)

    async def fetch(self, branch: str, *, tags: bool = False) -> str | None:
        return await self.at_remote(lambda remote: self.mirror.fetch(remote, branch, tags=tags))

    async def fetch_task_branch(self) -> str | None:
        """Fetch the branch that we work on, and return its head. For a given pull request that is its own head."""
        subject = self.subject
        if not self.workflow.is_on_given_pull:
            return await self.fetch(subject.branch)
        if subject.strategy == "current":
            # The forge's API may not yet show a push of ours.
            head = await self.at_remote(
                lambda remote: self.mirror.remote_head(remote, subject.branch), subject.fork
            )
        else:
            head = (await self.read_pull()).head
        if head:
            await self.fetch_pull_commit(head)
        return head

    async def fetch_pull_commit(self, commit: str) -> None:
        """Fetch a commit of the given pull request. No other workflow's sandbox can read it, as with a revision."""
        if not await self.mirror.has(commit):
            await self.at_remote(lambda remote: self.mirror.fetch_unpushed(remote, commit), self.subject.fork)

    async def remote_head(self, branch: str) -> str | None:
        return await self.at_remote(lambda remote: self.mirror.remote_head(remote, branch))

    async def fetch_base(self, branch: str | None = None) -> str:
        branch = branch or self.workflow.base_branch
        head = await self.fetch(branch, tags=True)
        if head is None:
            raise ForgeError(f"{self.subject.repository} has no branch {branch}; push a commit to it.")
        return head

    async def fetch_commit(self, commit: str) -> None:
        if not await self.mirror.has(commit):
            await self.at_remote(lambda remote: self.mirror.fetch_commit(remote, commit))

    async def patch_text(self, old: str, new: str) -> str:
        """The diff between two trees, not redacted."""
        return (await self.mirror.patch(old, new)).decode(errors="replace")

    async def summarize_patch(self, ref: TreeRef) -> PatchSummary:
        changes, patch_id = await asyncio.gather(
            self.mirror.changes(ref.merge_base, ref.tree), self.mirror.patch_id(ref.merge_base, ref.tree)
        )
        paths = tuple(dict.fromkeys(path for change in changes for path in change.paths))
        return PatchSummary(id=patch_id, paths=paths, stats=stats_of(changes))

    async def save_tree(self, ref: TreeRef) -> PatchSummary:
        """Save a new tree in the store, and summarise its patch."""
        patch, _ = await asyncio.gather(self.summarize_patch(ref), self.save_objects(ref.tree, ref.parents))
        return patch

    async def save_objects(self, tip: str, beyond: Iterable[str]) -> None:
        """Save unpushed work in the store, so that another machine can carry on from it."""
        pack = await self.mirror.pack([tip], list(beyond))
        await self.runtime.store.artifacts.save(self.workflow.id, PACK + tip, pack)
        self.runtime.disk.of(self.workflow.id).objects.add(tip)

    async def ensure_objects(self, *more: str) -> None:
        """Make sure that the mirror has every commit and tree that the workflow names, restoring any that it lacks."""
        present = self.runtime.disk.of(self.workflow.id).objects
        wanted = (objects_named_by(self.workflow) | set(more)) - present
        if missing := [sha for sha in wanted if not await self.mirror.has(sha)]:
            await self._restore(missing)
        present |= wanted

    async def _restore(self, missing: list[str]) -> None:
        await self.fetch_base()
        await self.fetch_task_branch()
        fetch_commit = self.fetch_pull_commit if self.workflow.is_on_given_pull else self.fetch_commit
        # The packs need these. A merge or a rewrite may have left them on no branch, but the forge keeps them.
        parents = {parent for ref in tree_refs_of(self.workflow) for parent in ref.parents}
        for commit in sorted({*parents, *filter(None, [self.workflow.publication.pushed])}):
            await fetch_commit(commit)
        for pack in await self.runtime.store.artifacts.load(self.workflow.id, PACK):
            # The pack of an earlier round may need a commit that has since been rewritten.
            with suppress(GitError):
                await self.mirror.unpack(pack)
        for sha in missing:
            await fetch_commit(sha)


def stats_of(changes: list[FileChange]) -> DiffStats:
    added, removed = sum(each.added_lines for each in changes), sum(each.removed_lines for each in changes)
    return DiffStats(files=len(changes), added=added, removed=removed)
