"""What only several processes on PostgreSQL can run into."""

import asyncio
from contextlib import AsyncExitStack, aclosing, asynccontextmanager

import pytest
from alembic import command
from pgqueuer import Queries
from sqlalchemy import func, select, update
from sqlalchemy.util import await_only

from controller.process.background import in_background
from policy.model.events import ForgeEvent, Topic
from state.dispatch import task_affinity
from state.dispatch.jobs import Job, WorkerCapacity
from state.dispatch.postgres import PostgresDispatcher
from state.errors import DatabaseUnavailable
from state.sql import postgres
from state.sql.postgres import Postgres
from state.sql.tables import workflows
from state.workflow import rows
from tests.state.stores import Clock, new_workflow, stop, store_on, with_task
from tests.support.postgres import database_url, query, server
from tests.support.sandboxes import until

JOB = Job("task", "one")


@pytest.fixture
async def url():
    async with database_url() as made:
        yield made


@pytest.fixture
async def database(url):
    async with aclosing(Postgres(url)) as opened:
        yield opened


@pytest.fixture
async def queries(url):
    connection = await postgres.connect(url)
    made = Queries.from_asyncpg_connection(connection)
    await made.upgrade()
    yield made
    await connection.close()


class Worker:
    """Holds each task job until the test lets go."""

    def __init__(self, queue):
        self.queue, self.jobs, self.let_go = queue, [], asyncio.Event()

    async def handle(self, job):
        if job.kind == "task":
            self.jobs.append(job)
            await self.let_go.wait()


@asynccontextmanager
async def worker(url, database, clock=None, *, name=None, max_tasks=None):
    made = Worker(PostgresDispatcher(url, database, clock or Clock()))
    async with in_background(
        made.queue.run(made.handle, WorkerCapacity(name or str(id(made)), lambda: max_tasks))
    ):
        yield made


async def add_task(database):
    store = await store_on(database)
    await store.workflows.create([with_task(new_workflow("one"))])
    await store.workflows.claim_and_decide("one")


async def holder(url):
    return await query(url, "SELECT id, queue_manager_id FROM pgqueuer WHERE entrypoint LIKE 'task%'")


async def age_the_heartbeats(url):
    await query(url, "UPDATE pgqueuer SET heartbeat = heartbeat - interval '1 hour'")


async def three_sweeps(worker):
    for _ in range(3):
        await until(lambda last=worker.queue._next_sweep: worker.queue._next_sweep > last)


async def test_processes_that_start_together_migrate_once(url):
    async with AsyncExitStack() as stack:
        databases = [await stack.enter_async_context(aclosing(Postgres(url))) for _ in range(3)]
        await asyncio.gather(*map(store_on, databases))

    assert len(await query(url, "SELECT * FROM alembic_version")) == 1


async def test_a_migration_may_take_longer_than_any_other_statement(url, monkeypatch):
    monkeypatch.setattr(postgres, "STATEMENT_SECONDS", 0.5)
    slow, upgrade = select(func.pg_sleep(0.6)), command.upgrade
    monkeypatch.setattr(
        command,
        "upgrade",
        lambda config, to: (config.attributes["connection"].execute(slow), upgrade(config, to)),
    )
    async with aclosing(Postgres(url)) as database:
        await store_on(database)

        with pytest.raises(DatabaseUnavailable):
            await database.write(lambda connection: connection.execute(slow).close())


async def test_a_deadlock_is_tried_again(store):
    await store.workflows.create([new_workflow("a"), new_workflow("b")])
    both_hold_one, tries = asyncio.Barrier(2), []

    def locking(first, second):
        def work(transaction):
            tries.append(first)
            rows.lock(transaction, first)
            if len(tries) <= 2:
                await_only(both_hold_one.wait())
            rows.lock(transaction, second)

        return store.transactions.write(work)

    await asyncio.gather(locking("a", "b"), locking("b", "a"))

    assert len(tries) == 3


async def test_one_who_holds_a_row_gives_way_to_one_who_has_the_turn(store, monkeypatch):
    monkeypatch.setattr(postgres, "COLLISIONS", ())
    await store.workflows.create([new_workflow("one")])
    has_row, has_turn = asyncio.Event(), asyncio.Event()

    def row_first(transaction):
        rows.lock(transaction, "one")
        has_row.set()
        await_only(has_turn.wait())
        transaction.lock_all_workflows()
        return "row first"

    def turn_first(transaction):
        transaction.lock_all_workflows()
        has_turn.set()
        await_only(has_row.wait())
        rows.lock(transaction, "one")
        return "turn first"

    done = await asyncio.gather(*map(store.transactions.write, (row_first, turn_first)))

    assert done == ["row first", "turn first"]


