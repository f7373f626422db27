"""The real `serve` process between a simulated GitHub, an instant CI and an agent that answers at once."""

import asyncio
import logging
import math
import os
import subprocess
import tempfile
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

from controller.process.background import in_background
from controller.process.logs import start_logging
from controller.process.runtime import open_runtime
from controller.settings.loader import load_settings
from demo import fake_github, project
from demo.fake_github import Call, GitHubSite
from demo.served import Served, serve, write_settings
from tests.support.scripted_agent import ScriptedAgent, scripted_agent
from tests.support.world import World, open_world

PATIENCE_SECONDS = 120
GLANCE_SECONDS = 0.002
STOPPED = {"ai:failed", "ai:needs-human"}
# A fix with its test, so that the proof runs too. Each issue brings files of its own, so none conflicts.
FIX = """
echo 'VALUE = 2' > part_{0}.py
cat > tests/test_part_{0}.py <<END
import unittest, part_{0}

class Part(unittest.TestCase):
    def test_value(self):
        self.assertEqual(part_{0}.VALUE, 2)
END
"""


def sample(issues: int) -> dict[str, str]:
    """The demo's repository without its bug, and with a smaller one for each issue."""
    files = project.files()
    files["durations.py"] = files["durations.py"].replace("total = int(", "total += int(")
    return files | {f"part_{number}.py": "VALUE = 1\n" for number in range(issues)}


@asynccontextmanager
async def scratch_folder() -> AsyncIterator[Path]:
    folder = tempfile.mkdtemp(prefix="bench-")
    try:
        yield Path(folder)
    finally:
        # Not waited for: the large repository's checkouts can take minutes to delete.
        subprocess.Popen(["rm", "-rf", folder], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def without_checking_replies() -> AbstractContextManager[object]:
    """Against GitHub's description of its API. The tests do that, and it is no time of ours."""
    return patch("demo.fake_github.openapi.check_reply", lambda route, reply: [])


async def until(condition: Callable[[], object]) -> float:
    """The moment at which it was first seen to hold."""
    async with asyncio.timeout(PATIENCE_SECONDS):
        while not condition():
            await asyncio.sleep(GLANCE_SECONDS)
    return time.perf_counter()


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def resident_mb(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20


async def pass_ci(site: GitHubSite) -> None:
    """Each open pull request's head that has no result yet."""
    for issue in site.repo.pulls.all():
        if issue.open and not any(run.name == "ci" for run in site.repo.ci.latest(issue.pull.head)):
            await site.set_ci(issue.pull.head, "ci", "passed", "ok\n")


@dataclass(frozen=True)
class Journey:
    """Seconds from the label."""

    to_agent: float
    to_pull: float
    to_close: float
    calls: list[Call]


@dataclass
class Rig:
    site: GitHubSite
    agent: ScriptedAgent
    server: Served
    data_dir: Path
    issues: int = 0

    async def happy_issue(self, *, ci_passes: bool = True, on_a_new_base: bool = True) -> Journey:
        """Unless CI passes, the workflow is left waiting for it.

        A new base has a commit that has yet to be fetched and tested. Otherwise it is the last issue's merge.
        """
        site, pulls = self.site, len(self.site.repo.pulls.all())
        if on_a_new_base:
            await site.push("main", {"NEWS.md": f"Before issue {self.issues}\n"})
            await site.flush()
        planning = self.agent.will("plan")
        self.agent.will("implement", shell=FIX.format(self.issues))
        self.issues += 1
        issue = site.repo.issue(await site.open_issue(project.TITLE, project.BODY))
        first_call, began = len(site.github.calls), time.perf_counter()
        await site.label(issue.number, "ai-ready")

        async def seconds_until(condition: Callable[[], object]) -> float:
            at = await until(lambda: condition() or STOPPED.intersection(issue.labels))
            assert condition(), issue.comments[-1].body
            return at - began

        to_agent = await seconds_until(planning.reached.is_set)
        to_pull = await seconds_until(lambda: len(site.repo.pulls.all()) > pulls)
        if not ci_passes:
            return Journey(to_agent, to_pull, math.inf, site.github.calls[first_call:])
        await pass_ci(site)
        to_close = await seconds_until(lambda: not issue.open)
        await seconds_until(lambda: {"ai-ready", "ai:done"} == set(issue.labels))
        # Its clean-up is no part of the next issue's time.
        await until(lambda: not any(self.data_dir.glob("sandbox/area/workflows/*")))
        return Journey(to_agent, to_pull, to_close, site.github.calls[first_call:])


@asynccontextmanager
async def delivering(site: GitHubSite, server: Served) -> AsyncIterator[None]:
    async def for_ever() -> None:
        while True:
            await site.flush()
            await asyncio.sleep(GLANCE_SECONDS)

    site.send_webhooks_to(f"{server.url}/webhooks/github")
    async with in_background(for_ever()):
        yield


@asynccontextmanager
async def simulated_time(**options: object) -> AsyncIterator[World]:
    """For what takes hours: the controller in this process, on a clock that skips every wait."""
    async with scratch_folder() as folder, open_world(folder, **options) as world:
        start_logging(world.runtime.redact, logging.ERROR)
        with without_checking_replies():
            yield world


@asynccontextmanager
async def open_rig(
    issues: int, prepare: Callable[[GitHubSite], None] = lambda site: None, **settings: object
) -> AsyncIterator[Rig]:
    """Writes are not paced, so every figure is free of that wait."""
    async with (
        scratch_folder() as folder,
        fake_github.site(folder / "github", sample(issues)) as site,
        scripted_agent(folder / "agent") as agent,
    ):
        prepare(site)
        await site.protect(checks=["ci"])
        config = write_settings(
            folder,
            forges={"github": site.settings},
            agents={"default": agent.settings},
            policy={"mode": "merge"},
            **settings,
        )
        # Only a first start makes the database, with libraries that no later one loads.
        async with open_runtime(load_settings(config)):
            pass
        async with serve(config) as server, delivering(site, server):
            await until(lambda: any(call.path.endswith("/issues") for call in site.github.calls))
            with without_checking_replies():
                yield Rig(site, agent, server, folder / "data")
