"""The `.git` folder that commands and agents see.

They may do with it what they like. Our own git never opens it, and each checkout writes it anew.
"""

import os
import shutil
import stat
from pathlib import Path

from adapters.git.inside import lfs, submodules
from adapters.git.inside.tools import GIT, TREE, remove, renew, write_repository
from adapters.git.names import to_text

CLONE = TREE / ".git"
CONFIGURED = ("config", "hooks")
"""What a project's `setup` may set, and expects to find again."""

_KEPT = TREE.with_name("git-settings")
_DEFAULTS = """\
[user]
name = Mergewright
email = mergewright@localhost
[gc]
auto = 0
[maintenance]
auto = false
""" + lfs.config("/work/.git")
_TRACKING = "refs/remotes/origin/"
_ORIGIN = f"""\
[remote "origin"]
url = /work/.git/origin
pushurl = /nothing-is-pushed-from-a-sandbox
fetch = +refs/heads/*:{_TRACKING}*
"""


def write_clone(environment: Path | None, *, keep_settings: bool) -> None:
    """From our own git folder as it is now. An environment brings its own settings, in the layer beneath."""
    renew(_KEPT)
    if keep_settings:
        move_settings(_KEPT)
    remove([bytes(CLONE)])
    _KEPT.rename(CLONE)
    shutil.copytree(GIT, CLONE, dirs_exist_ok=True, ignore=shutil.ignore_patterns(*CONFIGURED))
    (CLONE / "info/leftovers").rename(CLONE / "info/exclude")
    # No attribute hides a file from an agent's `git diff`.
    (CLONE / "info/attributes").write_text("* !diff\n")
    (CLONE / "defaults").write_text(_DEFAULTS + _ORIGIN + submodules.config([]))
    shallow = (GIT / "shallow").read_text() if (GIT / "shallow").exists() else ""
    _write_origin(shallow)
    submodules.write_clones(CLONE, shallow, _DEFAULTS)
    if not (
        os.path.lexists(CLONE / "config")
        or (environment and os.path.lexists(environment / "tree/.git/config"))
    ):
        (CLONE / "config").write_text("[core]\nrepositoryformatversion = 0\n[include]\npath = defaults\n")
    if not os.path.lexists(CLONE / "hooks"):
        (CLONE / "hooks").mkdir()


def _write_origin(shallow: str) -> None:
    """A remote that has the base branch and its tags, so that `git fetch` works with no network."""
    lines = to_text((GIT / "packed-refs").read_bytes()).split("\n")[:-1]
    refs = {line[41:]: line[:40] for line in lines if not line.startswith(_TRACKING, 41)}
    head = next((ref for ref in refs if ref.startswith("refs/heads/")), "refs/heads/main")
    write_repository(CLONE / "origin", f"ref: {head}", refs, shallow, "[core]\nbare = true\n")
    # For `git lfs pull`. A link that leads nowhere would stop tools that walk the tree, such as `node --test`.
    if Path(lfs.PUBLISHED).exists():
        (CLONE / "origin/lfs").mkdir()
        (CLONE / "origin/lfs/objects").symlink_to(lfs.PUBLISHED)
    if head in refs:
        (CLONE / _TRACKING).mkdir(parents=True)
        (CLONE / _TRACKING / "HEAD").write_text(f"ref: {head.replace('refs/heads/', _TRACKING, 1)}\n")


def move_settings(target: Path) -> None:
    if not (CLONE.is_dir() and not CLONE.is_symlink()):
        return
    for each in (CLONE / name for name in CONFIGURED):
        if os.path.lexists(each) and stat.S_IFMT(each.lstat().st_mode) in (stat.S_IFREG, stat.S_IFDIR):
            each.rename(target / each.name)


def history_files() -> list[bytes]:
    """Whoever reads one of these may depend on the whole commit. Git reads the others at every start."""
    always_read = ("HEAD", "defaults", "leftovers", "attributes")
    found = (path.relative_to(GIT) for path in GIT.rglob("*") if path.is_file())
    return [bytes(CLONE / path) for path in found if path.name not in (*always_read, *CONFIGURED)]
