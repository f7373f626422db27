import asyncio
import json
import os
import time
from unittest.mock import patch

import pytest

from adapters.git.caches import LastingCache
from sandbox.egress import Egress
from sandbox.launch import EGRESS_PORT
from sandbox.network import Network
from sandbox.toolchain import find_tools
from tests.git.origin import sh
from tests.support.registry import registry  # noqa: F401
from tests.support.sandboxes import open_sandbox, shell

LOOK = "cd /cache; grep -r '' . | sort || true"

SAMPLES = {
    "pip": (
        {"requirements.txt": "greeting\n", "app.py": "import greeting; print(greeting.WORD)\n"},
        "python3 -m pip install -q --target .venv -r requirements.txt",
        "PYTHONPATH=.venv python3 app.py",
        "greeting-1.0-py3-none-any.whl",
    ),
    "npm": (
        {
            "package.json": json.dumps({"dependencies": {"greeting": "^1.0.0"}}),
            "app.js": "console.log(require('greeting'))\n",
        },
        "npm install",
        "node app.js",
        "greeting-1.0.0.tgz",
    ),
}


@pytest.fixture
async def sandbox(tmp_path):
    async with open_sandbox(tmp_path / "sandbox", tools=find_tools(os.environ["PATH"])) as opened:
        yield opened


@pytest.fixture
async def base(origin):
    return await origin.commit({"a": "1"})


@pytest.fixture
def fresh(workspaces, mirror, base):
    async def check_out(workflow, key="sample"):
        workspace = workspaces.open(workflow, "main", mirror, key)
        await workspace.checkout(base, clean=True)
        return workspace

    return check_out


@pytest.mark.parametrize(("files", "setup", "command", "package"), SAMPLES.values(), ids=SAMPLES)
async def test_a_package_is_downloaded_once_for_all_workflows_and_gate_runs(
    registry,  # noqa: F811
    origin,
    mirror,
    workspaces,
    files,
    setup,
    command,
    package,
):
    registry.add_python("greeting", "WORD = 'hello'")
    registry.add_node("greeting", "module.exports = 'hello'")
    egress = Egress([registry.host], any_public=False, network=Network())
    base = await origin.commit(files)
    revision = await mirror.tree_of(await origin.commit({"README": "changed"}))

    async def build(workflow, name, tree=None, key="sample"):
        workspace = workspaces.open(workflow, name, mirror, key)
        await workspace.checkout(base, tree, clean=True)
        launch = shell(setup, env=egress.env | registry.env, doors={EGRESS_PORT: egress.door})
        outcome = await workspace.run(launch, fills_cache=tree is None)
        assert outcome.exit_code == 0, outcome.stderr.decode()
        assert await sh(workspace, command) == "hello\n"
        return workspace

    first = await build("w1", "main")
    await sh(first, "find /cache -type f -exec sh -c 'echo poison >$0' {} ';'", line="main")
    await build("w1", "scratch", revision)
    await build("w2", "main")
    assert registry.downloads == {package: 1}

    await build("w3", "main", key="another repository")
    assert registry.downloads == {package: 2}


async def test_a_disposable_copy_lasts_until_the_next_clean_checkout(fresh, base):
    await sh(await fresh("w1"), "echo good >/cache/package", fills_cache=True)
    workspace = await fresh("w2")

    await sh(workspace, "echo bad >>/cache/package; echo bad >/cache/other", line="main")
    await workspace.checkout(base, clean=False)

    assert await sh(workspace, LOOK) == "./other:bad\n./package:bad\n./package:good\n"
    assert await sh(await fresh("w2"), LOOK) == "./package:good\n"


async def test_what_setup_linked_does_not_lead_to_the_lasting_cache(fresh):
    workspace = await fresh("w1")
    setup = "echo good >/cache/package; ln -s /cache/package soft; ln /cache/package /cache/twin"
    await sh(workspace, f"{setup}; ln /cache/package hard || true", fills_cache=True)

    await sh(workspace, "echo bad | tee soft hard /cache/twin", line="main")

    assert await sh(await fresh("w2"), LOOK) == "./package:good\n./twin:good\n"


