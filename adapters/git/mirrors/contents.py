"""Fetching of the submodules and LFS files that a checkout needs, as `git clone --recurse-submodules` would."""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

from cachetools import LRUCache

from adapters.git.errors import GitError, IncompleteClone, PushRefused
from adapters.git.helper.filenames import fields, to_bytes
from adapters.git.mirrors import lfs_transfer, objects, tree_info
from adapters.git.mirrors.diffs import MAX_COMPARED
from adapters.git.mirrors.lfs import LfsPointer, LfsStore, UnpushedLfs
from adapters.git.mirrors.published import PublishedRepo
from adapters.git.mirrors.tree_info import TreeInfo
from adapters.git.process import Git
from adapters.git.remote import Remote
from policy.gates.additions import added_excerpts, has_new_content
from policy.git.submodules import SubmoduleEntry, repository_on, submodule_attributes
from policy.model.diff import FileChange
from policy.path_patterns import matches
from policy.text.phrases import name_list
from sandbox.network import Network

MAX_SUBMODULES = 1000
MAX_LFS_BYTES = 10 * 2**30
_EXCLUDE = "Files that the work does not need can be listed as `fetchexclude` in .lfsconfig."

SubmoduleChain = tuple[SubmoduleEntry, ...]
"""The nested submodules that lead to one, outermost first. The empty chain is the repository itself."""


class SourceResolver(Protocol):
    """A finder of the remotes from which a submodule or its LFS files can be fetched."""

    async def reach(
        self, chain: SubmoduleChain, work: Callable[[Remote], Awaitable[None]], *, lfs_url: str | None = None
    ) -> None:
        """Tries `work` at each place that may have the repository, until it succeeds. Raises IncompleteClone."""


@dataclass(frozen=True, slots=True)
class CheckoutPart:
    """The repository itself, or one of its submodules."""

    chain: SubmoduleChain
    treeish: str
    info: TreeInfo

    @property
    def path(self) -> str:
        return _path_of(self.chain)


@dataclass(frozen=True, slots=True)
class CheckoutLayout:
    """The complete content of a checkout: its tree, submodules and unpushed LFS files."""

    tree: str
    """With each submodule's files in place of its commit."""
    parts: tuple[CheckoutPart, ...]
    unpushed_lfs: tuple[str, ...]
    """The pointers, by SHA, whose content is not among the published objects but is in the mirror."""

    @property
    def attributes_id(self) -> str:
        attributes = [(part.path, part.info.attributes) for part in self.parts if part.info.attributes]
        return hashlib.sha256(repr(attributes).encode()).hexdigest()

    @property
    def submodule_attributes(self) -> str:
        return "".join(submodule_attributes(part.path, part.info.attributes) for part in self.parts[1:])


