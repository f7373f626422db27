"""Checkout and snapshot."""

# ruff: noqa: PTH101, PTH106
# pathlib cannot take bytes.

import os
import re
import stat
import sys
import time
from base64 import b64decode
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from adapters.git.inside import drafts
from adapters.git.inside.clone import write_clone
from adapters.git.inside.survey import LITTER, Strays, Survey
from adapters.git.inside.tools import (
    ENV,
    ENVIRONMENT,
    FROM_SETUP,
    GIT,
    LAST_TREE,
    ROOT,
    STAGING,
    STAMP,
    TREE,
    Failed,
    git,
    joined,
    remove,
    renew,
    replace_file,
    run_git,
)
from adapters.git.names import fields, to_text

TYPE_CHECKING = False  # Importing `typing` would slow each start.
if TYPE_CHECKING:
    from typing import Any

MAX_BYTES = 100 * 2**20
MAX_NEW_FILES = 10_000

METADATA = {
    "HEAD": "ref: refs/heads/work\n",
    "config": "[core]\nhooksPath = /dev/null\n",
    "objects/info/alternates": "/objects\n",
    # Files are their blobs, byte for byte, and no attribute hides one from `git diff`.
    "info/attributes": "* -text -eol -filter -ident -working-tree-encoding !diff\n",
}


def perform(job: str, **arguments: "Any") -> tuple[dict[str, object], bytes]:
    """The answer, and a snapshot's pack."""
    if job != "checkout" and not STAMP.exists():
        sys.exit("Nothing is checked out in it.")
    TREE.mkdir(exist_ok=True)
    os.chdir(TREE)
    grant_access([b""])
    if job == "checkout":
        return checkout(**arguments), b""
    if job == "end_setup":
        return end_setup(), b""
    try:
        return snapshot()
    except (Failed, OSError) as error:
        return {"refused": str(error)[:1000]}, b""


def checkout(
    clone: dict[str, "Any"],
    tree: str,
    clean: bool,
    layers: str,
    environment: str | None = None,
    with_edits: bool = False,
    draft: dict[str, "Any"] | None = None,
) -> dict[str, object]:
    """`layers` names what will lie beneath the files, and `environment` is where we see that."""
    # Build tools go by times, so every file must be younger than what was built before we came to lie on it.
    created = not (STAMP.exists() and ENVIRONMENT.exists() and ENVIRONMENT.read_text() == layers)
    is_same_tree = LAST_TREE.exists() and LAST_TREE.read_text() == tree
    LAST_TREE.unlink(missing_ok=True)
    if not created:
        try:
            write_metadata(**clone)
            # The stamp tells what was touched, so git need not reread files as young as the index.
            os.utime(GIT / "index")
            scrub(tree) if clean else update(tree, is_same_tree)
        except (Failed, OSError):
            created = True
    if created:
        STAMP.unlink(missing_ok=True)
        ENVIRONMENT.write_text(layers)
        renew(TREE, GIT)
        write_metadata(**clone)
        git("read-tree", "--reset", "-u", tree)
    beneath = Path(environment) if environment else None
    if is_new := created or clean:
        renew(*(ROOT / name for name in ("home", "cache", "tree.overlay", "home.overlay", "cache.overlay")))
        record_setup(fields((beneath / "from-setup").read_bytes()) if beneath else [])
    write_clone(beneath, keep_settings=not is_new)
    if draft is not None:
        drafts.begin(**draft)
    if is_new:
        stamp()
    if beneath and with_edits:
        drafts.repeat_edits(beneath)
    LAST_TREE.write_text(tree)
    return {"created": created}


def end_setup() -> dict[str, object]:
    """The files are left as `setup` had them, once the draft lies beneath."""
    reads = drafts.reads()
    drafts.gather()
    record_setup(fields((drafts.DRAFT / "from-setup").read_bytes()))
    write_clone(drafts.DRAFT, keep_settings=False)
    return reads


def scrub(tree: str) -> None:
    """Removes or resets all that was touched at all, and has git write what is then missing."""
    since = STAMP.stat().st_ctime_ns
    survey = Survey(since)
    remove([*survey.touched, *(path for path, _ in survey.strays)])
    for folder in (folder or b"." for folder in survey.folders):
        if os.lstat(folder).st_ctime_ns >= since:
            for name in os.listxattr(folder):
                if name.startswith(("user.", "system.posix_acl_")):
                    os.removexattr(folder, name)
            os.chmod(folder, 0o755)
            os.utime(folder)
    git("read-tree", "--reset", "-u", tree)


def update(tree: str, is_same_tree: bool) -> None:
    """Leaves alone a file that already has the right content, so that builds stay incremental."""
    survey = Survey(STAMP.stat().st_ctime_ns)
    strays = Strays(survey)
    remove(strays.unwelcome())
    changed = [*survey.touched, *strays.files]
    if len(strays.files) > MAX_NEW_FILES or weight(changed) > MAX_BYTES:
        remove(changed)
    else:
        grant_access(survey.folders + strays.folders + changed)
        if changed:
            stage(survey, strays.files, "--info-only")
    git("read-tree", "--reset", "-u", tree)
    if is_same_tree and not (changed or survey.missing):
        survey.strays = [entry for entry in survey.strays if os.path.lexists(entry[0])]
    else:
        survey = Survey(None)
    # Only now are the new tree's own ignore rules in place.
    strays = Strays(survey)
    grant_access(survey.folders)
    remove([*strays.files, *strays.unwelcome()])
    for folder in reversed(strays.folders):
        if folder + b"/" not in strays.from_setup:
            with suppress(OSError):
                os.rmdir(folder)