async def test_the_store_s_own_writes_never_deadlock(store, monkeypatch):
    monkeypatch.setattr(postgres, "COLLISIONS", ())
    ids = [f"w{number}" for number in range(10)]
    await store.workflows.create([new_workflow(id, issue=1 + number) for number, id in enumerate(ids)])

    async def signal(round):
        items = [
            ForgeEvent(
                forge="forge",
                delivery=f"{round} {n}",
                action="",
                repository="acme/app",
                topics=Topic.ISSUE,
                issue=n,
            )
            for n in range(10, 0, -1)
        ]
        await store.polls.done("forge:acme/app", items, None, 0)

    async def live(id):
        for act in (
            store.workflows.claim_and_decide,
            store.workflows.claim_and_decide,
            lambda id: stop(store, id),
            store.workflows.claim_and_decide,
        ):
            await act(id)

    await asyncio.gather(*map(live, ids), *map(signal, range(10)))

    assert all([(await store.workflows.get(id)).ended for id in ids])


async def test_a_worker_that_freezes_in_a_transaction_loses_its_locks(url, monkeypatch):
    monkeypatch.setitem(postgres.SESSION, "idle_in_transaction_session_timeout", "1s")
    async with aclosing(Postgres(url)) as database:
        store = await store_on(database)
        await store.workflows.create([new_workflow("one")])
        frozen, thawed = asyncio.Event(), asyncio.Event()

        def freezing(transaction):
            workflow = rows.load(transaction, "one").workflow
            frozen.set()
            await_only(thawed.wait())
            rows.save(transaction, workflow, workflow)

        stale = asyncio.create_task(store.transactions.write(freezing))
        await frozen.wait()
        await stop(store, "one")
        thawed.set()
        await stale

        assert (await store.workflows.get("one")).ended


async def test_a_worker_s_own_clock_takes_no_job_from_another(url, database, monkeypatch):
    monkeypatch.setattr("state.dispatch.postgres.GRACE_SECONDS", 0)
    await add_task(database)
    async with worker(url, database) as first:
        await until(lambda: first.jobs)
        async with worker(url, database, lambda: Clock.now + 10**6) as hasty:
            before = await holder(url)
            await three_sweeps(hasty)

            assert not hasty.jobs and await holder(url) == before


async def test_a_silent_worker_that_finishes_leaves_the_job_with_its_successor(url, database, monkeypatch):
    monkeypatch.setattr("state.dispatch.postgres.GRACE_SECONDS", 0)
    await add_task(database)
    async with AsyncExitStack() as first_life:
        first = await first_life.enter_async_context(worker(url, database))
        await until(lambda: first.jobs)
        await first.queue.drain(0)
        async with worker(url, database) as second:
            await age_the_heartbeats(url)
            await until(lambda: second.jobs)
            taken_over = await holder(url)

            await first_life.aclose()

            assert await holder(url) == taken_over


async def test_a_worker_that_shuts_down_frees_its_jobs_at_once(url, database):
    await add_task(database)
    async with worker(url, database) as first:
        await until(lambda: first.jobs)

    assert not await holder(url)


async def test_a_restart_of_the_server_needs_none_of_ours_and_moves_no_job():
    async with server() as own, aclosing(Postgres(url := await own.new_database())) as database:
        await add_task(database)
        async with worker(url, database) as first:
            await until(lambda: first.jobs)
            async with worker(url, database) as second:
                await until(lambda: second.queue._next_sweep)
                before = await holder(url)
                own.crash()
                with pytest.raises(DatabaseUnavailable, match="Check the server"):
                    await database.read(lambda connection: connection.scalar(select(1)))
                await own.start()
                await age_the_heartbeats(url)
                await add_tasks(await store_on(database), ["other"], last_run_by=None)
                await until(lambda: len(first.jobs + second.jobs) >= 2)
                await three_sweeps(second)

                assert JOB not in second.jobs
                assert before[0] in await holder(url)


