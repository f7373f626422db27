"""A repository's guides for contributors. They are read from the base commit, so no agent can instruct the next."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from cachetools import LRUCache

from adapters.git.mirrors.mirror import Mirror
from policy.text.characters import printable
from policy.text.inbound import without_code
from policy.text.outbound import clip

FOLDER = "base"
"""Where an agent finds the guides, among the task's files."""
INSTRUCTION_FILES = ("AGENTS.md", "CLAUDE.md")
RUNTIME_FILES = (".python-version", ".nvmrc", ".node-version", ".tool-versions", "rust-toolchain.toml")
MAX_INSTRUCTIONS = 40_000
MAX_FILES = 200
MAX_FILE_BYTES = 200_000
MAX_IMPORT_DEPTH = 5

_FORGE_FOLDER = r"(\.github/|\.gitea/|\.forgejo/|\.gitlab/|docs?/)?"
_CONTRIBUTING = re.compile(
    rf"{_FORGE_FOLDER}contributing(\.(md|markdown|rst|txt|adoc))?|\.github/copilot-instructions\.md", re.I
)
_PULL_TEMPLATE = re.compile(
    rf"{_FORGE_FOLDER}pull_request_template(\.md|\.txt)?|\.gitlab/merge_request_templates/default\.md", re.I
)
_IMPORT = re.compile(r"(?<![\w@/])@([\w./-]*\w)")


@dataclass(frozen=True, slots=True, kw_only=True)
class Guides:
    """The guides of one commit. Only the top folder's instructions are pasted into prompts; the rest are named."""

    instructions: dict[str, str]
    runtime: dict[str, str]
    general: tuple[str, ...]
    """The guides for contributors, and what the top folder's instructions import."""
    nested: tuple[str, ...]
    """The instructions for single folders, the shallowest first."""
    pull_template: str | None
    files: dict[str, bytes]
    """All that a prompt names, and its imports, by name among the task's files."""


_cache = LRUCache[str, Guides](32)
"""Keyed by commit, which names the same files in any repository."""


async def guides_at(mirror: Mirror, commit: str) -> Guides:
    if (guides := _cache.get(commit)) is None:
        guides = _cache[commit] = await _read(mirror, commit)
    return guides


async def _read(mirror: Mirror, commit: str) -> Guides:
    paths = sorted(filter(_may_be_a_guide, await mirror.paths(commit)), key=lambda path: path.count("/"))
    nested = [path for path in paths if "/" in path and posixpath.basename(path) in INSTRUCTION_FILES]
    del nested[MAX_FILES:]
    contributing = list(filter(_CONTRIBUTING.fullmatch, paths))
    templates = sorted(filter(_PULL_TEMPLATE.fullmatch, paths), key=lambda path: not path.startswith("."))
    files = await mirror.read(
        commit, [*INSTRUCTION_FILES, *RUNTIME_FILES, *contributing, *templates, *nested]
    )
    files = {path: content for path, content in files.items() if content.strip()}
    top, nested = _without_copies(INSTRUCTION_FILES, files), _without_copies(nested, files)
    imports = await _read_imports(mirror, commit, top, files)
    general = [*imports, *(path for path in contributing if path in files)]
    template = next((path for path in templates if path in files), None)
    named = [
        *general,
        *nested,
        *await _read_imports(mirror, commit, nested, files),
        *filter(None, [template]),
    ]
    return Guides(
        instructions={path: clip(_text(files[path]), MAX_INSTRUCTIONS) for path in top},
        runtime={path: clip(_text(files[path]), 500) for path in RUNTIME_FILES if path in files},
        general=tuple(dict.fromkeys(general)),
        nested=tuple(nested),
        pull_template=template,
        files={f"{FOLDER}/{path}": files[path][:MAX_FILE_BYTES] for path in named},
    )


def _may_be_a_guide(path: str) -> bool:
    """Whether a path is worth a closer look. It is a cheap filter, since a repository may have a million paths."""
    is_candidate = path.endswith(".md") or path.count("/") < 2
    return is_candidate and path.isprintable() and len(path.encode()) < 250 and ".." not in path.split("/")


def _without_copies(paths: Sequence[str], files: Mapping[str, bytes]) -> list[str]:
    """Drop each instruction file that repeats another in its folder, as a link to it does."""
    first: dict[tuple[str, bytes], str] = {}
    for path in (path for path in paths if path in files):
        first.setdefault((posixpath.dirname(path), files[path].strip()), path)
    return list(first.values())


async def _read_imports(
    mirror: Mirror, commit: str, paths: Sequence[str], files: dict[str, bytes]
) -> list[str]:
    """Follow each `@path`, add the files that exist to `files`, and return their paths."""
    found: list[str] = []
    for _ in range(MAX_IMPORT_DEPTH):
        wanted = dict.fromkeys(each for path in paths for each in _imports_of(path, _text(files[path])))
        if not (new := [each for each in wanted if each not in files][: MAX_FILES - len(found)]):
            break
        files |= await mirror.read(commit, new)
        paths = [each for each in new if each in files]
        found += paths
    return found


def _imports_of(path: str, text: str) -> Iterator[str]:
    for name in _IMPORT.findall(without_code(text)):
        target = posixpath.normpath(posixpath.join(posixpath.dirname(path), name))
        if not target.startswith(("/", "../")):
            yield target


def _text(content: bytes) -> str:
    return printable(content[:MAX_FILE_BYTES].decode("utf-8-sig", errors="replace")).strip()