def snapshot() -> tuple[dict[str, object], bytes]:
    """Works on a copy of the index, so a snapshot that is refused or cut short leaves no trace."""
    survey = Survey(STAMP.stat().st_ctime_ns)
    strays = Strays(survey)
    if len(strays.files) > MAX_NEW_FILES:
        top = os.path.commonpath(sorted(strays.files)[len(strays.files) // 2 :][:1000])
        raise Failed(f"there are over {MAX_NEW_FILES} new files, many of them in {shown(top or b'.')}")
    renew(STAGING)
    (STAGING / "index").write_bytes((GIT / "index").read_bytes())
    ENV.update(GIT_INDEX_FILE=str(STAGING / "index"), GIT_OBJECT_DIRECTORY=str(STAGING))
    ENV.update(GIT_ALTERNATE_OBJECT_DIRECTORIES=str(GIT / "objects"))
    if weight(survey.touched + strays.files) > MAX_BYTES:
        refuse_if_heavy(resized(survey.touched) + strays.files)
    left_out = strays.left_out | dict.fromkeys(stage(survey, strays.files), "name")
    tree = run_git("write-tree").stdout.decode().strip()
    # --local leaves out whatever the mirror has.
    wanted = f"{tree}\n^HEAD^{{tree}}\n".encode()
    pack = run_git("pack-objects", "-q", "--revs", "--local", "--stdout", stdin=wanted).stdout
    renew(STAGING)
    if len(pack) > MAX_BYTES:
        raise Failed(f"new and changed files hold over {MAX_BYTES // 2**20} MiB")
    return {"tree": tree, "left_out": [(to_text(path), why) for path, why in left_out.items()]}, pack


def stage(survey: Survey, new: list[bytes], *options: str) -> set[bytes]:
    """Makes the index match the files, and returns the paths whose names git refuses."""
    # Dropped first, so that git hashes them whatever their size and times say.
    git("update-index", "-z", "--force-remove", "--stdin", paths=[*survey.missing, *survey.touched])
    # Moving a folder leaves the ctimes in it alone, but git notices the other inodes.
    apart = [b":(exclude,literal)" + path for path in survey.submodules]
    moved = git("diff-files", "-z", "--name-only", "--", *apart)
    paths = [*survey.touched, *moved, *new]
    added = run_git("update-index", "-z", "--add", "--replace", *options, "--stdin", stdin=joined(paths))
    return set(paths).difference(git("ls-files", "-z")) if added.stderr else set()


def record_setup(paths: Collection[bytes]) -> None:
    replace_file(FROM_SETUP, joined(paths))
    # This only keeps `git status` quiet inside. Git tries each pattern on each file, hence the bound.
    plain = sorted(path for path in paths if not re.search(rb"[\r\n]|/\Z", path))[:2000]
    patterns = [b"/" + re.sub(rb"[\\*?\[ ]", rb"\\\g<0>", path) for path in plain]
    replace_file(GIT / "info/leftovers", b"\n".join([*map(str.encode, LITTER), *patterns, b""]))


def write_metadata(commit: str, pack: str, refs: dict[str, str], shallow: str) -> None:
    renew(GIT / "objects")
    packed = "".join(f"{sha} {ref}\n" for ref, sha in sorted(refs.items()))
    own = {"refs/heads/work": f"{commit}\n", "packed-refs": packed, "shallow": shallow}
    for name, text in (METADATA | own).items():
        (GIT / name).parent.mkdir(parents=True, exist_ok=True)
        (GIT / name).write_text(text)
    if not shallow:
        (GIT / "shallow").unlink()
    (GIT / "index.lock").unlink(missing_ok=True)
    if pack:
        run_git("index-pack", "--stdin", stdin=b64decode(pack))


def stamp() -> None:
    """Waits for the file system's clock to tick, so that nothing written so far counts as touched."""
    draft = ROOT / "stamp.new"
    draft.touch()
    written = draft.stat().st_ctime_ns
    while draft.stat().st_ctime_ns == written:
        time.sleep(0.001)
        draft.touch()
    draft.replace(STAMP)


def grant_access(paths: Iterable[bytes]) -> None:
    for path in (path or b"." for path in paths):
        mode = os.lstat(path).st_mode
        needed = 0o700 if stat.S_ISDIR(mode) else 0o600
        if mode & needed != needed:
            os.chmod(path, stat.S_IMODE(mode) | needed)


def weight(paths: Iterable[bytes]) -> int:
    return sum(os.lstat(path).st_size for path in paths)


def resized(paths: list[bytes]) -> list[bytes]:
    """Tells, without reading them, files that have surely changed from those that may be merely touched."""
    asked = joined(b":0:" + path for path in paths)
    sizes = run_git("cat-file", "-z", "--batch-check=%(objectsize)", stdin=asked).stdout.split()
    return [path for path, size in zip(paths, sizes, strict=True) if int(size) != weight([path])]


def refuse_if_heavy(paths: Collection[bytes]) -> None:
    if weight(paths) > MAX_BYTES:
        largest = ", ".join(map(shown, sorted(paths, key=lambda path: -weight([path]))[:3]))
        raise Failed(f"new and changed files hold over {MAX_BYTES // 2**20} MiB, most of all {largest}")


def shown(path: bytes) -> str:
    return repr(to_text(path)[:200])
