"""The whole controller beside a forge, for stories. Each verb delivers its webhooks and runs until all is at rest."""

import asyncio
import time
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import select

from controller.engine.worker import working
from controller.process import reload
from controller.process.databases import DATABASE_FILE
from controller.process.locks import make_data_dir
from controller.process.runtime import open_runtime
from controller.settings import Settings
from controller.web.server import listening
from demo import fake_github, project
from demo.site import MAINTAINER, US
from policy.model.forge import Conversation
from policy.model.holds import Reason
from policy.model.status import status_of
from state import migrations
from state.dispatch.jobs import due_jobs
from state.sql.database import Sqlite
from state.sql.tables import workflows
from tests.support.sandboxes import SUDO_USER, make_traversable
from tests.support.scripted_agent import scripted_agent

FORGE = "forge"
SHORT_WAIT = 10
"""Settling skips over timers that are due within this many seconds."""
FAILURE_LOG = """\
##[group]Run sh ci.sh
##[endgroup]
CHANGELOG.md:1: error: add a line
##[error]Process completed with exit code 1.
"""


class Clock:
    """Real time, plus the time that a story has skipped."""

    def __init__(self):
        self.skipped = 0.0

    def __call__(self):
        return time.time() + self.skipped


def deep_merge(base, more):
    both = {
        key: deep_merge(base[key], value) for key, value in more.items() if isinstance(base.get(key), dict)
    }
    return {**base, **more, **both}


class World:
    """A running controller, a forge and a scripted agent, with the verbs that stories are told in."""

    def __init__(self, folder, site, agent, clock, settings):
        self.folder, self.site, self.agent, self.clock = folder, site, agent, clock
        self.values = deep_merge(
            {
                "data_dir": folder / "data",
                "server": {"port": 0},
                "forges": {FORGE: site.settings},
                "agents": {"default": agent.settings},
                "sandbox": {"user": SUDO_USER},
            },
            settings,
        )
        self.runtime = self.url = self.issue_number = None
        self.expects_faults = False
        self._running = AsyncExitStack()

    @property
    def github(self):
        return self.site.github

    async def start(self, *, poll=False):
        enter = self._running.enter_async_context
        self.runtime = await enter(open_runtime(Settings(**self.values), self.clock))
        await self.runtime.open_sandbox()
        await enter(working(self.runtime))
        self.url = await enter(listening(self.runtime))
        self.site.send_webhooks_to(f"{self.url}/webhooks/{FORGE}")
        if poll:
            await self.runtime.store.polls.poll_all_now(self.runtime.forges)

    async def stop(self):
        """As a crash does: whatever runs is cut off."""
        self.site.send_webhooks_to(None)
        await self._running.aclose()

    async def restart(self, *, poll=False, new_disk=False):
        await self.stop()
        if new_disk:
            for name in ("mirrors", "sandbox"):
                if (path := self.values["data_dir"] / name).exists():
                    path.rename(self.folder / f"lost-{name}-{time.monotonic_ns()}")
        await self.start(poll=poll)
        await self.settle()

    async def reconfigure(self, **settings):
        self.values = deep_merge(self.values, settings)
        await reload.apply(self.runtime, Settings(**self.values))
        await self.settle()

    async def settle(self):
        """An agent that waits for the test counts as at rest."""
        known = set()
        while True:
            delivered = await self.site.flush()
            now = self.clock()
            jobs, next_due = await self.runtime.store.transactions.read(
                lambda each, now=now: due_jobs(each, now)
            )
            running = getattr(self.runtime.dispatcher, "running", {})
            for job in set(jobs) - known - set(running):
                self.runtime.dispatcher.schedule(job)
            known = set(jobs)
            busy = known | set(running)
            if len(busy) > self.agent.waiting or any(job.kind != "task" for job in busy):
                await self._some_progress(running)
            elif next_due is not None and next_due - now <= SHORT_WAIT:
                self.clock.skipped += next_due - now
            elif not delivered and not await self.site.flush():
                return

    async def _some_progress(self, running):
        """Asking the store and the forge costs time, so it is seldom done while a job of this process is at work."""
        for _ in range(10):
            jobs = [*running.values(), asyncio.Future()]
            ended, _ = await asyncio.wait(jobs, timeout=0.03, return_when=asyncio.FIRST_COMPLETED)
            if ended or len(running) <= self.agent.waiting:
                return

    async def wait(self, seconds):
        """Each timer on the way gets its turn."""
        until = self.clock() + seconds
        while (now := self.clock()) < until:
            _, next_due = await self.runtime.store.transactions.read(
                lambda each, now=now: due_jobs(each, now)
            )
            self.clock.skipped += min(next_due or until, until) - now
            await self.settle()

    async def after(self, verb):
        """For any verb of the site: `await world.after(world.site.close_issue(1))`."""
        result = await verb
        await self.settle()
        return result

    async def labels_issue(self, title=project.TITLE, body=project.BODY, *, author=MAINTAINER, by=MAINTAINER):
        self.issue_number = await self.site.open_issue(title, body, by=author)
        await self.after(self.site.label(self.issue_number, "ai-ready", by=by))
        return self.issue_number

    async def says(self, text, *, by=MAINTAINER, on=None):
        await self.after(self.site.comment(on or self.issue_number, text, by=by))

    async def says_on_pull(self, text, *, by=MAINTAINER):
        await self.says(text, by=by, on=Conversation("pull", (await self.pull()).number))

    async def ci(self, state, *, name="ci", log="ok\n", commit=None):
        await self.after(self.site.set_ci(commit or (await self.pull()).head, name, state, log))

    async def ci_fails(self, log=FAILURE_LOG, **more):
        """And fails again, where the forge lets us run it again."""
        commit = (await self.pull()).head
        await self.ci("failed", log=log, commit=commit, **more)
        workflow = await self.workflow()
        if workflow.publication.pushed == commit and workflow.reason is Reason.CI_RUNNING:
            await self.ci("failed", log=log, commit=commit, **more)

    async def plays(self, runner, seconds=3 * 3600):
        """Lets a fake's CI runner go on until it has nothing left to do, or for so long."""
        until = self.clock() + seconds
        while runner.next_due is not None and self.clock() < until:
            await self.wait(min(runner.next_due, until) - self.clock())
            runner.run_due()
            await self.settle()

    async def releases(self, turn):
        turn.release()
        await self.settle()

    async def issue(self):
        return await self.site.issue(self.issue_number)

    async def pull(self):
        """The only one."""
        (pull,) = await self.site.pulls()
        return pull

    async def said(self):
        """Our comments on the issue, without the status comment."""
        ours = [each.body for each in (await self.issue()).comments if each.author == US]
        return [body for body in ours if not body.rstrip().endswith(":status -->")]

    async def status_comment(self):
        (body,) = [
            each.body for each in (await self.issue()).comments if each.body.rstrip().endswith(":status -->")
        ]
        return body

    async def workflows(self):
        query = select(workflows.c.id).order_by(workflows.c.created_at, workflows.c.position)
        ids = await self.runtime.store.transactions.read(lambda connection: connection.scalars(query).all())
        return [await self.runtime.store.workflows.get(id) for id in ids]

    async def workflow(self):
        """The latest."""
        return (await self.workflows())[-1]

    async def state(self):
        workflow = await self.workflow()
        return status_of(workflow).value, workflow.reason and workflow.reason.value

    async def reason(self):
        return (await self.state())[1]

    async def milestones(self):
        return await self.runtime.store.milestones((await self.workflow()).id)


