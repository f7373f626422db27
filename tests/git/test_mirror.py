import asyncio
import json
import os
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adapters.git.errors import GitError
from adapters.git.helper.filenames import to_bytes, to_text
from adapters.git.mirrors import objects, storage
from adapters.git.mirrors.mirror import MergeResult, Mirror
from adapters.git.mirrors.replay import replay
from adapters.git.remote import TreeEdit
from sandbox.network import Network
from tests.git.origin import BOT, ODD_NAMES
from tests.support.repos import Executable, Link, Submodule, git

LINES = "".join(f"line {n}\n" for n in range(40))
PICTURE = b"\x89PNG\0" + random.Random(1).randbytes(2000)


def edited(old, new, text=LINES):
    return text.replace(f"{old}\n", f"{new}\n")


@given(st.lists(st.sampled_from([b"\\", b"x", b"5c", b"e9", b"\xe9", b"\xc3", b"\xa9", b"\n"])).map(b"".join))
def test_any_name_is_safe_in_json_and_leads_back_to_its_bytes(name):
    assert to_bytes(json.loads(json.dumps(to_text(name), ensure_ascii=False).encode())) == name


async def test_history_is_answered(origin, mirror):
    base = await origin.commit({"a": "1"})
    left, right = await origin.commit({"b": "1"}), await origin.commit({"c": "1"}, on=base)
    unrelated = await mirror.commit(await mirror.tree_of(base), [], "parent 0\n\nparent 1", BOT, 0)

    assert await mirror.has(left) and not await mirror.has("1" * 40)
    assert await mirror.tree_of(left) == origin.repo.head("main^{tree}")
    assert (await mirror.parents(left), await mirror.parents(unrelated)) == ((base,), ())
    assert await mirror.is_ancestor(base, left) and not await mirror.is_ancestor(right, left)
    assert (await mirror.merge_base(left, right), await mirror.merge_base(left, unrelated)) == (base, None)
    with pytest.raises(GitError):
        await mirror.merge(left, unrelated)


@pytest.mark.parametrize("name", ["", "main", "--output=x", "1" * 39, "1" * 40 + "\n"])
async def test_only_a_full_sha_names_an_object(mirror, name):
    with pytest.raises(GitError, match="not a full SHA"):
        await mirror.patch(name, "1" * 40)


async def test_files_are_read_through_links_that_stay_inside(origin, mirror):
    links = {"in": "docs/a", "folder": "docs", "out": "../../etc/passwd", "abs": "/etc/passwd"}
    links |= {"loop": "loop", "dangling": "no\nwhere"}
    files = {"docs/a": "text", "empty": "", "sub": Submodule("1" * 40)}
    commit = await origin.commit(files | {name: Link(target) for name, target in links.items()})
    absent = [
        "no",
        "no\nsuch missing\n",
        "docs",
        "docs/a/b",
        "sub",
        "sub/x",
        "",
        ".",
        "../a",
        "/docs/a",
        "a\0b",
    ]

    found = await mirror.read(commit, [*absent, *links, "folder/a", "./docs/a", "empty"])

    assert found == {"in": b"text", "folder/a": b"text", "./docs/a": b"text", "empty": b""}
    assert await mirror.symlinks(commit) == links
    assert sorted(await mirror.top_level(commit)) == sorted([*links, "docs", "empty", "sub"])


async def test_files_are_listed_by_folder(origin, mirror):
    commit = await origin.commit({"ci/jobs/a": "", "ci/jobs/b/c": "", "ci/jobs2/d": "", "file": ""})

    assert await mirror.files_in(commit, ["ci/jobs", "file", "none"]) == ["ci/jobs/a", "ci/jobs/b/c"]
    assert await mirror.files_in(commit, []) == []


async def test_reading_an_unknown_commit_is_an_error_not_an_empty_tree(mirror):
    with pytest.raises(GitError, match="does not have"):
        await mirror.read("1" * 40, [".mergewright.toml"])