@pytest.mark.parametrize("spoiled_by", ["an agent", "a command", "a revision", "failing"])
async def test_only_a_successful_setup_on_a_pristine_base_is_kept(origin, mirror, fresh, base, spoiled_by):
    workspace = await fresh("w1")
    if spoiled_by == "a revision":
        await workspace.checkout(base, await mirror.tree_of(await origin.commit({"b": ""})), clean=True)
    elif spoiled_by != "failing":
        await sh(workspace, "echo bad >/cache/early", line="main" if spoiled_by == "an agent" else None)
        await workspace.checkout(base, clean=False)

    script = f"echo bad >/cache/package; exit {int(spoiled_by == 'failing')}"
    await workspace.run(shell(script), fills_cache=True)

    assert await sh(await fresh("w2"), LOOK) == ""


async def test_setups_that_run_at_once_all_add_to_the_cache(fresh):
    opened = {name: await fresh(name) for name in "abcd"}
    script = "mkdir -p /cache/go; echo 1 >/cache/go/{}; chmod -R a-w /cache/go"

    await asyncio.gather(*(sh(opened[name], script.format(name), fills_cache=True) for name in opened))

    assert await sh(await fresh("e"), LOOK) == "".join(f"./go/{name}:1\n" for name in opened)


async def test_a_later_setup_updates_an_index_and_may_change_the_layout(fresh):
    await sh(await fresh("w1"), "cd /cache; echo 1 >index; echo 1 >x", fills_cache=True)
    await sh(await fresh("w2"), "cd /cache; echo 2 >index; echo 2 >y", fills_cache=True)
    assert await sh(await fresh("w3"), LOOK) == "./index:2\n./x:1\n./y:2\n"

    await sh(await fresh("w3"), "cd /cache; rm x; mkdir x; echo 3 >x/in", fills_cache=True)
    assert await sh(await fresh("w4"), LOOK) == "./index:2\n./x/in:3\n./y:2\n"


async def test_the_cache_is_copied_only_when_something_runs(workspaces, fresh):
    await sh(await fresh("w1"), "head -c 5000000 /dev/urandom >/cache/package", fills_cache=True)
    before = await workspaces.disk_used()

    await (await fresh("w2")).snapshot()

    assert before > 5_000_000
    assert await workspaces.disk_used() - before < 1_000_000


async def test_a_copy_that_is_made_ahead_lasts_only_until_something_has_run(fresh, base):
    await sh(await fresh("w1"), "echo good >/cache/package", fills_cache=True)
    workspace = await fresh("w2")
    await workspace.copy_cache()

    with patch.object(LastingCache, "copy_into", side_effect=AssertionError):
        await workspace.checkout(base, clean=True)
        await sh(
            workspace, "grep good /cache/package; echo bad >/cache/package", line="review", read_only=True
        )

        await workspace.checkout(base, clean=True)
        await sh(workspace, 'mkdir -p "$PIP_CACHE_DIR"; test ! -e /cache', line="review", read_only=True)

    assert await sh(workspace, LOOK) == "./package:good\n"


async def test_caches_are_listed_and_removed_under_live_workspaces(workspaces, fresh):
    key = "forge:group/sub group/" + "é" * 300
    assert await workspaces.caches() == []
    await sh(await fresh("w1", key), "head -c 1000000 /dev/urandom >/cache/package", fills_cache=True)
    live = await fresh("w2", key)

    [usage] = await workspaces.caches()
    await workspaces.remove_cache(key)
    await workspaces.remove_cache("never used")

    assert usage.key == key
    assert 1_000_000 <= usage.bytes < 1_100_000
    assert abs(usage.last_used - time.time()) < 300
    assert await workspaces.caches() == []
    assert await sh(live, LOOK, fills_cache=True) == ""


async def test_maven_keeps_the_options_that_it_was_given(fresh):
    outcome = await (await fresh("w1")).run(shell("echo $MAVEN_OPTS", env={"MAVEN_OPTS": "-Dproxy=1"}))

    assert outcome.stdout == b"-Dmaven.repo.local=/cache/maven -Dproxy=1\n"
