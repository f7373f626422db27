"""Readers of blobs and trees that use bounded memory."""

import asyncio
import posixpath
import re
from collections.abc import Iterable, Sequence

from adapters.git.errors import GitError
from adapters.git.helper.filenames import to_bytes, to_text
from adapters.git.process import Git

MAX_FILE = 2 * 2**20
MAX_TOTAL = 32 * 2**20
_MAX_LINK = 4096
_LINK = re.compile(rb"\x00120000 blob (\w{40})\t([^\0]*)")


async def sizes(git: Git, shas: Iterable[str]) -> dict[str, int]:
    wanted = list(dict.fromkeys(shas))
    if not wanted:
        return {}
    found = await git("cat-file", "--buffer", "--batch-check=%(objectsize)", stdin=_lines(wanted))
    if b"missing" in found.stdout:
        raise GitError("The mirror lacks a file that one of its trees names. Delete it to fetch it again.")
    return dict(zip(wanted, map(int, found.stdout.split()), strict=True))


async def contents(git: Git, shas: Iterable[str], limit: int = MAX_FILE) -> dict[str, bytes]:
    wanted = list(dict.fromkeys(shas))
    if not wanted:
        return {}
    async with git.streaming("cat-file", "--buffer", "--batch", stdin=_lines(wanted)) as output:
        return {sha: await _required(output, sha, limit) for sha in wanted}


async def read(git: Git, treeish: str, paths: Sequence[str]) -> dict[str, bytes]:
    root = f"{treeish}^{{tree}}"
    wanted = {path: name for path in paths if (name := _name_in(treeish, path))}
    request = b"\0".join([root.encode(), *wanted.values(), b""])
    found, total = {}, 0
    async with git.streaming("cat-file", "--batch", "--follow-symlinks", "-z", stdin=request) as output:
        # Otherwise a commit that is not here would look like one that has no policy file.
        await _required(output, root, 0)
        for path, name in wanted.items():
            kind, content = await _next_object(output, name, MAX_FILE)
            if kind == b"blob":
                found[path] = content
                total += len(content)
            if total > MAX_TOTAL:
                raise GitError(f"These files hold more than {MAX_TOTAL // 2**20} MiB. Read fewer at once.")
    return found


async def entries(git: Git, treeish: str) -> bytes:
    return (await git("ls-tree", "-r", "-z", treeish)).stdout


async def symlinks(git: Git, treeish: str) -> dict[str, str]:
    links = {to_text(path): sha.decode() for sha, path in _LINK.findall(b"\0" + await entries(git, treeish))}
    targets = await contents(git, links.values(), _MAX_LINK)
    return {path: to_text(targets[sha]) for path, sha in links.items()}


async def names(git: Git, *arguments: str | bytes) -> list[str]:
    return to_text((await git("ls-tree", "-z", "--name-only", *arguments)).stdout).split("\0")[:-1]


def _name_in(treeish: str, path: str) -> bytes | None:
    inner = to_bytes(posixpath.normpath(path))
    if inner.split(b"/")[0] in (b"", b".", b"..") or b"\0" in inner or len(inner) > _MAX_LINK:
        return None
    return treeish.encode() + b":" + inner


def _lines(shas: Iterable[str]) -> bytes:
    return "".join(f"{sha}\n" for sha in shas).encode()


async def _required(output: asyncio.StreamReader, name: str, limit: int) -> bytes:
    kind, content = await _next_object(output, name.encode(), limit)
    if kind == b"missing":
        raise GitError(f"The mirror does not have {name}. Fetch it first.")
    return content


async def _next_object(output: asyncio.StreamReader, name: bytes, limit: int) -> tuple[bytes, bytes]:
    """The kind and first `limit` bytes of the next answer from `cat-file --batch`."""
    header = await output.readuntil(b"\n")
    # The answer for something missing repeats its name, line breaks and all.
    if (missing := name + b" missing\n").startswith(header):
        await output.readexactly(len(missing) - len(header))
        return b"missing", b""
    kind, size = header.split()[-2:]
    if size == b"submodule":
        return size, b""
    content = await output.readexactly(min(int(size), limit))
    unread = int(size) - len(content) + 1
    while unread:
        unread -= len(await output.readexactly(min(unread, MAX_FILE)))
    return kind, content
