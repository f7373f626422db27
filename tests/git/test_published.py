
from adapters.git.remote import Remote
from tests.support.repos import git


async def test_the_refs_are_the_base_and_the_tags_of_its_history(origin, mirror):
    repo = origin.repo
    first = repo.commit({"a": "1"})
    repo.git("tag", "-a", "-m", "First", "v1")
    repo.git("tag", "light/weight")
    repo.git("tag", "a-file", "HEAD:a")
    second = repo.commit({"a": "2"})
    repo.git("tag", "v2")
    repo.git("tag", "aside", await origin.commit({"a": "3"}, on=first))

    assert await mirror.fetch(origin.remote, "main", tags=True) == second

    at_first = {"refs/tags/v1": repo.head("v1"), "refs/tags/light/weight": first}
    assert await mirror.refs(first, "release/1") == {"refs/remotes/origin/release/1": first, **at_first}
    assert await mirror.refs(second, "main") == {
        "refs/remotes/origin/main": second,
        "refs/tags/v2": second,
        **at_first,
    }


async def test_tags_that_move_or_go_on_the_remote_do_so_here(origin, mirror):
    repo = origin.repo
    repo.commit({"a": "1"})
    repo.git("tag", "moves")
    repo.git("tag", "goes")
    head = repo.commit({"a": "2"})
    await mirror.fetch(origin.remote, "main", tags=True)
    assert len(await mirror.refs(head, "main")) == 3

    repo.git("tag", "-f", "moves")
    repo.git("tag", "-d", "goes")
    repo.git("tag", "goes/below")
    await mirror.fetch(origin.remote, "main", tags=True)

    names = ("refs/remotes/origin/main", "refs/tags/moves", "refs/tags/goes/below")
    assert await mirror.refs(head, "main") == dict.fromkeys(names, head)


async def test_a_shallow_remote_with_tags_is_fetched(tmp_path, origin, mirror):
    for number in range(3):
        head = origin.repo.commit({"a": str(number)})
        origin.repo.git("tag", f"v{number}")
    git(tmp_path, "clone", "-q", "--depth=2", f"file://{origin.repo.path}", "shallow")

    await mirror.fetch(Remote(str(tmp_path / "shallow")), "main", tags=True)

    assert set(await mirror.refs(head, "main")) == {
        "refs/remotes/origin/main",
        "refs/tags/v1",
        "refs/tags/v2",
    }
