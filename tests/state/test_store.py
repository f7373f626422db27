"""The same behaviour on both databases."""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace
from threading import current_thread, main_thread

import pytest
from sqlalchemy import insert
from sqlalchemy.util import await_only

from policy.caches.eviction import cutoffs
from policy.days import DAY
from policy.engine import budgets
from policy.engine.budgets import Amount
from policy.errors import Refused
from policy.model.events import ForgeEvent, Topic
from policy.model.holds import End, Hold, Reason
from policy.model.workflow import Note, stop_with, unchanged
from state.errors import DuplicateWorkflow, Fenced, Missing
from state.sql.database import Sqlite
from state.sql.tables import artifacts, charges, deliveries, labellings, tokens, workflows
from state.workflow import timeline
from state.workflow.timeline import MilestoneResult
from tests.state.stores import PLENTY, SPEND, claim_task, column, new_workflow, running_task, stop, store_on
from tests.support.scenario.driver import a_pull


def stalling():
    """Awaits from inside a transaction, which runs in a greenlet on PostgreSQL and on a thread on SQLite."""
    loop = asyncio.get_running_loop()
    return lambda waiting: (
        await_only(waiting)
        if current_thread() is main_thread()
        else asyncio.run_coroutine_threadsafe(waiting, loop).result()
    )


def with_note(title):
    return lambda workflow: workflow.with_note(Note(kind="control", title=title))


def item(delivery, **more):
    return ForgeEvent(forge="forge", delivery=delivery, action="event", repository="acme/app", **more)


async def outcomes(calls):
    return await asyncio.gather(*calls, return_exceptions=True)


async def test_a_worker_that_lost_its_claim_records_nothing(store):
    await store.workflows.create([new_workflow("one")])
    lost, held = await store.workflows.claim_and_decide("one"), await store.workflows.claim_and_decide("one")

    with pytest.raises(Fenced):
        await store.workflows.record_and_decide(lost, with_note("stale"))
    await store.workflows.record_and_decide(held, with_note("fresh"))

    assert [each.title for each in await store.milestones("one")] == ["fresh"]


async def test_a_task_whose_job_comes_twice_is_interrupted_and_its_first_worker_shut_out(store):
    first = await running_task(store)

    assert await claim_task(store, "one") is None

    late = await outcomes(
        [
            store.workflows.finish_task(first, with_note("stale"), MilestoneResult()),
            store.workflows.record_in_task(first, unchanged, saving={"session/main": b"stale"}),
            store.add_activity(first, "main", [("text", "stale")]),
        ]
    )
    assert [type(each) for each in late] == [Fenced] * 3
    assert await store.workflows.is_task_paused(first) is None
    assert [each.status for each in await store.milestones("one")] == ["interrupted"]
    tries = (await store.workflows.get("one")).counters
    assert (tries.attempts, tries.interruptions) == (0, 1)
    assert not await store.artifacts.load("one", "session/")


async def test_only_a_process_s_own_tasks_are_handed_back_and_they_cost_no_attempt(store, database):
    await running_task(store, "ours")
    theirs = await running_task(await store_on(database), "theirs")

    await store.workflows.hand_back_tasks()

    ours = await store.workflows.get("ours")
    assert (ours.task, ours.counters.attempts) == (None, 0)
    assert [each.status for each in await store.milestones("ours")] == ["interrupted"]
    assert await store.workflows.is_task_paused(theirs) is False


async def test_a_work_that_refuses_takes_no_other_with_it(store, database):
    def adding(number):
        def work(connection):
            connection.execute(insert(labellings).values(id=f"{number:02}"))
            if number % 5 == 2:
                raise Refused
            return number

        return work

    results = await outcomes(database.write(adding(number)) for number in range(20))

    kept = [number for number in range(20) if number % 5 != 2]
    assert [each for each in results if not isinstance(each, Refused)] == kept
    assert await column(store, labellings.c.id) == [f"{number:02}" for number in kept]


async def test_parallel_changes_of_one_workflow_all_count(store):
    await store.workflows.create([new_workflow("one")])

    await asyncio.gather(
        *(
            store.workflows.change(
                "one", lambda each: each.with_controls(restarts=each.controls.restarts + 1)
            )
            for _ in range(30)
        )
    )

    assert (await store.workflows.get("one")).controls.restarts == 30