async def test_connections_that_the_server_dropped_cost_no_error(url, database):
    await asyncio.gather(
        *(database.read(lambda each: each.scalar(select(func.pg_sleep(0.05)))) for _ in range(4))
    )
    others = "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
    await query(url, f"SELECT pg_terminate_backend(pid) {others}")

    assert await database.write(lambda connection: connection.scalar(select(1))) == 1


async def set_rows(store, ids, **values):
    statement = update(workflows).where(workflows.c.id.in_(ids)).values(values)
    await store.transactions.write(lambda each: each.connection.execute(statement).close())


async def add_tasks(store, ids, *, last_run_by):
    await store.workflows.create([with_task(new_workflow(id)) for id in ids])
    await set_rows(store, ids, worker=last_run_by, due_at=None)


async def test_a_task_goes_to_the_worker_that_ran_the_last_one_until_that_is_full(url, database, monkeypatch):
    monkeypatch.setattr(task_affinity, "AFFINITY_SECONDS", 3600)
    monkeypatch.setattr("state.dispatch.postgres.SWEEP_SECONDS", 3600)
    store = await store_on(database)
    await add_tasks(store, list("abcdefg"), last_run_by="home")
    async with worker(url, database, name="other", max_tasks=2) as other:
        await until(lambda: other.queue._next_sweep)
        await until(lambda: len(other.queue._affinity._kept_until) == 7)
        async with worker(url, database, name="home", max_tasks=4) as home:
            await until(lambda: len(home.jobs + other.jobs) == 6)

            assert [job.key for job in home.jobs] == list("abcd")
            assert len(await holder(url)) == 6

            await set_rows(store, list("abcd"), task=None, has_slot=False)
            home.let_go.set()
            await until(lambda: len(set(home.jobs + other.jobs)) == 7)
            assert len(other.jobs) == 2


async def test_a_task_does_not_wait_long_for_a_worker_that_is_gone(url, database):
    await add_tasks(await store_on(database), ["one"], last_run_by="gone")

    async with worker(url, database) as other:
        await until(lambda: other.jobs == [JOB])


@pytest.mark.parametrize("entrypoint", ["task gone", "task"])
async def test_a_job_that_was_enqueued_and_never_picked_does_not_block_its_task(
    url, database, queries, entrypoint
):
    store = await store_on(database)
    await queries.enqueue(entrypoint, b"one", dedupe_key="task one")
    await query(url, "UPDATE pgqueuer SET created = created - interval '1 minute'")
    await add_tasks(store, ["one"], last_run_by="gone")

    async with worker(url, database) as other:
        await until(lambda: other.jobs == [JOB])


async def test_a_new_task_reaches_its_worker_without_a_sweep(url, database, monkeypatch):
    monkeypatch.setattr("state.dispatch.postgres.SWEEP_SECONDS", 3600)
    monkeypatch.setattr(task_affinity, "AFFINITY_SECONDS", 3600)
    store = await store_on(database)
    await add_tasks(store, ["first", "one"], last_run_by="home")
    await set_rows(store, ["one"], task=None)
    async with worker(url, database, name="home") as home, worker(url, database, name="other") as other:
        await until(lambda: home.jobs)
        await set_rows(store, ["one"], task=1)
        other.queue.schedule(JOB)

        await until(lambda: JOB in home.jobs)


async def test_having_waited_for_one_task_gives_no_claim_to_the_next(database, queries, monkeypatch):
    monkeypatch.setattr(task_affinity, "AFFINITY_SECONDS", 3600)
    store = await store_on(database)
    await add_tasks(store, ["one"], last_run_by="home")
    other = task_affinity.TaskAffinity(queries, database, WorkerCapacity("other"))
    other.mark_released("one 1")
    assert await other.choose([], is_draining=False) == ["one"]

    await set_rows(store, ["one"], task=2)

    assert await other.choose([], is_draining=False) == []


async def test_a_workflow_keeps_its_worker_s_place_between_two_tasks(url, database):
    store = await store_on(database)
    await add_tasks(store, ["between"], last_run_by="home")
    await set_rows(store, ["between"], task=None)
    await add_tasks(store, ["new"], last_run_by=None)
    async with worker(url, database, name="home", max_tasks=1) as home:
        await three_sweeps(home)
        await set_rows(store, ["between"], task=2)
        await until(lambda: home.jobs)
        assert home.jobs == [Job("task", "between")]

        await set_rows(store, ["between"], task=None, has_slot=False)
        home.let_go.set()
        await until(lambda: Job("task", "new") in home.jobs)
