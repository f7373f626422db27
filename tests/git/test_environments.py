"""What `setup` leaves is kept once, and every run gets a copy of its own."""

import itertools
import time
from dataclasses import replace

import pytest

from adapters.git.workspaces import environments
from adapters.git.workspaces.workspace import BaseBranch
from policy.caches.environments import EnvironmentManifest, changed_inputs
from tests.git.origin import sh
from tests.support.sandboxes import shell

FILES = {
    ".gitignore": "node_modules/\n",
    "package.json": "{}\n",
    "README.md": "Read me\n",
    "src/app.js": "1\n",
    "src/empty.js": "",
    "tests/app.test.js": "1\n",
    "tests/empty.js": "",
    "tests/helper.js": "1\n",
    "tool.js": "1\n",
}
INSTALL = """
cat package.json; mkdir -p node_modules/dep env; echo good | tee node_modules/dep/a env/b src/made ~/c /cache/d
touch env/pyvenv.cfg
"""
LOOK = "cat node_modules/dep/a env/b src/made ~/c /cache/d"
NUMBERS = itertools.count()


@pytest.fixture(params=["overlay", "copy"])
def either_way(request, sandbox):
    if request.param == "overlay" and not sandbox.has_overlays:
        pytest.skip("this host has no overlays")
    sandbox.has_overlays = request.param == "overlay"


@pytest.fixture
async def base(origin):
    return await origin.commit(FILES)


@pytest.fixture
def prepare(workspace, base):
    async def run(setup, then="true", commit=base, **options):
        manifest = EnvironmentManifest(
            id=f"id{next(NUMBERS):05}", key="", commit=commit, created_at=time.time()
        )
        await workspace.begin_setup(manifest, BaseBranch("main", base), **options)
        await sh(workspace, setup)
        inputs = await workspace.end_setup()
        await sh(workspace, then)
        return await workspace.seal(replace(manifest, inputs=inputs))

    return run


@pytest.fixture
def lying_on(workspaces, mirror, base):
    async def check_out(environment, workflow="w2", **options):
        workspace = workspaces.open(workflow, "scratch", mirror, "sample")
        await workspace.checkout(base, clean=True, environment=environment, **options)
        return workspace

    return check_out


async def test_each_run_has_a_copy_that_lasts_until_a_clean_checkout(
    either_way, prepare, lying_on, mirror, base
):
    environment = await prepare(INSTALL)
    workspace = await lying_on(environment)

    await sh(workspace, "echo bad | tee env/b src/made ~/c /cache/d; rm -r node_modules; echo 2 >src/app.js")
    snapshot = await workspace.snapshot()
    await workspace.checkout(base, snapshot.tree, clean=False, environment=environment)

    assert [each.path for each in await mirror.changes(base, snapshot.tree)] == ["src/app.js"]
    assert not any(each.is_escape for each in snapshot.left_out)
    assert await sh(workspace, "cat env/b ~/c /cache/d; test ! -e node_modules") == "bad\n" * 3
    assert await sh(await lying_on(environment, "w3"), LOOK) == "good\n" * 5
    assert await sh(await lying_on(environment), f"{LOOK}; git status --porcelain") == "good\n" * 5
    assert await sh(await lying_on(environment), LOOK, line="review", read_only=True) == "good\n" * 5


async def test_of_what_the_commands_write_only_the_cache_is_kept(either_way, prepare, lying_on):
    environment = await prepare(INSTALL, then=f"{LOOK}; echo built | tee stale ~/stale env/b /cache/build")

    assert (
        await sh(await lying_on(environment), "cat /cache/build env/b; test ! -e stale -a ! -e ~/stale")
        == "built\ngood\n"
    )


async def test_gits_settings_from_setup_hold_in_every_copy_and_an_agents_in_none(
    either_way, prepare, lying_on, base
):
    environment = await prepare("git config core.hooksPath .githooks; echo hook >.git/hooks/pre-commit")
    look = "git config core.hooksPath; cat .git/hooks/pre-commit"
    workspace = await lying_on(environment)

    await sh(workspace, "git config core.hooksPath other; git config core.fsmonitor 'touch ran'")
    await workspace.checkout(base, (await workspace.snapshot()).tree, clean=False, environment=environment)

    assert await sh(workspace, f"test ! -e ran; {look}") == "other\nhook\n"
    assert await sh(await lying_on(environment), look) == ".githooks\nhook\n"


async def test_what_setup_did_to_tracked_files_is_repeated_only_when_asked(prepare, lying_on):
    environment = await prepare("echo patched >src/app.js; rm README.md")

    assert (
        await sh(await lying_on(environment, with_edits=True), "cat src/app.js; test ! -e README.md")
        == "patched\n"
    )
    assert await sh(await lying_on(environment), "git status --porcelain; cat src/app.js") == "1\n"