@cache
def _migrated_database():
    async def migrate(path):
        async with aclosing(Sqlite(path)) as database:
            await migrations.upgrade(database)

    with TemporaryDirectory() as folder:
        asyncio.run(migrate(path := Path(folder, DATABASE_FILE)))
        return path.read_bytes()


async def _add_empty_database(data_dir):
    """The migrations give the same file each time, so they run once in a process."""
    make_data_dir(data_dir)
    (path := data_dir / DATABASE_FILE).touch(mode=0o600, exist_ok=False)
    path.write_bytes(await asyncio.to_thread(_migrated_database))


@asynccontextmanager
async def open_world(
    folder, *, site=fake_github.site, sample=None, files=None, default_branch="main", poll=False, **settings
):
    """`files` are laid over the sample repository's; None removes one. The rest are the operator's settings."""
    clock = Clock()
    files = {
        path: text
        for path, text in {**(sample or project.files()), **(files or {})}.items()
        if text is not None
    }
    make_traversable(folder / "data")
    async with (
        site(folder / "forge", files, default_branch=default_branch, clock=clock) as opened,
        scripted_agent(folder / "agent") as agent,
    ):
        world = World(folder, opened, agent, clock, settings)
        try:
            if "database_url" not in settings:
                await _add_empty_database(world.values["data_dir"])
            await world.start(poll=poll)
            yield world
            faults = [
                each.hold_or_end for each in await world.workflows() if each.reason is Reason.INTERNAL_ERROR
            ]
            assert world.expects_faults or not faults, faults
        finally:
            await world.stop()
