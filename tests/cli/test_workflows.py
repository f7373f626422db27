"""`mergewright workflows`, as a program: beside a server, and with none."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from dataclasses import dataclass

import pytest

from controller.cli import app
from controller.cli.client import workflow_path
from controller.process import locks
from demo import project
from policy.people.controls import CONTROLS
from tests.support.command_line import run_command
from tests.support.repos import make_repo
from tests.support.sandboxes import SUDO_USER, make_traversable
from tests.support.scripted_agent import plan, scripted_agent
from tests.support.world import open_world


@dataclass
class Ran:
    code: int
    out: bytes
    err: str

    @property
    def last(self):
        return json.loads(self.out.splitlines()[-1])


class Terminal:
    def __init__(self, folder, agent):
        self.agent, self.repo = agent, make_repo(folder / "repo", project.files())
        self._folder, self._started = folder, []
        self._environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "PYTHONPATH": os.pathsep.join(sys.path),
        }
        make_traversable(folder / "data")
        settings = ['data_dir = "data"', *([f"sandbox.user = {SUDO_USER!r}"] if SUDO_USER else [])]
        settings += [f"agents.default.{key} = {json.dumps(value)}" for key, value in agent.settings.items()]
        (folder / "mergewright.toml").write_text("\n".join(settings))

    async def begin(self, *words):
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "controller", *map(str, words)),
            cwd=self._folder,
            env=self._environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        self._started.append(process)
        return process

    async def end(self, process):
        out, err = await process.communicate()
        return Ran(process.returncode, out, err.decode())

    async def __call__(self, *words, code=0):
        done = await asyncio.to_thread(
            run_command, *words, cwd=self._folder, env=self._environment, text=False
        )
        ran = Ran(done.returncode, done.stdout, done.stderr.decode())
        assert ran.code == code, ran
        return ran

    async def only_id(self):
        (workflow,) = (await self("workflows", "list", "--json")).last["workflows"]
        return workflow["id"]

    def kill_all(self):
        for process in self._started:
            if process.returncode is None:
                process.kill()


@pytest.fixture
async def alone(tmp_path):
    async with scripted_agent(tmp_path / "agent") as agent:
        terminal = Terminal(tmp_path, agent)
        yield terminal
        terminal.kill_all()


@pytest.fixture
async def beside_server(tmp_path):
    async with open_world(tmp_path, local_repositories=[tmp_path / "repo"]) as world:
        with locks.server_lock(tmp_path / "data"):
            terminal = Terminal(tmp_path, world.agent)
            yield terminal
            terminal.kill_all()


async def test_a_control_carries_a_stopped_run_on_and_diff_gives_a_patch_that_applies(alone):
    alone.agent.will("plan", result=plan(questions=["Which units?"]))
    alone.agent.will(
        "implement", shell=r"sed -i 's/total = int(/total += int(/' durations.py; printf '\0\377' > a.png"
    )
    id = (await alone("run", "repo", "Add up units", "--mode", "no-push", "--json", code=3)).last["id"]
    assert "waits for `start`" in (await alone("workflows", "resume", id, code=2)).err

    carried_on = await alone("workflows", "feedback", id, "All of them", "--json")

    assert (carried_on.last["event"], carried_on.last["status"]) == ("result", "completed")
    assert "All of them" in alone.agent.prompts("plan")[1]
    alone.repo.git("apply", stdin=(await alone("workflows", "diff", id)).out)
    assert (alone.repo.path / "a.png").read_bytes() == b"\0\xff"
    shown = (await alone("workflows", "show", id)).out.decode()
    assert "] Implement" in shown and "the patch is ready" in shown
    await alone("workflows", "delete", id)
    assert not os.path.exists(carried_on.last["patch"])  # noqa: PTH110
    assert "There is no workflow" in (await alone("workflows", "show", id, code=2)).err


async def test_a_run_in_another_process_obeys_and_a_killed_one_can_be_resumed(alone):
    first, second = alone.agent.will_wait("plan"), alone.agent.will_wait("plan")
    run = await alone.begin("run", "repo", "Add up units")
    await first.reached.wait()
    id = await alone.only_id()
    run.kill()
    await alone.end(run)
    assert "No process is running it" in (await alone("workflows", "watch", id, code=2)).err

    resumed = await alone.begin("workflows", "resume", id, "--json")
    await second.reached.wait()
    await alone("workflows", "stop", id)
    ran = await alone.end(resumed)
    assert (ran.code, ran.last["reason"]) == (1, "stopped")


async def test_a_second_revision_is_merged_only_by_name_and_without_what_the_base_has_lost(alone):
    alone.repo.commit({"customers.csv": "name\n"})
    id = (await alone("run", "repo", "Add up units", "--json")).last["id"]
    revised = (await alone("workflows", "feedback", id, "Add a changelog line", "--json")).last
    tree = (await alone("workflows", "diff", id)).err.split()[-1][:12]
    assert f"merge {id} --tree {tree}" in revised["next"]
    assert "Read the new one" in (await alone("workflows", "merge", id, code=2)).err

    alone.repo.git("reset", "--hard", "HEAD~")
    await alone("workflows", "merge", id, "--tree", tree)
    assert alone.repo.git("log", "--format=", "--name-only", "--", "customers.csv").strip() == ""
    assert "Repair" in alone.repo.git("show", "HEAD:CHANGELOG.md")


async def test_beside_a_server_run_and_the_controls_go_through_its_api(beside_server):
    terminal = beside_server
    planned = (await terminal("run", "repo", "Add up units", "--mode", "plan-only", "--json")).last
    id, held = planned["id"], terminal.agent.will_wait("implement")
    assert planned["what"] == "the plan is ready"

    await terminal("workflows", "start", id, "draft")
    await held.reached.wait()
    watch = await terminal.begin("workflows", "watch", id, "--json")
    await watch.stdout.readline()
    held.release()

    watched = await terminal.end(watch)
    assert (watched.code, watched.last["head"]) == (0, terminal.repo.head(f"ai/{id}"))
    assert "Add up units" in (await terminal("workflows", "list", "--status", "ended")).out.decode()
    assert "local_repositories" in (await terminal("run", ".", "Change it", code=2)).err


async def test_interrupting_a_run_on_a_server_stops_its_workflow(beside_server):
    held = beside_server.agent.will_wait("plan")
    run = await beside_server.begin("run", "repo", "Add up units", "--json")
    await held.reached.wait()
    await run.stdout.readline()
    run.send_signal(signal.SIGINT)
    ran = await beside_server.end(run)
    assert (ran.code, ran.last["status"]) == (1, "cancelled")


def test_help_lists_every_command_that_advice_names(capsys):
    app(["workflows", "--help"])
    assert {*CONTROLS, "pause", "diff", "extend", "cancel", "fork"} <= set(capsys.readouterr().out.split())


def test_the_main_help_imports_no_command():
    probe = "import sys; from controller.cli import app; app(['--help']); print(*sys.modules)"
    words = set(subprocess.check_output([sys.executable, "-c", probe], text=True).split())
    assert {"serve", "workflows"} <= words
    assert not {"sqlalchemy", "pydantic", "httpx", "starlette"} & words


def test_a_childs_id_names_a_workflow():
    assert workflow_path("0123456789AB-2") == "/workflows/0123456789ab-2"
