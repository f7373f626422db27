"""A repository on this machine: branches, but no pull requests, checks or rules."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from adapters.forges.protocol import ForgeError
from adapters.git.helper.filenames import fields
from adapters.git.mirrors.mirror import branch_ref, check_shas
from adapters.git.process import MAX_STDERR, Git, GitResult
from adapters.git.remote import Identity, Remote
from policy.git.submodules import SubmoduleEntry
from policy.model.forge import BranchRules, Repository

DEFAULT_IDENTITY = Identity("Mergewright", "mergewright@localhost")

# Other GIT_ variables, as set inside a hook, would point git at another repository.
_KEPT_VARIABLES = ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_CEILING_DIRECTORIES")
# Hooks may live in the tree, where an agent has just written. They would run outside the sandbox.
_CONFIG = {"core.hooksPath": os.devnull, "core.fsmonitor": "false", "maintenance.auto": "false"}
_GIT_LFS = re.compile(rb"git[- ]lfs (?:clean|smudge|filter-process)(?: --skip)?(?: --)?(?: %f)?")


@dataclass(frozen=True, slots=True)
class LoggedCommit:
    """A commit that has one parent."""

    sha: str
    parent: str
    message: str


class LocalHost:
    """The code host for a local repository. The user's git configuration decides what is clean and trusted."""

    def __init__(self, path: Path | str) -> None:
        self._path = Path(path).expanduser().absolute()
        env = {
            name: value for name, value in os.environ.items() if name in _KEPT_VARIABLES or name[:4] != "GIT_"
        }
        self._git = Git(env | {"GIT_OPTIONAL_LOCKS": "0"}, _CONFIG)

    async def describe(self) -> Repository:
        common = await self._common_dir()
        head = (await self._run_git("symbolic-ref", "-q", "HEAD")).line
        if not head.startswith("refs/heads/"):
            raise ForgeError(f"{self._path} has a detached HEAD. Run `git switch BRANCH` to choose the base.")
        branch = head.removeprefix("refs/heads/")
        if (await self._run_git("rev-parse", "-q", "--verify", head)).code:
            raise ForgeError(f"Branch {branch} of {self._path} has no commits. Make a first commit.")
        root = common.parent if common.name == ".git" else common
        return Repository(default_branch=branch, url=str(root), private=True)

    async def remote(self, *, renew: bool = False) -> Remote:
        return Remote(str(await self._common_dir()))

    async def upstream_url(self) -> str:
        """What a submodule's relative URL starts from."""
        url = (await self._run_git("config", "remote.origin.url")).line
        return url if url.startswith("/") or ":" in url else os.path.normpath(self._path / url)

    async def remote_urls(self) -> list[str]:
        listed = await self._run_git("config", "-z", "--get-regexp", r"^remote\..*\.(push)?url$")
        return [os.fsdecode(each.partition(b"\n")[2]) for each in fields(listed.stdout)]

    async def clones_of(self, chain: Sequence[SubmoduleEntry]) -> list[Path]:
        """Where git may keep a submodule that has been checked out here. The innermost comes last in `chain`."""
        own = Path((await self._run_git("rev-parse", "--absolute-git-dir")).line)
        inside = Path(*(f"modules/{each.name}" for each in chain))
        embedded = self._path.joinpath(*(each.path for each in chain), ".git")
        return list(dict.fromkeys([own / inside, await self._common_dir() / inside, embedded]))

    async def identity(self) -> Identity:
        name = (await self._run_git("config", "user.name")).stdout.decode(errors="replace").strip()
        email = (await self._run_git("config", "user.email")).stdout.decode(errors="replace").strip()
        return Identity(name or DEFAULT_IDENTITY.name, email or DEFAULT_IDENTITY.email)

    async def root(self) -> Path:
        """The top of the checkout, or the folder of a bare repository."""
        common = await self._common_dir()
        return Path((await self._run_git("rev-parse", "--show-toplevel")).line or common)

    async def resolve(self, revision: str) -> str | None:
        found = await self._run_git(
            "rev-parse", "-q", "--verify", "--end-of-options", f"{revision}^{{commit}}"
        )
        return found.line if not found.code and found.line.isalnum() else None

    async def branch_named_by(self, revision: str) -> str | None:
        """The branch's name without its remote, or None if the revision is not the name of a branch."""
        found = await self._run_git(
            "rev-parse", "--verify", "--symbolic-full-name", "--end-of-options", revision
        )
        named = re.fullmatch(r"refs/(?:heads|remotes/[^/]+)/(.+)", found.line)
        return named[1] if named else None

    async def merge_base(self, a: str, b: str) -> str | None:
        return (await self._run_git("merge-base", a, b)).line or None

    async def log(self, commits: str, limit: int = -1) -> list[LoggedCommit]:
        """The newest come first. Merges and first commits are left out."""
        options = ("-z", "--min-parents=1", "--no-merges", "--no-show-signature", "--encoding=UTF-8")
        listed = await self._git(
            "-C", str(self._path), "log", *options, f"--max-count={limit}", "--format=%H %P %B", commits, "--"
        )
        return [LoggedCommit(*each.decode(errors="replace").split(" ", 2)) for each in fields(listed.stdout)]

    async def is_shallow(self) -> bool:
        return (await self._run_git("rev-parse", "--is-shallow-repository")).line == "true"

    async def is_dirty(self) -> bool:
        return bool((await self._run_git("status", "--porcelain", "--untracked-files=normal")).stdout)

    async def rules(self, branch: str) -> BranchRules:
        return BranchRules()

    async def why_cannot_push(self, branch: str) -> str | None:
        checkout = await self._checkout_of(branch_ref(branch))
        return f"it is checked out in {os.fsdecode(checkout)}" if checkout else None

    async def fast_forward(self, base: str, commit: str) -> str | None:
        """Makes `base` contain `commit`, which must have been pushed here. Safe to repeat.

        If it cannot, it changes nothing and returns the cause.
        """
        ref = branch_ref(base)
        check_shas(commit)
        if await self._is_ancestor(commit, ref):
            return None
        if not await self._is_ancestor(ref, commit):
            return "The base branch has moved."
        checkout = await self._checkout_of(ref)
        if checkout is None:
            # Unlike update-ref, fetch refuses a branch that is being rebased or bisected.
            options = ("--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
            return _refusal(await self._run_git("fetch", *options, ".", f"{commit}:{ref}"))
        if await self._would_run_a_filter(checkout, ref, commit):
            return "Git could run one of your filter programs on the change, outside the sandbox."
        status = await self._git("-C", checkout, "status", "--porcelain", "--untracked-files=normal", ok=None)
        if status.code or status.stdout:
            return _refusal(status) or "Its checkout is not clean: commit or stash your changes."
        without_options = self._git.extended(config={f"branch.{base}.mergeOptions": ""})
        merge = ("merge", "--ff-only", "--no-overwrite-ignore", "--no-autostash", commit)
        return _refusal(await without_options("-C", checkout, *merge, ok=None))

    async def _would_run_a_filter(self, checkout: bytes, ref: str, commit: str) -> bool:
        """Whether the merge would run one of the user's git filters.

        Other than git-lfs, its program may be a file of the tree, and would run outside the sandbox.
        """
        run_git = partial(self._git, "-C", checkout)
        programs = await run_git(
            "config", "-z", "--get-regexp", r"^filter\..*\.(clean|smudge|process)$", ok=None
        )
        settings = (field.partition(b"\n") for field in fields(programs.stdout))
        drivers = {key[7:].rpartition(b".")[0] for key, _, run in settings if not _GIT_LFS.fullmatch(run)}
        if not drivers:
            return False
        changed = (await run_git("diff-tree", "-r", "-z", "--name-only", "--no-renames", ref, commit)).stdout
        paths = (await run_git("ls-files", "-z")).stdout + changed
        used = fields((await run_git("check-attr", "-z", "--stdin", "filter", stdin=paths)).stdout)[2::3]
        return b".gitattributes\0" in changed or not drivers.isdisjoint(used)

    async def _common_dir(self) -> Path:
        found = await self._run_git(
            "rev-parse", "--show-object-format", "--path-format=absolute", "--git-common-dir"
        )
        if "dubious ownership" in found.stderr:
            raise ForgeError(" ".join(found.stderr.removeprefix("fatal: ").split()))
        if found.code:
            raise ForgeError(
                f"{self._path} is not a git repository. Check the path, or run `git init` there."
            )
        object_format, _, folder = found.line.partition("\n")
        if object_format != "sha1":
            raise ForgeError(f"{self._path} names its objects by {object_format}. Use a SHA-1 repository.")
        return Path(folder)

    async def _checkout_of(self, ref: str) -> bytes | None:
        folder = None
        for field in fields((await self._run_git("worktree", "list", "--porcelain", "-z")).stdout):
            if field.startswith(b"worktree "):
                folder = field.removeprefix(b"worktree ")
            elif field == b"branch " + os.fsencode(ref):
                return folder
        return None

    async def _is_ancestor(self, a: str, b: str) -> bool:
        return (await self._run_git("merge-base", "--is-ancestor", a, b)).code == 0

    async def _run_git(self, *args: str) -> GitResult:
        return await self._git("-C", str(self._path), *args, ok=None)


def _refusal(finished: GitResult) -> str | None:
    return f"Git says: {' '.join(finished.stderr[:MAX_STDERR].split())}" if finished.code else None