@pytest.mark.parametrize(
    ("user_day", "installation_day", "most", "reason"),
    [
        (PLENTY, PLENTY, 30, Reason.WORKFLOW_BUDGET),
        (replace(PLENTY, usd=7), PLENTY, 7, Reason.DAILY_BUDGET),
        (PLENTY, Amount(1e9, 45, 10**9), 4, Reason.DAILY_BUDGET),
    ],
)
async def test_parallel_requests_never_pass_a_budget(
    store, user_day, installation_day, most, reason, monkeypatch
):
    refusal, stall = budgets.refusal, stalling()

    def slow_to_charge(*arguments):
        stall(asyncio.sleep(0.02))
        return refusal(*arguments)

    monkeypatch.setattr(budgets, "refusal", slow_to_charge)
    claims = [await running_task(store, id) for id in "abc"]

    answers = await asyncio.gather(
        *(
            store.ledger.reserve(each.workflow.id, each.milestone, SPEND, user_day, installation_day)
            for each in claims * 12
        )
    )

    assert len(await column(store, charges.c.id)) == most
    assert [each.reason for each in answers if isinstance(each, Hold)] == [reason] * (36 - most)


async def test_slots_are_never_overdrawn_and_never_left_idle(store):
    ids = [f"w{number:02}" for number in range(12)]
    await store.workflows.create([new_workflow(id) for id in ids])

    async def holders():
        return [id for id in ids if (await store.workflows.get(id)).engine.has_slot]

    await asyncio.gather(*map(store.workflows.claim_and_decide, ids))
    first = await holders()
    next_in_line = [id for id in ids if id not in first][:4]
    await asyncio.gather(*(stop(store, id) for id in first + next_in_line))
    await asyncio.gather(*map(store.workflows.claim_and_decide, first + next_in_line))

    assert len(first) == len(await holders()) == 3
    assert not set(await holders()) & {*first, *next_in_line}


async def test_parallel_requests_get_no_more_open_workflows_than_the_cap(store):
    results = await outcomes(store.workflows.create([new_workflow(f"w{n}")], cap=4) for n in range(10))

    assert len(await column(store, workflows.c.id)) == 4
    assert sum(isinstance(each, Refused) for each in results) == 6


async def test_one_issue_and_one_labelling_get_one_workflow_however_they_race(store):
    same_issue = await outcomes(store.workflows.create([new_workflow(f"a{n}", issue=1)]) for n in range(5))
    await asyncio.gather(
        *(store.workflows.create([new_workflow(f"b{n}")], request_key="key") for n in range(5))
    )

    assert sum(isinstance(each, Refused) for each in same_issue) == 4
    assert [id[0] for id in await column(store, workflows.c.id)] == ["a", "b"]


async def test_a_reader_that_resumes_by_id_misses_no_event(store, monkeypatch):
    claim, add_events = await running_task(store), timeline.add_events
    has_its_id, may_commit = asyncio.Event(), asyncio.Event()

    stall = stalling()

    async def hold():
        has_its_id.set()
        await may_commit.wait()

    def slow_to_commit(transaction, workflow, entries, line):
        add_events(transaction, workflow, entries, line)
        if entries[0][1] == "first":
            stall(hold())

    monkeypatch.setattr(timeline, "add_events", slow_to_commit)
    first = asyncio.create_task(store.add_activity(claim, "main", [("text", "first")]))
    await has_its_id.wait()
    second = asyncio.create_task(store.add_activity(claim, "main", [("text", "second")]))
    await asyncio.wait([second], timeout=0.5)
    read = await store.events("one")
    may_commit.set()
    await asyncio.gather(first, second)
    read += await store.events("one", after=read[-1].id)

    assert [each.text for each in read][-2:] == ["first", "second"]


async def test_a_repeated_delivery_is_stored_once_and_wakes_its_workflow(store):
    await store.workflows.create([new_workflow("one", issue=2**40)])
    await store.workflows.claim_and_decide("one")

    await asyncio.gather(*(store.inbox.deliver(item("d", topics=Topic.ISSUE, issue=2**40)) for _ in range(5)))

    assert await column(store, deliveries.c.id) == ["forge d"]
    assert (await store.workflows.claim_and_decide("one")).workflow.observed.stale & Topic.ISSUE


async def test_only_a_claim_that_was_overtaken_reports_leftovers(store):
    await store.workflows.create([new_workflow("one")])
    first = await store.workflows.claim_and_decide("one")

    await store.workflows.signal_leftovers_if_fenced(first)
    assert not (await store.workflows.claim_and_decide("one")).workflow.observed.stale & Topic.LEFTOVERS

    await store.workflows.signal_leftovers_if_fenced(first)
    assert (await store.workflows.claim_and_decide("one")).workflow.observed.stale & Topic.LEFTOVERS


