"""The service's own bare repository, where every diff, commit, merge and push is made."""

import asyncio
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from cachetools import LRUCache

from adapters.git.errors import GitError, LeaseBroken
from adapters.git.helper import packs
from adapters.git.helper.filenames import fields, to_bytes, to_text
from adapters.git.mirrors import diffs, objects, storage
from adapters.git.mirrors.contents import ContentFetcher, SourceResolver
from adapters.git.mirrors.lfs import UnpushedLfs
from adapters.git.mirrors.published import PublishedRepo
from adapters.git.mirrors.transport import run_remote
from adapters.git.mirrors.tree_info import temporary_index
from adapters.git.process import Git, isolated_git
from adapters.git.remote import Identity, Remote, UnsignedCommit
from policy.branch_names import is_valid_name
from policy.model.diff import FileChange
from sandbox.network import Network

_SHA = re.compile(r"[0-9a-f]{40}")
_CACHE_SIZE = 256
_MAX_ARGUMENT_BYTES = 50_000


@dataclass(frozen=True, slots=True)
class MergeResult:
    """The tree that a merge produced, and the paths that conflict."""

    tree: str
    """On a conflict, the files hold git's markers."""
    conflicts: tuple[str, ...]


class Mirror:
    """A bare repository that is created on first use, and shared by any number of workflows and processes.

    No object is ever dropped. Commits and trees are named by their full SHA; a tree-ish is either.
    What is fetched goes into `published`. What is made here stays outside it, where no sandbox can read it.
    """

    def __init__(self, path: Path, network: Network, *, borrows_from: Path | None = None) -> None:
        """With `borrows_from`, that git folder's objects are read in place of fetched ones."""
        self.path = path.absolute()
        self._network = network
        self.published = PublishedRepo(self.path / "published", network)
        self._private = isolated_git().extended(env={"GIT_DIR": str(self.path)}, config=storage.CONFIG)
        self._git = self._private.extended(env=storage.borrowing_from(borrows_from or self.published.path))
        self.unpushed_lfs = UnpushedLfs(self.path / "unpushed-lfs")
        self.contents = ContentFetcher(self._git, self.published, self.unpushed_lfs, network)
        self._trees = LRUCache[str, str](_CACHE_SIZE)
        self._creating = asyncio.Lock()
        self._fetching, self._sequence = asyncio.Lock(), itertools.count()
        self._fetched = LRUCache[tuple[str, bool], tuple[int, str | None]](_CACHE_SIZE)
        """For each branch, when its last fetch began and what that found."""

    async def create(self) -> None:
        async with self._creating:
            if not storage.exists(self.path):
                await storage.create(self._private, self.path)
            if not storage.exists(self.published.path):
                await self.published.create(self.path)

    async def remote_branches(self, remote: Remote) -> dict[str, str]:
        """The head of each branch. Asking for one would cost the same: git filters the server's whole list."""
        listed = await run_remote(await self._open(), self._network, remote, "ls-remote", ["--heads"])
        heads = (line.partition("\trefs/heads/") for line in listed.line.split("\n"))
        return {name: sha for sha, _, name in heads if name}

    async def remote_head(self, remote: Remote, branch: str) -> str | None:
        branch_ref(branch)
        return (await self.remote_branches(remote)).get(branch)

    async def fetch(self, remote: Remote, branch: str, *, tags: bool = False) -> str | None:
        """Fetches a branch and returns its head, or None if the remote has no such branch.

        Callers that wait for the lock share the next fetch, since it begins after each of them has asked.
        """
        asked, ref = next(self._sequence), branch_ref(branch)
        async with self._fetching:
            began, head = self._fetched.get((branch, tags), (-1, None))
            if began < asked:
                began = next(self._sequence)
                await self.create()
                head = await self.published.fetch(remote, ref, tags=tags)
                self._fetched[branch, tags] = began, head
                await self._compact()
            return head

    async def _compact(self) -> None:
        if storage.has_many_packs(self.path):
            # Before 2.41, git would take the published packs into the repack too.
            async with storage.exclusively(self._private, self.path) as git:
                await storage.compact(git, self.path)

    async def fetch_commit(self, remote: Remote, sha: str) -> None:
        if not await self.has(sha):
            await self.published.fetch_commit(remote, sha)

    async def fetch_with_tags(self, remote: Remote, sha: str) -> None:
        await self._open(sha)
        await self.published.fetch(remote, sha, tags=True)

    async def fetch_unpushed(self, remote: Remote, sha: str) -> None:
        """Fetches a commit that is a revision, such as one that the forge made for us. It stays out of `published`."""
        options = ["-q", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head"]
        await run_remote(await self._open(sha), self._network, remote, "fetch", options, sha)

    async def complete(self, commit: str, sources: SourceResolver) -> None:
        """Fetches a commit's submodules and LFS files."""
        tree = await self.tree_of(commit)
        await self.contents.complete(tree, tree, sources)

    async def push(self, remote: Remote, commit: str, branch: str, *, expected: str | None) -> None:
        """Moves the branch only from `expected` (None: it must not exist). Safe to repeat."""
        await self._open(commit)
        await self.contents.upload(remote, commit)
        await self._update_branch(remote, commit, branch, expected)

    async def try_push(self, remote: Remote, commit: str, branch: str) -> None:
        """Fails if the remote refuses us any push at all. Sends nothing, so no hook or rule is asked."""
        git, update = await self._open(commit), f"+{commit}:{branch_ref(branch)}"
        await run_remote(git, self._network, remote, "push", ["--porcelain", "--dry-run"], update)

    async def delete_branch(self, remote: Remote, branch: str, *, expected: str) -> None:
        """Deletes the branch if it is at `expected`. One that is already gone is no error."""
        try:
            await self._update_branch(remote, "", branch, expected)
        except LeaseBroken:
            if await self.remote_head(remote, branch):
                raise

    async def has(self, sha: str) -> bool:
        git = await self._open(sha)
        return (await git("cat-file", "-e", sha, ok=(0, 1))).code == 0

    async def tree_of(self, commit: str) -> str:
        """A commit's tree. It is cached, since every checkout asks and the answer cannot change."""
        if (tree := self._trees.get(commit)) is None:
            git = await self._open(commit)
            tree = (await git("rev-parse", f"{commit}^{{tree}}")).line
            self._trees.update({commit: tree, tree: tree})
        return tree

    async def parents(self, commit: str) -> tuple[str, ...]:
        git = await self._open(commit)
        header = (await git("cat-file", "commit", commit)).stdout.partition(b"\n\n")[0]
        return tuple(line[7:].decode() for line in header.split(b"\n") if line.startswith(b"parent "))

    async def messages(self, commit: str, count: int) -> list[str]:
        """The messages of the latest commits, without merges and those of bots."""
        git = await self._open(commit)
        log = await git("log", "-z", "--no-merges", f"--max-count={count}", "--format=%an%n%B", commit, "--")
        commits = (each.partition("\n") for each in log.stdout.decode(errors="replace").split("\0") if each)
        return [message for author, _, message in commits if not author.endswith("[bot]")]

    async def commits_mentioning(self, word: str, head: str, since: float) -> dict[str, str]:
        """The message of each commit since that time that holds the word, in any case."""
        options = (
            "-z",
            "-i",
            "-F",
            f"--grep={word}",
            f"--since=@{max(int(since), 0)} +0000",
            "--format=%H%B",
        )
        log = await (await self._open(head))("log", *options, head, "--")
        return {each[:40]: each[40:] for each in log.stdout.decode(errors="replace").split("\0") if each}

    async def is_ancestor(self, a: str, b: str) -> bool:
        """Whether `b` contains `a`. A commit is its own ancestor."""
        git = await self._open(a, b)
        return (await git("merge-base", "--is-ancestor", a, b, ok=(0, 1))).code == 0

    async def merge_base(self, a: str, b: str) -> str | None:
        """The best common ancestor, or None for unrelated histories."""
        git = await self._open(a, b)
        return (await git("merge-base", a, b, ok=(0, 1))).line or None

    async def authors(self, base: str, head: str) -> list[str]:
        """Who wrote the commits that `head` adds, merges apart, as `Name <address>`. Co-authors are included."""
        people = "--format=%an <%ae>%n%(trailers:key=Co-authored-by,valueonly,unfold)"
        listed = await (await self._open(base, head))(
            "log", "--no-merges", "--reverse", people, f"{base}..{head}"
        )
        return list(dict.fromkeys(filter(None, listed.stdout.decode(errors="replace").split("\n"))))

    async def authorships(self, head: str, count: int, *, without: str) -> list[tuple[str, str]]:
        """The newest commits that `head` has and `without` lacks, each with its author, date and subject."""
        git = await self._open(head, without)
        options = ("-z", "--topo-order", f"--max-count={count}", "--format=%H%ae %at %s")
        log = await git("log", *options, f"{without}..{head}")
        return [(each[:40].decode(), to_text(each[40:])) for each in fields(log.stdout)]

    async def read(self, treeish: str, paths: Sequence[str]) -> dict[str, bytes]:
        """The first 2 MiB of each file. Folders, missing files and links that leave the tree are absent."""
        return await objects.read(await self._open(treeish), treeish, paths)

    async def top_level(self, treeish: str) -> list[str]:
        return await objects.names(await self._open(treeish), treeish)

    async def paths(self, treeish: str) -> list[str]:
        """The path of every file, link and submodule."""
        return await objects.names(await self._open(treeish), "-r", treeish)

    async def files_in(self, treeish: str, folders: Sequence[str]) -> list[str]:
        """The full paths of all that lies under these folders, at any depth."""
        git = await self._open(treeish)
        inside = [to_bytes(folder).rstrip(b"/") + b"/" for folder in folders]
        return await objects.names(git, "-r", treeish, "--", *inside) if inside else []

    async def neighbours(self, treeish: str, paths: Sequence[str]) -> list[str]:
        """The files and folders that share a folder with one of these paths."""
        folders = {to_bytes(f"./{path}".rpartition("/")[0] + "/") for path in paths}
        # Too many for a command line are covered by listing everything.
        which: tuple[str | bytes, ...] = (
            ("-r", treeish) if sum(map(len, folders)) > _MAX_ARGUMENT_BYTES else (treeish, "--", *folders)
        )
        return await objects.names(await self._open(treeish), "-t", *which) if folders else []

    async def symlinks(self, treeish: str) -> dict[str, str]:
        return await objects.symlinks(await self._open(treeish), treeish)

    async def changes(self, old: str, new: str) -> list[FileChange]:
        """The changed files, with their content up to 2 MiB each and 32 MiB in all."""
        return await self.contents.with_lfs(await diffs.changes(await self._open(old, new), old, new))

    async def patch(self, old: str, new: str, *, binary: bool = False) -> bytes:
        """The diff, whose lines no attribute or NUL byte hides. With `binary`, `git apply` takes it."""
        options = ["--binary"] if binary else []
        return await diffs.patch(await self._open(old, new), old, new, *options)

    async def patch_id(self, old: str, new: str) -> str:
        """A digest of the diff, which stays the same when the base moves under an unchanged patch."""
        return await diffs.patch_id(await self._open(old, new), old, new)

    async def commit(
        self, tree: str, parents: Sequence[str], message: str, identity: Identity, at: float
    ) -> str:
        """Makes a commit. The same arguments always give the same SHA."""
        git = await self._open(tree, *parents)
        person = {"NAME": identity.name, "EMAIL": identity.email, "DATE": f"@{int(at)} +0000"}
        env = {
            f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in person.items()
        }
        text = message.replace("\0", "").removesuffix("\n").encode(errors="replace") + b"\n"
        options = [word for parent in parents for word in ("-p", parent)]
        return (await git.extended(env=env)("commit-tree", *options, tree, stdin=text)).line

    async def unsigned(self, tree: str, parents: Sequence[str], message: str) -> UnsignedCommit:
        git = await self._open(tree, *parents)
        parent_tree, edits = await asyncio.gather(
            self.tree_of(parents[0]), diffs.edits(git, parents[0], tree)
        )
        return UnsignedCommit(
            tree=tree,
            parents=tuple(parents),
            message=message,
            parent_tree=parent_tree,
            edits=edits,
            read_blob=self._blob,
        )

    async def merge(self, ours: str, theirs: str) -> MergeResult:
        # A guessed folder rename can conflict without naming any file that could be mended.
        git = (await self._open(ours, theirs)).extended(config={"merge.directoryRenames": "false"})
        options = ("--write-tree", "-z", "--name-only", "--no-messages")
        merged = await git("merge-tree", *options, ours, theirs, ok=(0, 1))
        if not merged.stdout:
            raise GitError(f"Cannot merge {theirs} into {ours}: {merged.stderr}")
        tree, *conflicts = fields(merged.stdout)
        return MergeResult(tree.decode(), tuple(map(to_text, conflicts)))

    async def overlay(self, base: str, changes: Sequence[FileChange]) -> str:
        """The tree of `base` with these changes made to it. A file with no object id is stored first."""
        stored = [await self._stored(change) for change in changes]
        edits = [edit for change in stored for edit in diffs.edits_of(change)]
        entries = b"".join(
            f"{edit.mode if edit.blob else 0} {edit.blob or '0' * 40}\t".encode()
            + to_bytes(edit.path)
            + b"\0"
            for edit in sorted(edits, key=lambda edit: edit.blob is not None)
        )
        with temporary_index(await self._open(base)) as git:
            await git("read-tree", base)
            await git("update-index", "-z", "--index-info", stdin=entries)
            return (await git("write-tree")).line

    async def apply(self, treeish: str, patch: str) -> str:
        """The tree that a patch makes of another."""
        with temporary_index(await self._open(treeish)) as git:
            await git("read-tree", treeish)
            await git("apply", "--cached", "--allow-empty", stdin=f"{patch}\n".encode(errors="replace"))
            return (await git("write-tree")).line

    async def pack(self, tips: Sequence[str], known: Sequence[str]) -> bytes:
        """The objects and LFS files that a mirror which has `known` needs in order to have `tips`."""
        git = await self._open(*tips, *known)
        # Excluding a commit does not exclude its files from a tip that is a tree.
        revisions = [*tips, *(f"^{sha}{suffix}" for sha in known for suffix in ("", "^{tree}"))]
        request = "".join(f"{revision}\n" for revision in revisions).encode()
        pack = (await git("pack-objects", "-q", "--revs", "--stdout", stdin=request)).stdout
        if self.unpushed_lfs.is_empty():
            return pack
        listed = await git("rev-list", "--objects", "--no-object-names", "--stdin", stdin=request)
        files = await asyncio.to_thread(self.unpushed_lfs.read, self.unpushed_lfs.among(listed.line.split()))
        return packs.wrap(files, pack)

    async def unpack(self, payload: bytes) -> None:
        """Adds what `pack` gave, if every object in it is well formed and all that they name is here."""
        git = await self._open()
        files, pack = packs.unwrap(payload)
        for content in files:
            await asyncio.to_thread(self.unpushed_lfs.add, content)
        if pack[:12] != b"PACK\0\0\0\2\0\0\0\0":
            await git("index-pack", "--strict", "--stdin", stdin=pack)

    async def unpublished(self, tips: Sequence[str]) -> bytes:
        """A pack of all that these commits and trees need beyond the published objects; empty if nothing."""
        git = await self._open(*tips)
        if not (private := await self.published.missing(tips)):
            return b""
        # The refs exclude nothing from a tip that is a tree, which would be listed whole.
        known = [f"{tip}^{{tree}}" for tip in tips if tip not in private]
        needed = await git("rev-list", "--objects", *private, "--not", "--alternate-refs", *known)
        return (await git("pack-objects", "-q", "--local", "--stdout", stdin=needed.stdout)).stdout

    async def refs(self, base: str, branch: str) -> dict[str, str]:
        """The refs of a clone that was made when `branch` stood at the commit `base`."""
        await self._open(base)
        return {
            branch_ref(branch): base,
            f"refs/remotes/origin/{branch}": base,
            **await self.published.tags_of(base),
        }

    async def _stored(self, change: FileChange) -> FileChange:
        if change.new is None or change.new.sha:
            return change
        written = await (await self._open())("hash-object", "-w", "--stdin", stdin=change.new.content or b"")
        return replace(change, new=replace(change.new, sha=written.line))

    async def _blob(self, sha: str) -> bytes:
        git = await self._open(sha)
        return (await git("cat-file", "blob", sha)).stdout

    async def _update_branch(self, remote: Remote, commit: str, branch: str, expected: str | None) -> None:
        git = await self._open(*filter(None, [expected]))
        ref = branch_ref(branch)
        options = ["--porcelain", f"--force-with-lease={ref}:{expected or ''}"]
        await run_remote(git, self._network, remote, "push", options, f"{commit}:{ref}")

    async def _open(self, *shas: str) -> Git:
        """Checks the names that are about to become arguments, and makes the repository if need be."""
        check_shas(*shas)
        await self.create()
        return self._git


def check_shas(*shas: str) -> None:
    for sha in shas:
        if not _SHA.fullmatch(sha):
            raise GitError(f"{sha[:80]!r} is not a full SHA.")


def branch_ref(branch: str) -> str:
    if not is_valid_name(branch):
        raise GitError(f"{branch[:80]!r} is not a valid branch name. See `git help check-ref-format`.")
    return f"refs/heads/{branch}"
