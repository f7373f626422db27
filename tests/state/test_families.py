"""Parents and their children, on both databases."""

from dataclasses import replace

import pytest
from sqlalchemy import select

from policy.engine.pipelines import PIPELINES
from policy.errors import Refused
from policy.model.holds import End, Hold, Reason
from policy.model.workflow import Stage, stop_with
from policy.people import controls
from policy.people.controls import Control
from policy.stages.children import new_child, spawn, wait_for
from state.errors import Fenced
from state.sql.tables import workflows
from tests.state.stores import PLENTY, SPEND, column, new_workflow, stop, with_task


def spawn_two(workflow, now):
    if workflow.children:
        return None
    new = (new_child(workflow, "case", key, now) for key in ("a", "b"))
    return spawn(workflow, *(replace(each, request=replace(each.request, pipeline="idle")) for each in new))


def await_all(workflow, now):
    return wait_for(workflow, [child for child in workflow.children if not child.ended])


@pytest.fixture(autouse=True)
def pipelines(monkeypatch):
    monkeypatch.setitem(PIPELINES, "parent", (Stage(spawn_two), Stage(await_all)))
    monkeypatch.setitem(PIPELINES, "idle", (Stage(lambda workflow, now: Hold(Reason.CI_RUNNING)),))


async def settle(store):
    """Reconcile each workflow that is due, and return them all, by id. None of these has a step."""
    while due := await store.transactions.scalars(select(workflows.c.id).where(workflows.c.due_at == 0)):
        await store.workflows.claim_and_decide(due[0])
    return [await store.workflows.get(id) for id in await column(store, workflows.c.id)]


@pytest.fixture
async def store(store):
    root = new_workflow("root")
    await store.workflows.create([replace(root, request=replace(root.request, pipeline="parent"))])
    await settle(store)
    return store


async def use(store, id, name, argument=""):
    control = Control(name, "maintainer", argument)
    await store.workflows.change(id, lambda workflow: controls.apply(workflow, control))
    return await settle(store)


async def stops(store, id, stop):
    await store.workflows.change(id, stop_with(stop))
    return await settle(store)


async def test_children_are_spawned_once_whoever_decides_again(store):
    lost, _ = [await store.workflows.claim_and_decide("root") for _ in range(2)]
    with pytest.raises(Fenced):
        await store.workflows.record_and_decide(lost, lambda workflow: workflow.with_family(children=()))

    root, *children = await settle(store)
    assert root.reason is Reason.CHILDREN_WORKING
    assert [(each.id, each.parent.key) for each in children] == [("root-1", "a"), ("root-2", "b")]


async def test_the_parent_goes_on_when_its_last_child_ends(store):
    root, *_ = await stops(store, "root-1", End(Reason.DONE))
    assert ([each.state for each in root.children], root.ended) == (["completed", "working"], False)
    root, *_ = await stops(store, "root-2", End(Reason.AGENT_FAILED))
    assert ([each.state for each in root.children], root.ended) == (["completed", "failed"], True)


async def test_a_parent_is_not_at_rest_while_a_child_has_news_for_it(store):
    assert await store.workflows.at_rest("root")
    await stop(store, "root-1")
    assert await store.workflows.at_rest("root") is None


async def test_a_pause_passes_down_and_so_does_its_end(store):
    assert [each.is_paused for each in await use(store, "root", "pause")] == [True] * 3
    assert [each.is_paused for each in await use(store, "root", "resume")] == [False] * 3


async def test_only_its_own_end_lifts_a_pause(store):
    await store.workflows.change("root-1", lambda child: child.with_controls(paused_by="colleague"))
    await stops(store, "root-2", Hold(Reason.WORKFLOW_BUDGET))
    await use(store, "root", "pause")
    assert [each.is_paused for each in await use(store, "root", "budget", "40")] == [True] * 3
    assert [each.is_paused for each in await use(store, "root", "resume")] == [False, True, False]