async def test_the_others_of_a_repository_are_found(store):
    await store.workflows.create([new_workflow("one", issue=1), new_workflow("two", issue=2)])

    others = await store.workflows.later_or_live(await store.workflows.get("one"))

    assert [each.id for each in others] == ["two"]


async def test_text_that_a_database_dislikes_is_stored_or_simply_not_found(store):
    claim, odd = await running_task(store, title="a\0b"), "nul \0 half \ud800"

    await store.add_activity(claim, "main", [("text", odd)])
    await store.workflows.finish_task(claim, unchanged, MilestoneResult(content={"text": odd}, error=odd))

    assert (await store.milestones("one"))[0].content == {"text": odd}
    assert "nul \ufffd half ?" in [each.text for each in await store.events("one")]
    with pytest.raises(Missing):
        await store.workflows.get("o\0ne")


async def test_a_pack_for_a_deleted_workflow_is_refused(store):
    with pytest.raises(Missing):
        await store.artifacts.save("gone", "pack/a", b"pack")


async def test_what_has_outlived_its_use_is_erased_and_nothing_else(store):
    clock = store.transactions.clock
    for id in ("old", "recent", "live", "deleted"):
        claim = await running_task(store, id)
        await store.workflows.record_in_task(claim, unchanged, saving={"session/main": b"s", "pack/a": b"p"})
        await store.ledger.reserve(id, claim.milestone, SPEND, PLENTY, PLENTY)
    for id in ("old", "deleted"):
        await stop(store, id)
    await store.workflows.delete(["deleted"], "maintainer")
    await store.inbox.deliver(item("handled"))
    await store.inbox.deliver(item("waiting", issue=9, may_start=True))
    clock.now += 2 * DAY
    await stop(store, "recent")
    clock.now += 29 * DAY
    await store.inbox.deliver(item("new"))
    today = await running_task(store, "deleted today")
    await store.ledger.reserve("deleted today", today.milestone, SPEND, PLENTY, PLENTY)
    await stop(store, "deleted today")
    await store.workflows.delete(["deleted today"], "maintainer")
    logins = [
        {
            "digest": id,
            "id": id,
            "kind": "login",
            "user_key": "u",
            "name": "",
            "created_at": 0,
            "expires_at": at,
        }
        for id, at in (("expired", clock.now - 1), ("valid", clock.now + 1))
    ]
    await store.transactions.write(lambda each: each.connection.execute(insert(tokens), logins).close())

    await store.retention.expire(cutoffs(clock.now, transcript_days=30, delivery_days=7))

    assert [bool(await store.events(id)) for id in ("old", "recent", "live")] == [False, True, True]
    assert await store.milestones("old")
    assert await column(store, artifacts.c.workflow_id + " " + artifacts.c.name) == [
        *("live pack/a", "live session/main", "old pack/a", "recent pack/a", "recent session/main")
    ]
    assert await column(store, deliveries.c.id) == ["forge new", "forge waiting"]
    assert await column(store, tokens.c.id) == ["valid"]
    assert "deleted" in await column(store, charges.c.workflow_id)
    await store.retention.expire(cutoffs(clock.now + 365 * DAY, transcript_days=30, delivery_days=7))
    assert await column(store, charges.c.workflow_id) == ["deleted today", "live", "old", "recent"]


async def test_a_refusal_rests_only_on_what_is_committed(store, monkeypatch):
    commit = Sqlite._commit

    def slowly(*arguments):
        time.sleep(0.05)
        commit(*arguments)

    async def create():
        with suppress(DuplicateWorkflow):
            await store.workflows.create([new_workflow("one")], cap=5)
        return (await store.workflows.get("one")).id

    monkeypatch.setattr(Sqlite, "_commit", slowly)
    assert await asyncio.gather(create(), create(), create()) == ["one"] * 3


async def test_a_review_that_is_reopened_takes_its_pull_request_s_commands_back(store):
    for id in ("earlier", "later"):
        new = new_workflow(id, pull=2).with_publication(pull=a_pull(number=2))
        await store.workflows.create([replace(new, request=replace(new.request, pipeline="review"))])
        await store.workflows.change(id, stop_with(End(Reason.AGENT_FAILED)))

    await store.workflows.change("earlier", lambda workflow: workflow.without_hold_or_end())

    assert [each.id for each in await store.workflows.on_pull(new.subject.repo_key, 2)] == ["earlier"]
