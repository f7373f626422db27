"""Making an index match the files."""

import filecmp
import os
from collections.abc import Iterable

from adapters.git.inside.survey import Survey
from adapters.git.inside.tools import GIT, STAGING, git, joined, run_git


def stage_tracked(survey: Survey, *options: str) -> None:
    git("update-index", "-z", "--force-remove", "--stdin", paths=survey.missing)
    # Entered anew, without size and times, so that git hashes them whatever those say. They are not dropped,
    # because `text=auto` leaves a file's CRLF alone only if the index has it too.
    _enter(survey, survey.touched)
    # Moving a folder leaves the ctimes in it alone, but git notices the other inodes.
    apart = [b":(exclude,literal)" + path for path in survey.submodules]
    stage(git("diff-files", "-z", "--name-only", "--", *apart), *options)


def stage(paths: list[bytes], *options: str) -> set[bytes]:
    """Returns those whose names git refuses."""
    if not paths:
        return set()
    added = run_git("update-index", "-z", "--add", "--replace", *options, "--stdin", stdin=joined(paths))
    return set(paths).difference(git("ls-files", "-z")) if added.stderr else set()


def keep_unedited(survey: Survey, tree: str) -> None:
    """A file that still is as it was checked out keeps its blob, even one that breaks its own attributes.

    Git would show such a file as modified as soon as its time changed.
    """
    listed = git("diff-index", "--cached", "-z", "--no-renames", "--raw", tree)
    changes = dict(zip(listed[1::2], (record[1:].split() for record in listed[::2]), strict=True))
    if any(path.rpartition(b"/")[2] == b".gitattributes" for path in changes):
        return
    suspects = [path for path, (mode, now, *_) in changes.items() if mode == now and mode.startswith(b"100")]
    if suspects:
        folder = bytes(STAGING / "as-checked-out") + b"/"
        git(
            "checkout-index",
            "-z",
            b"--prefix=" + folder,
            "--stdin",
            paths=suspects,
            GIT_INDEX_FILE=str(GIT / "index"),
        )
        _enter(survey, [path for path in suspects if _is_same(path, folder + path)])


def _is_same(one: bytes, other: bytes) -> bool:
    return os.path.lexists(other) and filecmp.cmp(one, other, shallow=False)


def _enter(survey: Survey, paths: Iterable[bytes]) -> None:
    if entries := joined(survey.entries[path] for path in paths):
        run_git("update-index", "-z", "--index-info", stdin=entries)
