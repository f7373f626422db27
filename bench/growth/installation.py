"""An installation of a given size, with one workflow in it that is large in the same proportion."""

import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from enum import IntEnum
from pathlib import Path
from random import Random

from aiohttp import web
from aiohttp.test_utils import RawTestServer
from sqlalchemy import select

from bench.growth import codebase, families, texts
from bench.growth.filling import filling, stopped
from controller.admission import starting
from controller.check.local_runs import local_workflow
from controller.process import locks
from controller.process.logs import start_logging
from demo import fake_github, project
from demo.served import write_settings
from demo.site import COLLEAGUE
from policy.days import DAY
from policy.model.holds import Reason
from policy.model.request import Parent
from policy.model.workflow import Update, Workflow
from state.sql.tables import workflows
from state.workflow.listing import Listing
from tests.support.sandboxes import SUDO_USER, make_traversable
from tests.support.scripted_agent import FIX, scripted_agent
from tests.support.world import Clock, World
from tests.web.callers import APP, Callers, callers_of

# The usual installation, after a year. Each of these is multiplied by the scale.
WORKFLOWS, REPOSITORIES, DELIVERIES, TOKENS, OVERRIDES = 500, 10, 2000, 4, 5
PARTS, CASES, NOTIFICATIONS = 1, 20, 10
# The same for the workflow that is looked at and steered.
STEPS, CHARACTERS, FORKS, BATCH = 30, 2000, 2, 5
# These stay as they are.
ENTRIES_A_STEP, REQUESTS_A_STEP, STEPS_OF_OTHERS = 15, 5, 6
MAX_BATCH, MAX_TOKENS = 50, 40


class Stage(IntEnum):
    """An installation goes through these in order."""

    WORKING = 0
    ANSWERING = 1
    """Its server starts no job, so a control is timed without the work that it sets off."""
    STOPPED = 2