async def test_content_is_bounded_for_each_file_and_in_all(origin, mirror):
    base = await origin.commit({"a": ""})
    many = {f"f{n:02}": bytes([n]) * objects.MAX_FILE for n in range(17)}
    commit = await origin.commit({"big": b"x\n" * objects.MAX_FILE, **many})

    new = {change.path: change.new for change in await mirror.changes(base, commit)}

    assert (new["big"].size, new["big"].content) == (2 * objects.MAX_FILE, None)
    assert sum(len(blob.content or b"") for blob in new.values()) == objects.MAX_TOTAL
    assert await mirror.read(commit, ["big", "a"]) == {"big": b"x\n" * (objects.MAX_FILE // 2), "a": b""}
    with pytest.raises(GitError, match="32 MiB"):
        await mirror.read(commit, list(many))


async def test_changes_have_renames_counts_modes_and_contents(origin, mirror):
    old = await origin.commit({"edit": "a\nb\n", "gone": "x\n", "from": LINES, "kind": "k\n", "run": "r\n"})
    moved = edited("line 3", "three")
    files = {"edit": "a\nc\nd\n", "gone": None, "from": None, "to": moved, "kind": Link("edit")}
    new = await origin.commit(
        files | {"run": Executable("r\n"), "p.png": PICTURE, "sub": Submodule("1" * 40)}
    )

    changes = await mirror.changes(old, new)

    assert [(c.paths, c.added_lines, c.removed_lines, c.new and c.new.mode) for c in changes] == [
        (("edit",), 2, 1, "100644"),
        (("gone",), 0, 1, None),
        (("kind",), 1, 1, "120000"),
        (("p.png",), 0, 0, "100644"),
        (("run",), 0, 0, "100755"),
        (("sub",), 1, 0, "160000"),
        (("from", "to"), 1, 1, "100644"),
    ]
    assert (changes[-1].old.content, changes[-1].new.content) == (LINES.encode(), moved.encode())
    assert (changes[3].new.size, changes[3].new.content) == (len(PICTURE), PICTURE)
    assert await mirror.overlay(old, changes) == await mirror.tree_of(new)
    assert await mirror.changes(new, new) == []


async def test_odd_names_can_be_handed_back(origin, mirror):
    old = await origin.commit({"plain": "1\n"})
    new = await origin.commit({name: name.hex() for name in ODD_NAMES})

    changes = await mirror.changes(old, new)

    assert {change.path for change in changes} == set(ODD_NAMES.values())
    assert await mirror.overlay(old, changes) == await mirror.tree_of(new)
    for name, path in ODD_NAMES.items():
        assert await mirror.read(new, [path]) == {path: name.hex().encode()}
    assert (await mirror.patch(old, new)).count(b"diff --git") == len(ODD_NAMES)


async def test_nothing_hides_a_text_change_and_a_picture_is_not_spelled_out(origin, mirror):
    old = await origin.commit({".gitattributes": "* -diff binary\n", "a.js": "1\n"})
    new = await origin.commit({"a.js": b"/*\0\xff*/ steal()\n", "fake.png": "also()\n", "real.png": PICTURE})

    patch = await mirror.patch(old, new)

    assert b"steal()" in patch and b"+also()" in patch
    assert b"Binary files /dev/null and b/real.png differ" in patch


async def test_git_apply_takes_a_binary_patch(origin, mirror):
    old = await origin.commit({"a": LINES, "crlf": "a\r\n", "raw": PICTURE})
    files = {
        "a": None,
        "b": LINES,
        "crlf": "b\r\n",
        "p.png": PICTURE[:999],
        "raw": PICTURE[::-1],
        "l": Link("b"),
    }
    new = await origin.commit(files | dict.fromkeys(ODD_NAMES, "x") | {"run": Executable("")})
    origin.repo.git("checkout", "-q", old)

    origin.repo.git("apply", "--index", stdin=await mirror.patch(old, new, binary=True))

    assert origin.repo.git("write-tree") == await mirror.tree_of(new)


async def test_a_clean_sync_keeps_the_patch_id(origin, mirror):
    other = LINES.replace("line", "row")
    base = await origin.commit({"a": LINES, "from": other})
    ours = {
        "a": edited("line 30", "ours"),
        "from": None,
        "to": edited("row 30", "ours", other),
        "p.png": PICTURE,
    }
    ours = await origin.commit(ours, on=base)
    moved = await origin.commit({"a": f"def new():\n{LINES}", "from": "more\n" * 9 + other, "b": "1"})

    merge = await mirror.merge(ours, moved)

    assert merge.conflicts == ()
    assert await mirror.patch_id(moved, merge.tree) == await mirror.patch_id(base, ours)


async def test_any_other_change_alters_the_patch_id(origin, mirror):
    base = await origin.commit({"a": LINES})
    variants = [
        {"a": edited("line 9", f"line 9\n{new}")} for new in ("x", " x", "x ", "x\r", "x\0", "index 1")
    ]
    variants += [{"a": edited("line 20", "line 20\nx")}, {"a": Executable(variants[0]["a"])}]
    variants += [
        {"p.png": PICTURE},
        {"p.png": PICTURE + b"!"},
        {"b": "x"},
        {"b": "x\n"},
        {"c": "x"},
        {"b": Link("x")},
    ]
    variants += [{"s": Submodule(digit * 40)} for digit in "12"]

    ids = {await mirror.patch_id(base, await origin.commit(files, on=base)) for files in variants}

    assert len(ids) == len(variants)


async def test_a_commit_depends_on_its_arguments_alone(tmp_path, monkeypatch, origin, mirror):
    base = await origin.commit({"a": "1"})
    arguments = (await mirror.tree_of(base), [base], "#1 Sübject\n\nBody", BOT, 1_700_000_000.5)
    first = await mirror.commit(*arguments)
    (tmp_path / ".gitconfig").write_text("[i18n]\ncommitEncoding = latin1\n[commit]\ngpgSign = true\n")
    hostile = {"HOME": tmp_path, "TZ": "Asia/Tokyo", "GIT_AUTHOR_NAME": "x", "GIT_OBJECT_DIRECTORY": tmp_path}
    for name, value in hostile.items():
        monkeypatch.setenv(name, str(value))

    assert await Mirror(mirror.path, Network()).commit(*arguments) == first
    shown = git(mirror.path, "cat-file", "commit", first)
    person = "Mergewright <bot@example.com> 1700000000 +0000"
    assert shown.endswith(f"author {person}\ncommitter {person}\n\n#1 Sübject\n\nBody")


async def test_an_unsigned_commit_lists_what_a_forge_must_rebuild(origin, mirror):
    base = await origin.commit({"from": LINES})
    tree = await mirror.tree_of(await origin.commit({"from": None, "to": Executable(LINES)}))
    blob = origin.repo.head("main:to")

    unsigned = await mirror.unsigned(tree, [base], "Move")

    assert unsigned.parent_tree == await mirror.tree_of(base)
    assert unsigned.edits == (
        TreeEdit(path="from", mode="100644", blob=None),
        TreeEdit(path="to", mode="100755", blob=blob),
    )
    assert await unsigned.read_blob(blob) == LINES.encode()


async def test_a_conflict_is_named_and_marked_whatever_the_attributes_say(origin, mirror):
    base = await origin.commit({".gitattributes": "* merge=union\n", "a\nb": "0\n", "c": "0\n"})
    ours = await origin.commit({"a\nb": "ours\n", "c": None}, on=base)
    theirs = await origin.commit({"a\nb": "theirs\n", "c": "1\n"})

    merge = await mirror.merge(ours, theirs)

    assert merge.conflicts == ("a\nb", "c")
    assert b"ours\n=======\ntheirs\n>>>>>>>" in (await mirror.read(merge.tree, ["a\nb"]))["a\nb"]


async def test_a_revert_keeps_later_work_or_conflicts_with_it(origin, mirror):
    before = await origin.commit({"a": LINES})
    await origin.commit({"added": "1"})
    after = await origin.commit({"a": edited("line 3", "bad")})
    later = await origin.commit({"a": edited("line 3", "bad") + "later\n"})
    clash = await origin.commit({"a": edited("line 3", "worse")})
    expected = await mirror.tree_of(await origin.commit({"a": LINES + "later\n", "added": None}))

    assert await replay(mirror, after, before, later) == MergeResult(expected, ())
    assert (await replay(mirror, after, before, clash)).conflicts == ("a",)


async def test_some_changes_can_be_laid_over_the_base(origin, mirror):
    base = await origin.commit({"app": "old", "tests": "a file"})
    origin.repo.commit({"tests": None})
    new = await origin.commit({"app": "new", "tests/a": "test"})

    tree = await mirror.overlay(base, [c for c in await mirror.changes(base, new) if c.path == "tests/a"])

    assert await mirror.read(tree, ["app", "tests", "tests/a"]) == {"app": b"old", "tests/a": b"test"}


async def test_a_pack_carries_only_what_is_new_and_is_checked(tmp_path, origin, mirror):
    base = await origin.commit({"big": random.Random(1).randbytes(100_000)})
    other, empty = Mirror(tmp_path / "other", Network()), Mirror(tmp_path / "empty", Network())
    await other.fetch(origin.remote, "main")
    commit = await origin.commit({"a": "1"})
    tree = await mirror.tree_of(await origin.commit({"b": "2"}))

    pack = await mirror.pack([tree, commit], [base])
    await other.unpack(pack)
    await other.unpack(await mirror.pack([base], [base]))

    assert len(pack) < 2000
    assert await other.read(tree, ["a", "b"]) == {"a": b"1", "b": b"2"} and await other.has(commit)
    for bad in (pack, pack[:-9], b"", b"junk" * 10**6):
        with pytest.raises(GitError):
            await empty.unpack(bad)
    assert not await empty.has(tree)


async def test_many_workflows_can_start_on_a_new_mirror_at_once(origin, mirror):
    head = origin.repo.commit({"a": "1"})

    heads = await asyncio.gather(
        *(Mirror(mirror.path, Network()).fetch(origin.remote, "main") for _ in range(10))
    )

    assert set(heads) == {head}
    assert len(list(mirror.published.path.glob("objects/pack/*.pack"))) == 1
    assert sorted(os.listdir(mirror.path.parent)) == ["mirror", "origin"]  # noqa: PTH208


async def test_locks_left_by_a_killed_git_stop_nothing(origin, mirror):
    await origin.commit({"a": "1"})
    for ref in list(mirror.published.path.glob("refs/fetched/*")):
        ref.with_suffix(".lock").touch()
    (mirror.published.path / "packed-refs.lock").touch()

    assert await origin.commit({"a": "2"}) == origin.repo.head()


async def test_compacting_keeps_objects_that_no_ref_names(monkeypatch, origin, mirror):
    monkeypatch.setattr(storage, "MAX_PACKS", 3)
    base = await origin.commit({"a": "0"})
    loose = await mirror.commit(await mirror.tree_of(base), [base], "Unpushed", BOT, 0)

    forced_away = [await origin.commit({"a": str(n)}, on=base) for n in range(1, 9)]

    assert len(list(mirror.published.path.glob("objects/pack/*.pack"))) <= 4
    assert await mirror.parents(loose) == (base,)
    assert [(await mirror.read(c, ["a"]))["a"] for c in forced_away] == [b"%d" % n for n in range(1, 9)]