async def test_a_changes_environment_lies_on_the_bases_cache_and_gives_agents_the_bases_home(
    either_way, prepare, lying_on, workspace
):
    shared = await prepare(INSTALL)
    own = await prepare("cat /cache/d; echo theirs | tee ~/c /cache/e made", on=shared)

    scratch = await lying_on(own, "w1")

    assert (
        await sh(scratch, "cat ~/c /cache/d /cache/e made; test ! -e env") == "theirs\ngood\ntheirs\ntheirs\n"
    )
    assert await sh(scratch, "cat ~/c", line="review", read_only=True) == "good\n"
    assert await workspace.environments() == [shared]
    assert await sh(await lying_on(shared), "ls /cache") == "d\n"


async def test_a_new_environment_starts_from_a_copy_of_the_last_cache_and_nothing_else(prepare, lying_on):
    first = await prepare(INSTALL)

    second = await prepare("test ! -e env -a ! -e ~/c; echo more >>/cache/d", cache_from=first)

    assert await sh(await lying_on(second), "cat /cache/d") == "good\nmore\n"
    assert await sh(await lying_on(first), "cat /cache/d") == "good\n"


async def test_files_are_younger_than_all_that_was_built_before_they_came_to_lie_on_it(prepare, lying_on):
    await lying_on(None)

    workspace = await lying_on(await prepare("true", then="touch /cache/built"))

    await sh(workspace, "test src/app.js -nt /cache/built")


@pytest.mark.parametrize(
    ("setup", "outdating", "harmless"),
    [
        (
            "cat package.json",
            [{"package.json": "[]\n"}, {".npmrc": ""}, {"package-lock.json": ""}],
            [{"src/app.js": "2\n", "src/new.js": "", "tests/new.test.js": "", "NEWS.md": ""}],
        ),
        (
            "cp -r src build",
            [{"src/app.js": "2\n"}, {"src/empty.js": "1\n"}, {"src/deep/new.txt": ""}],
            [{"tests/app.test.js": "2\n"}],
        ),
        ("cp -rl src build", [{"src/app.js": "2\n"}], []),
        ("tar -cf /tmp/all tests", [{"tests/new.test.js": ""}], []),
        (
            "find . -name '*.js' ! -path './.git/*'",
            [{"src/new.js": ""}],
            [{"tests/new.test.js": "", "src/app.js": "2\n"}],
        ),
        ("cat */*.js", [{"lib/new.js": ""}], []),
        ("cat tests/*.test.*", [{"tests/new.test.js": ""}, {"tests/new.test.ts": ""}], []),
        ("cat tests/*.test.*; ls . src", [], [{"src/README.md": ""}]),
        ("cat tool.*", [{"logo.svg": ""}], [{"NEWS.md": ""}]),
        ("ls tests", [], [{"tests/new.test.js": "", "tests/new.json": ""}]),
        ("git config core.hooksPath .githooks", [], [{"src/app.js": "2\n"}]),
        ("git archive HEAD | tar -x -C /tmp", [{"src/app.js": "2\n"}], []),
        ("git describe --always", [{"src/app.js": "2\n"}], []),
    ],
)
async def test_what_setup_reads_is_seen(prepare, origin, mirror, base, setup, outdating, harmless):
    inputs = (await prepare(setup)).manifest.inputs

    async def is_stale_after(change):
        changes = await mirror.changes(base, await origin.commit(change, on=base))
        return inputs.is_whole_commit or any(changed_inputs(inputs, changes, ["tests/"]))

    assert [change for change in outdating + harmless if await is_stale_after(change)] == outdating


async def test_old_environments_go_once_no_workspace_lies_on_them(
    monkeypatch, prepare, lying_on, workspace, workspaces
):
    monkeypatch.setattr(environments, "KEPT", 1)
    first = await prepare(INSTALL)
    user = await lying_on(first)
    await prepare("true")

    third = await prepare("true")

    assert await workspace.environments() == [third, first]
    assert await sh(user, LOOK) == "good\n" * 5


async def test_a_repositorys_environments_are_listed_and_removed_together(
    workspaces, workspace, prepare, mirror
):
    assert await workspaces.caches() == []
    await prepare("head -c 1000000 /dev/urandom >/cache/package")

    [cache] = await workspaces.caches()
    assert await workspaces.open("w2", "main", mirror, "another").environments() == []
    await workspaces.remove_cache("sample")
    await workspaces.remove_cache("never used")

    assert cache.key == "sample"
    assert abs(cache.last_used - time.time()) < 300
    assert await workspaces.caches() == await workspace.environments() == []


async def test_maven_keeps_the_options_that_it_was_given(lying_on):
    outcome = await (await lying_on(None)).run(shell("echo $MAVEN_OPTS", env={"MAVEN_OPTS": "-Dproxy=1"}))

    assert outcome.stdout == b"-Dmaven.repo.local=/cache/maven -Dproxy=1\n"
