"""The whole controller, with real git, sandbox and gateway, crashing at chosen points of the full story.

A point is one side of a commit or of a write to the forge, named by what is written and how far the workflow is.
From a crash on, nothing that the controller still tries reaches the database or the forge.
"""

import asyncio
import json
from contextlib import asynccontextmanager, suppress
from itertools import count
from unittest.mock import patch

import httpx
from sqlalchemy import select

from demo import project
from demo.fake_github import lose_reply
from state.errors import DatabaseUnavailable
from state.sql.tables import charges, workflows
from state.workflow import rows
from tests.resilience.full_story import check_the_end, named, react
from tests.resilience.invariants import broken_by_usage
from tests.support.model_server import ModelServer
from tests.support.world import World, open_world

_REQUEST = json.dumps({"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "Go"}]})
ASK_THE_MODEL = f"""\
address=${{ANTHROPIC_BASE_URL#http://}}
exec 3<>"/dev/tcp/${{address/://}}"
printf 'POST /v1/messages HTTP/1.0\\r\\nx-api-key: %s\\r\\ncontent-length: {len(_REQUEST)}\\r\\n\\r\\n%s' \\
  "$ANTHROPIC_API_KEY" '{_REQUEST}' >&3
cat <&3 >/dev/null
"""


class Model(ModelServer):
    def __init__(self):
        super().__init__()
        self.ticket, self.served = None, []

    def reply(self, model, said, move):
        reply = super().reply(model, said, move)
        self.served.append((self.ticket, {"input_tokens": reply.input_tokens}))
        return reply


def _stage(connection):
    document = connection.scalar(select(workflows.c.document))
    if document is None:
        return "no workflow", "", ""
    workflow = rows.parse(document)
    how_far = "merged" if workflow.is_merged else "pushed" if workflow.is_published else "unpushed"
    reruns = workflow.ci.reruns
    stage = (
        f"revision {workflow.engine.revisions_made} {how_far}, {reruns} reruns{', ended' * workflow.ended}"
    )
    return stage, workflow.engine.step or "", workflow.task.step if workflow.task else ""


class CrashingWorld(World):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.model = self.is_armed = None
        self.met, self.struck = set(), []
        self._stage = "no workflow"
        self._is_down, self._loop = False, asyncio.get_running_loop()
        self._restarts = count()
        script = self.agent._script
        self.agent._script = lambda move, call: ASK_THE_MODEL + script(move, call)
        self.github.before(lambda call: True, self._before_the_forge, times=None)
        self.github.after(lambda call: call.is_write, self._after_the_forge, times=None)

    def _strikes(self, side, what):
        point = f"{self._stage}: {side} {what}"
        self.met.add(point)
        strikes = not self._is_down and point not in self.struck and self.is_armed(point)
        if strikes:
            self.struck.append(point)
        return strikes

    def _crash_at(self, side, what):
        if self._strikes(side, what):
            self._is_down = True
            # A write to SQLite runs on another thread.
            self._loop.call_soon_threadsafe(self._crashed.set)
        return self._is_down

    async def _before_the_forge(self, call):
        if self._is_down or (call.is_write and self._crash_at("before", named(call))):
            return await lose_reply(call)
        return None

    async def _after_the_forge(self, call):
        if self._crash_at("after", named(call)) or self._strikes("no reply to", named(call)):
            return await lose_reply(call)
        return None

    async def start(self, *, poll=False):
        self._is_down, self._crashed = False, asyncio.Event()
        await super().start(poll=poll)
        store = self.runtime.store
        write, reserve = store.transactions.write, store.ledger.reserve
        store.transactions.write = lambda work: self._write(write, work)

        async def reserving(*arguments):
            self.model.ticket = await reserve(*arguments)
            return self.model.ticket

        store.ledger.reserve = reserving

    async def _write(self, write, work):
        name, what = work.__qualname__.partition(".<")[0], None

        def guarded(transaction):
            nonlocal what
            self._stage, step, task = _stage(transaction.connection)
            what = f"commit {name} {step if name.endswith('_and_decide') else task}"
            if self._crash_at("before", what):
                raise DatabaseUnavailable("crashed")
            result = work(transaction)
            self._stage = _stage(transaction.connection)[0]
            return result

        result = await write(guarded)
        if self._crash_at("after", what):
            raise DatabaseUnavailable("crashed")
        return result

    async def settle(self):
        while True:
            settling, crashed = (
                asyncio.create_task(super().settle()),
                asyncio.create_task(self._crashed.wait()),
            )
            await asyncio.wait([settling, crashed], return_when=asyncio.FIRST_COMPLETED)
            crashed.cancel()
            if not self._is_down:
                return await settling
            settling.cancel()
            with suppress(asyncio.CancelledError, httpx.HTTPStatusError):
                await settling
            await self.stop()
            if next(self._restarts) % 3 == 2:
                self._lose_the_disk()
            await self.start(poll=True)

    def _lose_the_disk(self):
        for name in ("mirrors", "sandbox"):
            if (path := self.values["data_dir"] / name).exists():
                path.rename(self.folder / f"lost-{name}-{len(self.struck)}")

    async def play(self):
        await self.site.protect(checks=["ci"])
        await self.labels_issue(project.TITLE, project.BODY)
        for _ in range(12):
            if (await self.workflow()).ended:
                return
            if not await react(self):
                await self.wait(301)

    async def check(self):
        await check_the_end(self)
        workflow = await self.workflow()
        store = self.runtime.store
        charged = await store.transactions.read(lambda each: each.execute(select(charges)).mappings().all())
        assert len(self.model.served) >= 12
        assert not list(broken_by_usage(self.model.served, charged, len(self.struck)))
        shares = await store.ledger.by_milestone(workflow.id)
        assert shares.keys() <= {each.id for each in await self.milestones()}
        assert (
            sum(share.tokens for share in shares.values()) == (await store.ledger.total(workflow.id)).tokens
        )


@asynccontextmanager
async def _crashing_world(folder, is_armed):
    with Model() as model, patch("tests.support.world.World", CrashingWorld):
        agents = {"default": {"protocol": "anthropic", "base_url": model.url, "api_key": model.key}}
        # With no price, every charge would stay an estimate, and none would be compared with the model's count.
        agents["default"]["prices"] = {"input": 1, "output": 1}
        policy = {"mode": "merge"}
        async with open_world(folder, agents=agents, policy=policy) as world:
            world.model, world.is_armed = model, is_armed
            yield world


async def story_with_crashes(folder, is_armed):
    """Returns the points that it met, and those at which it crashed or lost a reply."""
    folder.mkdir()
    async with _crashing_world(folder, is_armed) as world:
        try:
            await world.play()
            world.is_armed = lambda point: False
            await world.wait(30)
            await world.check()
        except Exception as error:
            error.add_note("\n".join(["It was struck at:", *world.struck]))
            raise
    return world.met, world.struck