class ContentFetcher:
    """A fetcher of submodules and LFS files. It reads addresses only from the base, so no agent chooses a host."""

    def __init__(self, git: Git, published: PublishedRepo, unpushed: UnpushedLfs, network: Network) -> None:
        self._git, self._published, self._unpushed, self._network = git, published, unpushed, network
        self._store = LfsStore(published.objects / "lfs")
        self._tree_infos = LRUCache[str, TreeInfo](256)
        self._trees = LRUCache[tuple[str, ...], str](64)
        self._downloading = asyncio.Lock()

    async def complete(self, base: str, tree: str, sources: SourceResolver | None) -> CheckoutLayout:
        """Fetches what `tree` needs, at the addresses in the tree `base`. Without `sources`, that stays out."""
        of_base = await self._tree_info(base)
        if (own := self._tree_infos.get(tree)) is None:
            self._tree_infos[tree] = own = await tree_info.read_beside(self._git, tree, base, of_base)
        top = CheckoutPart((), tree, replace(own, declared=of_base.declared, lfs_config=of_base.lfs_config))
        parts = [top]
        for part in parts:
            parts += [each async for each in self._submodules_of(part, sources)]
            if len(parts) > MAX_SUBMODULES:
                raise IncompleteClone(
                    f"There are over {MAX_SUBMODULES} submodules. Set `update = none` on some."
                )
        old = set(of_base.pointers.values())
        new = {pointer.blob: pointer for pointer in set(own.pointers.values()) - old}
        unpushed = [blob for blob in self._unpushed.among(new) if not self._store.has(new[blob])]
        if sources:
            for part in parts:
                await self._download(part, sources, {new[blob] for blob in unpushed}, set(new.values()))
        return CheckoutLayout(await self._flattened_tree(parts), tuple(parts), tuple(unpushed))

    async def upload(self, remote: Remote, treeish: str) -> None:
        """Uploads the LFS files of a tree that were made here."""
        if self._unpushed.is_empty():
            return
        found = await self._tree_info(treeish)
        pointers = {pointer.blob: pointer for pointer in found.pointers.values()}
        files = {pointers[blob]: self._unpushed.path(blob) for blob in self._unpushed.among(pointers)}
        if not files:
            return
        if not remote.is_local and _is_elsewhere(found.lfs_config.get("lfs.url"), remote):
            raise PushRefused(
                "`.lfsconfig` keeps LFS files on another server, for which there is no credential. "
                "Add the new LFS files by hand, or keep them on the forge."
            )

        await lfs_transfer.upload(remote, self._network, files)

    async def with_lfs(self, changes: list[FileChange]) -> list[FileChange]:
        """Adds excerpts of the LFS files that were made here, of which a diff shows only the pointers."""
        made_here = set(self._unpushed.among(each.new.sha for each in changes if each.new))

        def filled(change: FileChange) -> FileChange:
            if not (change.new and change.new.sha in made_here and has_new_content(change)):
                return change
            old = (change.old.content or b"") if change.old else b""
            if (was := LfsPointer.parse(old)) and was.size <= MAX_COMPARED and self._store.has(was):
                old = self._store.path(was).read_bytes()
            return replace(
                change, excerpts=added_excerpts(old, self._unpushed.path(change.new.sha).read_bytes())
            )

        return await asyncio.to_thread(lambda: [*map(filled, changes)]) if made_here else changes

    async def _tree_info(self, treeish: str) -> TreeInfo:
        if (found := self._tree_infos.get(treeish)) is None:
            self._tree_infos[treeish] = found = await tree_info.read(self._git, treeish)
        return found

    async def _submodules_of(
        self, parent: CheckoutPart, sources: SourceResolver | None
    ) -> AsyncIterator[CheckoutPart]:
        declared = parent.info.declared
        commits = {path: commit for path, commit in parent.info.gitlinks.items() if path in declared}
        missing = await self._published.missing(list(commits.values()))
        for path, commit in commits.items():
            chain = (*parent.chain, declared[path])
            if commit in missing:
                if sources is None:
                    continue
                await sources.reach(chain, partial(self._published.fetch_submodule, _path_of(chain), commit))
            yield CheckoutPart(chain, commit, await self._tree_info(commit))

    async def _download(
        self, part: CheckoutPart, sources: SourceResolver, skipped: set[LfsPointer], optional: set[LfsPointer]
    ) -> None:
        """Downloads LFS files. One that only a revision names may be missing; one of the base may not."""
        wanted = {path: pointer for path, pointer in _to_fetch(part.info) if pointer not in skipped}

        def missing() -> dict[str, LfsPointer]:
            return {path: pointer for path, pointer in wanted.items() if not self._store.has(pointer)}

        async def download(remote: Remote) -> None:

            if sum(each.size for each in set(wanted.values())) > MAX_LFS_BYTES and not remote.is_local:
                raise GitError(f"They hold over {MAX_LFS_BYTES // 2**30} GiB.")
            await lfs_transfer.download(remote, self._network, set(missing().values()), self._store)
            # A repository on this machine may well hold only the pointers, and then so does its workspace.
            lost = [path for path, pointer in missing().items() if pointer not in optional]
            if lost and not remote.is_local:
                raise GitError(f"The LFS server lacks {name_list(lost)}.")

        if not missing():
            return
        async with self._downloading:
            try:
                if missing():
                    await sources.reach(part.chain, download, lfs_url=part.info.lfs_config.get("lfs.url"))
            except IncompleteClone as error:
                raise IncompleteClone(f"{error}\n{_EXCLUDE}") from None

    async def _flattened_tree(self, parts: Sequence[CheckoutPart]) -> str:
        if len(parts) == 1:
            return parts[0].treeish
        key = tuple(name for part in parts for name in (part.path, part.treeish))
        tree = self._trees.get(key)
        # The mirror may have been removed since, to make room.
        if tree is None or (await self._git("cat-file", "-e", tree, ok=None)).code:
            # A later entry replaces the submodule's own, since a path cannot be both a file and a folder.
            entries = [
                entry.replace(b"\t", b"\t" + to_bytes(f"{part.path}/".lstrip("/")), 1) + b"\0"
                for part in parts
                for entry in fields(await objects.entries(self._git, part.treeish))
            ]
            with tree_info.temporary_index(self._git) as git:
                await git("update-index", "-z", "--index-info", stdin=b"".join(entries))
                self._trees[key] = tree = (await git("write-tree")).line
        return tree


def _path_of(chain: SubmoduleChain) -> str:
    return "/".join(each.path for each in chain)


def _to_fetch(found: TreeInfo) -> Iterator[tuple[str, LfsPointer]]:
    only, excluded = (
        [pattern.strip() for pattern in found.lfs_config.get(key, "").split(",") if pattern.strip()]
        for key in ("lfs.fetchinclude", "lfs.fetchexclude")
    )
    for path, pointer in found.pointers.items():
        if (not only or matches(only, path)) and not matches(excluded, path):
            yield path, pointer


def _is_elsewhere(lfs_url: str | None, remote: Remote) -> bool:
    if not lfs_url:
        return False
    server = "/".join(remote.url.split("/")[:3])
    named, own = (
        repository_on(server, url) for url in (lfs_url.rstrip("/").removesuffix("/info/lfs"), remote.url)
    )
    return named is None or named.casefold() != (own or "").casefold()
