"""What a server does unasked, and what a model request costs the store."""

from collections.abc import Awaitable, Callable, Iterator
from functools import partial

from bench.growth.installation import Installation
from bench.growth.probes import Action, Probe
from controller.engine.notifications import send_next
from controller.engine.reverts import find_reverts
from controller.process import janitor
from policy.caches import eviction
from policy.model.holds import Reason
from policy.model.workflow import Workflow
from state.dispatch.jobs import due_jobs
from tests.state.stores import PLENTY, SPEND
from tests.web.callers import APP


async def _expire(at: Installation) -> None:
    storage = at.runtime.settings.storage
    await at.store.retention.expire(
        eviction.cutoffs(at.runtime.clock(), storage.transcript_days, storage.delivery_days)
    )


async def _sweep(at: Installation) -> None:
    await at.store.transactions.read(lambda connection: due_jobs(connection, at.runtime.clock()))


async def _charge(at: Installation) -> None:
    free = {**SPEND, "cost_usd": 0}
    shared = at.runtime.shared_budget(at.real.subject.repo_key)
    charge = await at.store.ledger.reserve(at.family, 0, free, PLENTY, PLENTY, shared)
    assert shared and isinstance(charge, int), charge


async def _settings(at: Installation) -> None:
    at.runtime.settings_for(at.real.subject.forge, at.real.subject.repository)


async def _wake_evaluation(at: Installation) -> None:
    """As each attempt does when it ends."""
    await at.store.workflows.change(at.evaluation, Workflow.without_hold_or_end)
    claim = await at.store.workflows.claim_and_decide(at.evaluation)
    assert claim.workflow.reason is Reason.EVALUATED, claim.workflow.engine


async def _notification(at: Installation) -> Action:
    address = at.backlog()

    async def send() -> None:
        assert await send_next(at.runtime, address)

    return send


def _job(name: str, work: Callable[[Installation], Awaitable[object]], grows_with: str = "") -> Probe:
    async def arrange(at: Installation) -> Action:
        return partial(work, at)

    return Probe("background jobs", name, arrange, grows_with=grows_with)


def probes() -> Iterator[Probe]:
    yield _job("retention", _expire, "workflows and deliveries")
    yield _job("the janitor's round", lambda at: janitor.clean_up(at.runtime), "workflows and deliveries")
    yield _job("the dispatcher's sweep", _sweep)
    yield _job("handing out slots", lambda at: at.store.workflows.reschedule())
    yield _job("what a poll watches", lambda at: at.store.polls.due(APP), "open workflows")
    yield _job("charging a model request", _charge, "the day's charges")
    yield _job("a repository's settings", _settings, "overrides")
    yield _job("the search for reverts", lambda at: find_reverts(at.runtime), "recent merges")
    yield _job("waking an evaluation", _wake_evaluation, "attempts")
    yield Probe("background jobs", "sending a notification", _notification, "from a backlog")