class Installation:
    def __init__(self, world: World, callers: Callers, scale: int) -> None:
        self.world, self.callers, self.scale, self.folder = world, callers, scale, world.folder
        self.runtime, self.store = world.runtime, world.runtime.store
        self.random, self.checkout = Random(scale), self.folder / "checkout"
        self.batch_size = min(BATCH * scale, MAX_BATCH)
        sandbox = {"user": SUDO_USER} if SUDO_USER else {}
        self.config = write_settings(self.folder, **world.values | {"sandbox": sandbox})
        self.serving, self.closing = AsyncExitStack(), AsyncExitStack()
        self.postgres_config: Path | None = None

    async def build(self) -> None:
        world = self.world
        self.serving.enter_context(locks.server_lock(self.runtime.settings.data_dir))
        self.serving.push_async_callback(world.stop)
        world.agent.will("implement", shell=self._change())
        await world.labels_issue(body=self.requirement())
        await world.ci("passed")
        self.real = await world.workflow()
        assert self.real.reason is Reason.IN_REVIEW, self.real.hold_or_end
        self.id = self.real.id
        self.written = next(each.id for each in await world.milestones() if each.new_tree)
        world.site.send_webhooks_to(None)
        self._fill(self._repositories())
        self.colleague = await self.callers.person(COLLEAGUE)
        for number in range(min(TOKENS * self.scale, MAX_TOKENS)):
            await self.callers.admin.send("POST", "tokens", {"name": f"Script {number}"})

    def requirement(self) -> str:
        return f"{texts.title(self.random)}\n\n{texts.prose(self.random, CHARACTERS * self.scale - 200)}"

    def _change(self) -> str:
        files = codebase.new_files(self.random, codebase.FILES * self.scale - 1)
        writes = (f"cat > {name} <<'END OF FILE'\n{text}END OF FILE" for name, text in files.items())
        return "\n".join((FIX, *writes))

    def _repositories(self) -> list[str]:
        """The colleague can write to every other one."""
        names = [f"acme/part{number}" for number in range(1, REPOSITORIES * self.scale)]
        for number, name in enumerate(names):
            repo = self.world.site.add_repository(name, {"README": ""}).repo
            if number % 2 == 0:
                del repo.roles[COLLEAGUE]
        return [self.world.site.repository, *names]

    def _fill(self, repositories: Sequence[str]) -> None:
        kept_since = self.runtime.clock() - self.runtime.settings.storage.transcript_days * DAY
        with filling(self.runtime, self.real) as fill:
            for each in fill.year_of_workflows(WORKFLOWS * self.scale, repositories):
                entries = ENTRIES_A_STEP if each.created_at > kept_since + DAY else 0
                fill.timeline(
                    each, STEPS_OF_OTHERS, entries=entries, requests=REQUESTS_A_STEP, checkpoints=False
                )
            for name in repositories:
                fill.spend_today(fill.draft(Reason.DONE, repository=name))
            self.family = families.with_parts(fill, PARTS * self.scale)
            root = local_workflow(self.runtime, self.checkout, "Evaluate")
            self.evaluation = families.evaluation(fill, self.random, root, CASES * self.scale)
            fill.postpone_polls()
            fill.expire_events(kept_since + DAY)
            fill.week_of_deliveries(DELIVERIES * self.scale)
            for _ in range(FORKS * self.scale):
                fill.workflow(Reason.DONE, parent=Parent("fork", self.id))
            self.steps = fill.timeline(
                self.real, STEPS * self.scale, entries=ENTRIES_A_STEP, requests=REQUESTS_A_STEP
            )

    async def reach(self, stage: Stage) -> None:
        if stage >= Stage.ANSWERING:
            await self.runtime.dispatcher.drain(10)
        if stage >= Stage.STOPPED:
            await self.serving.aclose()

    def subject(self, reason: Reason = Reason.IN_REVIEW, change: Update = lambda same: same) -> str:
        """Puts the large workflow to rest for that reason, whatever was done to it, and gives its id."""
        with filling(self.runtime, self.real) as fill:
            fill.overwrite(change(stopped(self.real, reason)))
        return self.id

    def backlog(self) -> str:
        """Queues notifications, as after an outage of their service, and gives its address."""
        (target,) = self.runtime.settings.notify
        with filling(self.runtime, self.real) as fill:
            for _ in range(NOTIFICATIONS * self.scale):
                fill.notification(self.real, target.address)
        return target.address

    async def newest_workflow(self) -> Workflow:
        query = select(workflows.c.id).order_by(workflows.c.created_at.desc()).limit(1)
        return await self.store.workflows.get(*await self.store.transactions.scalars(query))

    def spare(self, reason: Reason) -> tuple[str, list[int]]:
        """Another workflow with as long a timeline, for what uses one up. Its id, and its milestones'."""
        with filling(self.runtime, self.real) as fill:
            workflow = fill.workflow(reason)
            steps = STEPS * self.scale
            made = fill.timeline(workflow, steps, entries=ENTRIES_A_STEP, requests=REQUESTS_A_STEP)
        return workflow.id, made

    def spare_batch(self) -> str:
        batch = starting.new_id()
        with filling(self.runtime, self.real) as fill:
            for position in range(self.batch_size):
                workflow = fill.workflow(Reason.DONE, parent=Parent("batch", batch, position))
                fill.timeline(workflow, STEPS_OF_OTHERS, entries=ENTRIES_A_STEP, requests=REQUESTS_A_STEP)
        return batch

    async def newest_event(self) -> int:
        return (await Listing(self.store.transactions).newest_events([self.id]))[self.id]


def _settings(folder: Path, scale: int, chat_port: int) -> dict[str, object]:
    """The last override has the repository in which work is done. Nothing fails, so nothing is sent unasked."""
    teams = [[f"acme/part{number}", f"acme/team{number}-*"] for number in range(1, OVERRIDES * scale)]
    return {
        "policy": {"max_changed_files": 2 * codebase.FILES * scale, "max_unreviewed": 10_000},
        "scheduler": {"open_per_user": 100_000},
        "local_repositories": [folder / "checkout"],
        "overrides": [
            {"repositories": names, "daily_usd": 1000, "policy": {"budget_usd": 20}}
            for names in (*teams, [APP])
        ],
        "notify": [{"url": f"json://127.0.0.1:{chat_port}", "events": ["failed"]}],
    }


async def _take_message(request: web.BaseRequest) -> web.Response:
    return web.Response()


@asynccontextmanager
async def open_installation(folder: Path, scale: int) -> AsyncIterator[Installation]:
    clock = Clock()
    folder.mkdir()
    codebase.make_clone(folder / "checkout", scale)
    make_traversable(folder / "data")
    async with (
        fake_github.site(folder / "forge", project.files(), clock=clock) as site,
        scripted_agent(folder / "agent") as agent,
        RawTestServer(_take_message) as chat,
    ):
        site.github.limits.hourly = 10**6
        world = World(folder, site, agent, clock, _settings(folder, scale, chat.port))
        await world.start()
        start_logging(world.runtime.redact, logging.ERROR)
        async with callers_of(world) as callers:
            installation = Installation(world, callers, scale)
            async with installation.closing, installation.serving:
                await installation.build()
                yield installation
