"""Reading of what a tree says about its checkout: its submodules, attributes and LFS files."""

import re
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from adapters.git.helper.filenames import fields, to_bytes, to_text
from adapters.git.mirrors import diffs, objects
from adapters.git.mirrors.lfs import MAX_POINTER, LfsPointer
from adapters.git.process import Git
from policy.git.submodules import SubmoduleEntry, is_safe_name
from policy.model.diff import SUBMODULE

_GITLINK = re.compile(rb"\x00160000 commit (\w{40})\t([^\0]*)")
_SETTINGS_PATH = re.compile(rb"(?:[^\0]*/)?\.gitattributes|\.gitmodules|\.lfsconfig")
_SETTINGS = re.compile(rb"\x00100\d{3} blob (\w{40})\t(%s)(?=\0)" % _SETTINGS_PATH.pattern)


@dataclass(frozen=True, slots=True)
class TreeInfo:
    """The submodules, attributes and LFS pointers of one tree."""

    gitlinks: dict[str, str]
    """The commit at each path."""
    declared: dict[str, SubmoduleEntry]
    """By path, those that `git submodule update` would check out."""
    attributes: dict[str, str]
    """The text of each `.gitattributes`, by its folder."""
    pointers: dict[str, LfsPointer]
    lfs_config: dict[str, str]


async def read(git: Git, treeish: str) -> TreeInfo:
    listed = b"\0" + await objects.entries(git, treeish)
    gitlinks = {to_text(path): sha.decode() for sha, path in _GITLINK.findall(listed)}
    settings = {to_text(path): sha.decode() for sha, path in _SETTINGS.findall(listed)}
    modules, lfs_config = settings.pop(".gitmodules", None), settings.pop(".lfsconfig", None)
    texts = await objects.contents(git, settings.values())
    attributes = {path.rpartition("/")[0]: to_text(texts[sha]) for path, sha in settings.items()}
    return TreeInfo(
        gitlinks=gitlinks,
        declared=_declared(await _config(git, modules)),
        attributes=attributes,
        pointers=await _pointers(git, listed[1:]) if _uses_lfs(attributes) else {},
        lfs_config=await _config(git, lfs_config),
    )


async def read_beside(git: Git, treeish: str, other: str, of_other: TreeInfo) -> TreeInfo:
    """As `read`, but most changes leave all of it as in the other tree, and then no whole tree is listed."""
    if _uses_lfs(of_other.attributes):
        return await read(git, treeish)
    edits = await diffs.edits(git, other, treeish)
    is_changed = any(
        edit.mode == SUBMODULE
        or edit.path in of_other.gitlinks
        or _SETTINGS_PATH.fullmatch(to_bytes(edit.path))
        for edit in edits
    )
    return await read(git, treeish) if is_changed else of_other


def _uses_lfs(attributes: dict[str, str]) -> bool:
    return any("filter=lfs" in text for text in attributes.values())


@contextmanager
def temporary_index(git: Git) -> Iterator[Git]:
    with tempfile.TemporaryDirectory(prefix="mergewright-") as folder:
        yield git.extended(env={"GIT_INDEX_FILE": f"{folder}/index"})


async def _config(git: Git, blob: str | None) -> dict[str, str]:
    """Parses a file in git's configuration format. One that git cannot parse counts as empty."""
    if blob is None:
        return {}
    listed = await git("config", "--no-includes", "-z", "--list", f"--blob={blob}", ok=None)
    pairs = (to_text(field).partition("\n") for field in fields(listed.stdout))
    return {key: value for key, _, value in pairs}


def _declared(config: dict[str, str]) -> dict[str, SubmoduleEntry]:
    sections: dict[str, dict[str, str]] = defaultdict(dict)
    for key, value in config.items():
        if key.startswith("submodule."):
            name, _, setting = key.removeprefix("submodule.").rpartition(".")
            sections[name][setting] = value
    found = (
        SubmoduleEntry(name, values.get("path", "").rstrip("/"), values.get("url", ""))
        for name, values in sections.items()
        if is_safe_name(name) and values.get("update") != "none"
    )
    return {each.path: each for each in found}


async def _pointers(git: Git, listed: bytes) -> dict[str, LfsPointer]:
    """The files that have `filter=lfs` and hold a pointer. Asking for an attribute runs no filter."""
    blobs = {entry[53:]: entry[12:52].decode() for entry in fields(listed) if entry.startswith(b"100")}
    with temporary_index(git) as indexed:
        await indexed("update-index", "-z", "--index-info", stdin=listed)
        asked = b"".join(path + b"\0" for path in blobs)
        checked = await indexed("check-attr", "--cached", "-z", "--stdin", "filter", stdin=asked)
    values = fields(checked.stdout)
    filtered = {
        path: blobs[path] for path, value in zip(values[::3], values[2::3], strict=True) if value == b"lfs"
    }
    sizes = await objects.sizes(git, filtered.values())
    texts = await objects.contents(git, (sha for sha, size in sizes.items() if size < MAX_POINTER))
    return {
        to_text(path): pointer
        for path, sha in filtered.items()
        if (pointer := LfsPointer.parse(texts.get(sha, b"")))
    }
