"""Flags for the paths that a change adds."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

from policy.gates.findings import flag
from policy.gates.flags.edits import Edit, quoted
from policy.model.diff import FileChange
from policy.model.results import Finding
from policy.path_patterns import matches

_LITTER = (
    "*.{orig,rej,bak,backup,swp,swo,pyc}",
    "{*~,* copy.*}",
    "{.DS_Store,Thumbs.db,nohup.out,.coverage,npm-debug.log,.*.cache,.eslintcache}",
    "{.*_cache,.tox}/",
)
_LITTER_OUTSIDE_TESTS = (
    "*.{log,tmp,old,new,o,class}",
    "*.egg-info/",
    "/target/{debug,release,classes}/",
    "{coverage.{xml,out},lcov.info}",
    "/{node_modules,htmlcov,.nyc_output,.venv,venv,tmp,scratch}/",
    "/*.{patch,diff,out}",
    "/{scratch,tmp,temp,repro,reproduce,verify,debug}_*",
    "/{scratch,tmp,temp,repro,reproduce,debug,out,output,*_output}.*",
    "/{,*_}{SUMMARY,PLAN}.md",
    "/IMPLEMENTATION*.md",
)


def litter(edits: Sequence[Edit]) -> Iterator[Finding]:
    for edit in (edit for edit in edits if edit.change.old is None):
        if matches(_LITTER, edit.path) or (edit.role != "test" and matches(_LITTER_OUTSIDE_TESTS, edit.path)):
            yield flag("This looks like a scratch file, a backup or a tool's output.", edit.path)


def new_paths(changes: Sequence[FileChange]) -> list[str]:
    """The files that a change adds or moves, and the folders above them."""
    files = (each.path for each in changes if each.new and (each.old is None or len(each.paths) > 1))
    return list(dict.fromkeys(path for file in files for path in accumulate(file.split("/"), "{}/{}".format)))


def case_collisions(changes: Sequence[FileChange], neighbours: Iterable[str]) -> Iterator[Finding]:
    """`neighbours` has every entry of the new tree that shares a folder with one of `new_paths`."""
    spellings: defaultdict[str, set[str]] = defaultdict(set)
    for path in neighbours:
        spellings[_folded(path)].add(path)
    for path in new_paths(changes):
        if others := spellings.pop(_folded(path), set()) - {path}:
            yield flag(f"On macOS and Windows this is the same name as {quoted(min(others))}.", path)


def _folded(path: str) -> str:
    return unicodedata.normalize("NFC", path).lower()
