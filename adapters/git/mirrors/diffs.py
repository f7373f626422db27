"""The difference between two trees: as changes, as a patch and as a fingerprint."""

import asyncio
import hashlib
import re
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from adapters.git.helper.filenames import fields, to_text
from adapters.git.mirrors import objects
from adapters.git.process import Git
from adapters.git.remote import TreeEdit
from policy.gates.additions import added_excerpts, has_new_content
from policy.model.diff import SUBMODULE, Blob, FileChange

MAX_COMPARED = 100 * 2**20
"""Bytes of files that are too large to load, in all. A snapshot holds no more."""

_DIFF = ("diff-tree", "-r", "--ignore-submodules=none", "--no-ext-diff", "--no-textconv")
# Finding edited renames is quadratic, so past this many candidates only exact ones are found.
_RENAMES = ("-M", "-l200")
_ATTRIBUTES = Path(__file__).with_name("patch.attributes")

# What a moving base alters in a patch. A binary file's index line stays: it is all that names its content.
_POSITION = re.compile(rb"^(?:index .*\n(?!Binary files )|similarity index .*\n|(@@) .*)", re.MULTILINE)


async def changes(git: Git, old: str, new: str) -> list[FileChange]:
    # Git takes a file past the threshold for binary without opening it, and counts no lines in it.
    counting = git.extended(config={"core.bigFileThreshold": str(objects.MAX_FILE)})
    listing = await counting(*_DIFF, *_RENAMES, "-z", "--raw", "--numstat", old, new)
    bare = _parse(fields(listing.stdout))
    # New content comes first, because that is what gates must see when there is not room for all.
    sides = [*(change.new for change in bare), *(change.old for change in bare)]
    sizes = await objects.sizes(git, (side.sha for side in sides if side and side.mode != SUBMODULE))
    contents = await objects.contents(git, _within_size_limits(sizes))

    def filled(side: Blob | None) -> Blob | None:
        if side is None or side.mode == SUBMODULE:
            return side
        return replace(side, size=sizes[side.sha], content=contents.get(side.sha))

    loaded = [replace(change, old=filled(change.old), new=filled(change.new)) for change in bare]
    return [change async for change in _with_excerpts(git, loaded)]


async def _with_excerpts(git: Git, loaded: Sequence[FileChange]) -> AsyncIterator[FileChange]:
    """Compares the files that were not loaded, one at a time, and keeps only what surrounds their additions."""
    room = MAX_COMPARED
    for change in loaded:
        sides = [side for side in (change.old, change.new) if side and side.mode != SUBMODULE]
        size = max((side.size for side in sides), default=0)
        is_whole = all(side.content is not None for side in sides)
        if is_whole or size > room or change.new not in sides or not has_new_content(change):
            yield change
            continue
        room -= size
        contents = await objects.contents(git, (side.sha for side in sides), size)
        old = contents[sides[0].sha] if len(sides) == 2 else b""
        yield replace(change, excerpts=await asyncio.to_thread(added_excerpts, old, contents[sides[-1].sha]))


async def edits(git: Git, old: str, new: str) -> tuple[TreeEdit, ...]:
    listing = await git(*_DIFF, "--no-renames", "-z", "--raw", old, new)
    return tuple(edit for change in _parse(fields(listing.stdout)) for edit in edits_of(change))


def edits_of(change: FileChange) -> Iterator[TreeEdit]:
    if change.old and (change.new is None or change.new.path != change.old.path):
        yield TreeEdit(path=change.old.path, mode=change.old.mode, blob=None)
    if change.new:
        yield TreeEdit(path=change.new.path, mode=change.new.mode, blob=change.new.sha)


async def patch(git: Git, old: str, new: str, *options: str) -> bytes:
    showing = git.extended(config={"core.attributesFile": str(_ATTRIBUTES), "core.quotePath": "false"})
    return (await showing(*_DIFF, *_RENAMES, "-p", *options, old, new, "--")).stdout


async def patch_id(git: Git, old: str, new: str) -> str:
    """A digest of the diff. Unlike `git patch-id` it counts white space, and context: a moved line is a new patch."""
    return hashlib.sha256(_POSITION.sub(rb"\1", await patch(git, old, new, "--full-index"))).hexdigest()


def _within_size_limits(sizes: Mapping[str, int]) -> Iterator[str]:
    room = objects.MAX_TOTAL
    for sha, size in sizes.items():
        if size <= min(objects.MAX_FILE, room):
            room -= size
            yield sha


def _parse(listing: list[bytes]) -> list[FileChange]:
    """Reads `--raw` records, and then any `--numstat` records, which come in the same order."""
    found: list[FileChange] = []
    counted = 0
    remaining = iter(listing)
    for field in remaining:
        if field.startswith(b":"):
            old_mode, new_mode, old_sha, new_sha, status = field[1:].decode().split()
            old_path = to_text(next(remaining))
            new_path = to_text(next(remaining)) if status.startswith("R") else old_path
            found.append(FileChange(_side(old_path, old_mode, old_sha), _side(new_path, new_mode, new_sha)))
            continue
        added, removed, path = field.split(b"\t", 2)
        if not path:
            next(remaining), next(remaining)
        if added != b"-":
            found[counted] = replace(found[counted], added_lines=int(added), removed_lines=int(removed))
        counted += 1
    return found


def _side(path: str, mode: str, sha: str) -> Blob | None:
    return None if mode == "000000" else Blob(path=path, mode=mode, sha=sha, size=0)
