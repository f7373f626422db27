"""The `.git` folder that commands and agents see.

They may do with it what they like. Our own git never opens it, and each checkout writes it anew.
"""

import os
import shutil
import stat
from pathlib import Path

from adapters.git.inside.tools import GIT, TREE, remove, renew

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
    (CLONE / "defaults").write_text(_DEFAULTS)
    if not (
        os.path.lexists(CLONE / "config")
        or (environment and os.path.lexists(environment / "tree/.git/config"))
    ):
        (CLONE / "config").write_text("[core]\nrepositoryformatversion = 0\n[include]\npath = defaults\n")
    if not os.path.lexists(CLONE / "hooks"):
        (CLONE / "hooks").mkdir()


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
