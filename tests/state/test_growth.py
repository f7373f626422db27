"""What a query costs does not depend on rows that it has no use for. SQLite counts the steps; nothing is timed."""

from contextlib import contextmanager
from dataclasses import replace

import pytest
from sqlalchemy import NullPool, create_engine, event, insert, select

from policy.caches.eviction import cutoffs
from policy.days import DAY, day_of
from policy.model.status import Status
from policy.model.workflow import Note
from state.sql.database import Sqlite
from state.sql.tables import charges, events, workflows
from state.workflow import timeline
from state.workflow.listing import ENDED, Listing, WorkflowFilter
from tests.state.stores import PLENTY, SPEND, Clock, new_workflow, running_task, stop, store_on

REPO_KEY, TODAY = "forge:acme/app", day_of(Clock.now)
FEW, MANY = 20, 400
QUERIES = {
    "a page": lambda at: at.listing.page(WorkflowFilter(statuses=[Status.PLANNING]), 5),
    "who is needed": lambda at: at.listing.count(WorkflowFilter(needs_person=True, repo_keys=[REPO_KEY])),
    "repositories": lambda at: at.listing.repo_keys(),
    "insights": lambda at: at.store.insights.since(TODAY - 5, [REPO_KEY]),
    "a poll": lambda at: at.store.polls.due(REPO_KEY),
    "room for another": lambda at: at.store.workflows.create([new_workflow(f"new{at.added}")], cap=50),
    "a milestone's usage": lambda at: at.store.ledger.by_milestone("one", [at.milestone]),
    "a milestone's activity": lambda at: at.listing.activity("one", at.milestone, 30),
    "an early transcript": lambda at: at.listing.transcript("one", "main", at.milestone, None, 30),
    "what has changed": lambda at: at.listing.milestones_changed("one", 10**6),
    "the next events": lambda at: at.store.events("one", 0, 2),
    "the newest event": lambda at: at.listing.newest_events(["one"]),
}


class Counting(Sqlite):
    """All work runs on one connection in memory, which counts the steps of SQLite's virtual machine."""

    def __init__(self, connection):
        self._connection, self.steps = connection, 0
        connection.connection.set_progress_handler(self._step, 1)

    def _step(self):
        self.steps += 1

    async def read(self, work):
        return work(self._connection)

    write = read


class Installation:
    def __init__(self, store, milestone):
        self.store, self.listing, self.milestone = store, Listing(store.transactions), milestone
        self.added = 0

    async def steps_of(self, query):
        database = self.store.transactions.database
        database.steps, self.added = 0, self.added + 1
        await query(self)
        return database.steps

    async def add(self, count, *tables):
        """Workflows that ended long ago, and a later milestone's events and old charges for the one that runs."""
        numbers = range(self.added, self.added + count)
        self.added += count

        def work(transaction):
            row = transaction.connection.execute(select(workflows).limit(1)).mappings().one()
            ended = {
                "status": "completed",
                "ended_at": 1,
                "live_branch": None,
                "task": None,
                "has_slot": False,
            }
            later = {"workflow_id": "one", "milestone_id": self.milestone + 1}
            rows = {
                workflows: [{**row, **ended, "id": f"old{n}", "created_at": n} for n in numbers],
                events: [{**later, "at": 0, "kind": "text", "line": "main", "text": ""}] * count,
                charges: [{**later, **SPEND, "user_key": "", "day": 1, "is_estimate": False}] * count,
            }
            for table in tables or rows:
                transaction.connection.execute(insert(table), rows[table])

        await self.store.transactions.write(work)


@pytest.fixture
async def installation():
    with create_engine("sqlite://", poolclass=NullPool).begin() as connection:
        store = await store_on(Counting(connection))
        claim = await running_task(store)
        await store.polls.change(added=[REPO_KEY])
        opened = Installation(store, claim.milestone)
        await opened.add(FEW)
        yield opened


async def test_history_adds_nothing_to_what_is_not_about_it(installation):
    before = {name: await installation.steps_of(query) for name, query in QUERIES.items()}
    await installation.add(MANY)

    after = {name: await installation.steps_of(query) for name, query in QUERIES.items()}

    assert all(before.values())
    assert [name for name in QUERIES if after[name] - before[name] >= MANY] == []


@pytest.mark.parametrize(
    "wanted", [WorkflowFilter(statuses=ENDED), WorkflowFilter(repo_keys=[REPO_KEY, "forge:acme/other"])]
)
async def test_a_filtered_page_counts_all_that_match_but_sorts_none(installation, wanted):
    async def cost_of_the_page():
        page = await installation.steps_of(lambda at: at.listing.page(wanted, 5))
        return page - await installation.steps_of(lambda at: at.listing.count(wanted))

    before = await cost_of_the_page()
    await installation.add(MANY, workflows)

    assert await cost_of_the_page() - before < MANY


async def test_metrics_and_retention_do_not_read_old_charges_again(installation):
    queries = (
        lambda at: at.listing.statistics(),
        lambda at: at.store.retention.expire(cutoffs(Clock.now, 30, 7)),
    )
    await installation.listing.statistics()
    before = [await installation.steps_of(query) for query in queries]
    await installation.add(MANY, charges)

    assert [await installation.steps_of(query) for query in queries] == pytest.approx(before, abs=MANY)


async def test_the_total_use_counts_each_charge_once_as_days_pass(store):
    claim, listing, totals = await running_task(store), Listing(store.transactions), []
    for days in (0, 1, 1, 5):
        store.transactions.clock.now += days * DAY
        await store.ledger.reserve("one", claim.milestone, SPEND, PLENTY, PLENTY)
        totals.append((await listing.statistics()).usage)

    assert [each.requests for each in totals] == [1, 2, 3, 4]
    assert totals[-1] == await store.ledger.total("one")


async def test_spend_and_outcomes_are_those_of_the_repositories_named(store):
    listing = Listing(store.transactions)
    for id in ("app", "other", "third"):
        claim = await running_task(store, id, repository=f"acme/{id}")
        await store.ledger.reserve(id, claim.milestone, SPEND, PLENTY, PLENTY)
        await stop(store, id)

    assert await listing.repo_keys() == [REPO_KEY, "forge:acme/other", "forge:acme/third"]
    for repo_keys, count in ((None, 3), ([REPO_KEY], 1)):
        period = await store.insights.since(TODAY, repo_keys)
        assert period.spend_by_day[TODAY].requests == count
        assert period.outcomes_by_day == {(TODAY, "cancelled"): count}


@contextmanager
def statements_on(connection):
    seen = []

    def note(connection, cursor, statement, *_):
        seen.append(statement)

    event.listen(connection, "before_cursor_execute", note)
    yield seen
    event.remove(connection, "before_cursor_execute", note)


async def test_a_timeline_is_copied_and_cancelled_in_order_without_a_statement_for_each_milestone(store):
    notes = tuple(Note(kind="control", title=str(number)) for number in range(FEW))
    await store.workflows.create([replace(new_workflow("one"), notes=notes), new_workflow("copy")])
    first, *later = await store.milestones("one")
    seen = (await store.events("one"))[-1].id

    def work(transaction):
        with statements_on(transaction.connection) as statements:
            timeline.copy_up_to(transaction, "one", later[-1].id, "copy")
            assert timeline.cancel_after(transaction, "one", first.id) == len(later)
        return statements

    assert len(await store.transactions.write(work)) == 3
    assert [replace(each, id=0) for each in await store.milestones("copy")] == [
        replace(each, id=0) for each in (first, *later)
    ]
    assert [each.milestone_id for each in await store.events("one", seen)] == [each.id for each in later]
