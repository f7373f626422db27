import pytest

from adapters.git.mirrors import tree_info
from adapters.git.process import isolated_git
from tests.support.repos import Link, Submodule, gitmodules, lfs_pointer

PLAIN = {"app.py": "1\n", "docs/.gitattributes": "* text\n", "lib": Submodule("1" * 40)}
CHANGES = {
    "new attributes": {"a/b/.gitattributes": "* -text\n"},
    "attributes removed": {"docs/.gitattributes": None},
    "attributes made a link": {"docs/.gitattributes": Link("other")},
    "a submodule declared": gitmodules(lib="../lib"),
    "a submodule moved on": {"lib": Submodule("2" * 40)},
    "a submodule removed": {"lib": None},
    "a submodule made a file": {"lib": "1\n"},
    "a file made a submodule": {"app.py": Submodule("2" * 40)},
    "another LFS server": {".lfsconfig": "[lfs]\nurl = ../other\n"},
}


@pytest.fixture
def compare(origin):
    """Gives what is read of the base, of the change beside it, and of the change alone."""
    git = isolated_git().extended(env={"GIT_DIR": origin.repo.git("rev-parse", "--absolute-git-dir")})

    async def run(files, change):
        base = origin.repo.commit(files)
        if "lib" in change:
            origin.repo.git("rm", "-q", "--cached", "lib")
            (origin.repo.path / "lib").rmdir()
        changed = origin.repo.commit(change)
        of_base = await tree_info.read(git, base)
        beside = await tree_info.read_beside(git, changed, base, of_base)
        return of_base, beside, await tree_info.read(git, changed)

    return run


async def test_an_ordinary_change_shares_what_was_read_of_its_base(compare):
    of_base, beside, alone = await compare(PLAIN, {"app.py": None, "docs/new.md": "1\n"})

    assert beside is of_base
    assert beside == alone


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
async def test_a_change_to_how_files_are_checked_out_is_seen(compare, change):
    of_base, beside, alone = await compare(PLAIN, change)

    assert beside == alone != of_base


async def test_a_first_lfs_file_is_seen(compare):
    _, beside, _ = await compare({".gitattributes": "*.png filter=lfs\n"}, {"a.png": lfs_pointer(b"a")})

    assert list(beside.pointers) == ["a.png"]