async def as_failed_part(store, id):
    await store.workflows.change(id, lambda each: replace(each, parent=replace(each.parent, relation="part")))
    await stops(store, id, End(Reason.MERGE_FAILED))


async def test_a_failed_part_can_be_dropped(store):
    await as_failed_part(store, "root-1")
    root, *_ = await use(store, "root-1", "done")
    assert (root.children[0].state, root.children[0].reason) == ("completed", Reason.DONE)


async def test_a_failed_part_does_not_go_on_after_its_parent_has_ended(store):
    await as_failed_part(store, "root-1")
    await use(store, "root", "stop")
    _, part, _ = await use(store, "root-1", "retry")
    assert part.reason is Reason.PARENT_ENDED


async def test_children_end_with_their_parent_and_reopen_with_it(store):
    await stop(store, "root-1")
    _, *children = await stops(store, "root", End(Reason.FORGE_ERROR))
    assert [each.reason for each in children] == [Reason.STOPPED, Reason.PARENT_ENDED]
    assert [each.reason for each in await use(store, "root", "retry")] == [
        Reason.CHILDREN_WORKING,
        Reason.STOPPED,
        Reason.CI_RUNNING,
    ]


async def test_the_parent_asks_for_one_child_at_a_time_and_only_that_one_gets_the_answer(store):
    await stops(store, "root-2", Hold(Reason.MODEL_KEY))
    root, *_ = await stops(store, "root-1", Hold(Reason.MODEL_QUOTA))
    assert root.asking.id == "root-2"
    with pytest.raises(Refused, match="does not answer"):
        await use(store, "root", "approve")

    root, *children = await use(store, "root", "resume")
    assert [each.reason for each in children] == [Reason.MODEL_QUOTA, Reason.CI_RUNNING]
    assert root.asking.id == "root-1"


async def test_a_budget_that_is_raised_on_a_child_is_the_roots_and_frees_them_all(store):
    for id in ("root-1", "root-2"):
        await stops(store, id, Hold(Reason.WORKFLOW_BUDGET))
    root, *children = await use(store, "root-2", "budget", "40")
    assert (root.controls.budget_usd, root.reason) == (40, Reason.CHILDREN_WORKING)
    assert [(each.controls.budget_usd, each.reason) for each in children] == [(None, Reason.CI_RUNNING)] * 2


@pytest.mark.parametrize(("own", "fit"), [(None, [True, True, True, False]), (1, [True, True, False, True])])
async def test_children_spend_the_roots_budget_within_any_of_their_own(store, own, fit):
    await use(store, "root", "budget", "3")
    await store.workflows.change("root-1", lambda child: with_task(child).with_controls(budget_usd=own))
    await store.workflows.change("root-2", with_task)
    ids = ("root-1", "root-2", "root-1", "root-2")
    tickets = [await store.ledger.reserve(id, 1, SPEND, PLENTY, PLENTY) for id in ids]
    assert [isinstance(each, int) for each in tickets] == fit
    assert (await store.ledger.total("root")).cost_usd == 3


async def test_a_family_is_deleted_whole_or_not_at_all(store):
    await use(store, "root", "stop")
    with pytest.raises(Refused, match="child of root"):
        await store.workflows.delete(["root-1"], "maintainer")
    await store.workflows.delete(["root"], "maintainer")
    assert await column(store, workflows.c.id) == []


async def test_a_family_counts_as_one_open_workflow(store):
    await store.workflows.create([new_workflow("second")], cap=2)
    with pytest.raises(Refused):
        await store.workflows.create([new_workflow("third")], cap=2)


async def test_a_control_that_is_passed_on_in_the_family_is_audited_once(store):
    child = (await store.workflows.get("root")).children[0].id
    await use(store, child, "budget", "25")
    await stops(store, child, Hold(Reason.BAD_POLICY))
    assert (await store.workflows.get("root")).asking.id == child
    await use(store, "root", "retry")

    acts = [(each.workflow_id, each.action) for each in await store.audit.page(0, 0, 99)]
    assert [each for each in acts if each[1] != "start"] == [(child, "budget"), ("root", "retry")]
