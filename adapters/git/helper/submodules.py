"""Submodules in a workspace. Our own index holds their files as the repository's, and the clone's their commits."""

import json
import os
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from adapters.git.helper import tools
from adapters.git.helper.filenames import to_bytes
from adapters.git.helper.tools import ROOT, TREE, join_nul, quoted, remove, run_git

_RECORD = ROOT / "submodules"


class Submodule:
    """A submodule that is checked out in the workspace."""

    def __init__(self, path: str, names: list[str], url: str, commit: str, refs: dict[str, str]) -> None:
        self.path, self.url, self.commit, self.refs = to_bytes(path), url, commit, refs
        self.names = names
        """Its own name, after those of the submodules that it lies in."""


def record(submodules: list[dict[str, Any]]) -> None:
    """Saves the list of submodules, in which each comes after its parent."""
    _RECORD.write_text(json.dumps(submodules))
    recorded.cache_clear()


@cache
def recorded() -> list[Submodule]:
    return [Submodule(**each) for each in json.loads(_RECORD.read_text())]


def directly_in(names: list[str]) -> list[Submodule]:
    return [each for each in recorded() if each.names[:-1] == names]


def present(folders: Iterable[bytes]) -> list[Submodule]:
    """The repository's own submodules that were not removed as `git rm` removes one."""
    existing, listing = set(folders), TREE / ".gitmodules"
    text = listing.read_bytes() if listing.is_file() and not listing.is_symlink() else b""
    return [
        each
        for each in directly_in([])
        if each.path in existing
        and (
            os.path.lexists(each.path + b"/.git")
            or re.search(rb'(?mi)^\s*path\s*=\s*"?%s/?"?\s*$' % re.escape(each.path), text)
        )
    ]


def as_commits(submodules: list[Submodule], **environment: str) -> None:
    """Replaces each submodule's files with its commit, in an index."""
    if submodules:
        entries = (b"160000 %s\t%s" % (each.commit.encode(), each.path) for each in submodules)
        run_git("update-index", "-z", "--index-info", stdin=join_nul(entries), **environment)


def config(names: list[str]) -> str:
    """What `git submodule init` writes."""
    sections = ((quoted(each.names[-1]), quoted(each.url)) for each in directly_in(names))
    return "".join(f"[submodule {name}]\nactive = true\nurl = {url}\n" for name, url in sections)


def write_clones(clone: Path, shallow: str, defaults: str) -> None:
    """Gives each submodule the git folder that `git submodule update` would."""
    as_commits(directly_in([]), GIT_INDEX_FILE=str(clone / "index"))
    for each in recorded():
        folder = clone.joinpath(*(f"modules/{name}" for name in each.names))
        files = TREE / os.fsdecode(each.path)
        worktree = quoted(os.path.relpath(files, folder))
        own = f'[core]\nworktree = {worktree}\n[remote "origin"]\nurl = {quoted(each.url)}\n'
        tools.write_repository(folder, each.commit, each.refs, shallow, own + defaults + config(each.names))
        tools.borrow_from_origin(folder)
        run_git("read-tree", each.commit, GIT_INDEX_FILE=str(folder / "index"))
        remove([bytes(files / ".git")])
        (files / ".git").write_bytes(b"gitdir: %s\n" % os.fsencode(os.path.relpath(folder, files)))
