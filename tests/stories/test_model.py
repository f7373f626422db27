"""Errors, budgets and session lines, with real agent CLIs against the scripted model."""

from base64 import b64decode
from dataclasses import asdict, replace

import pytest

from state.errors import DatabaseUnavailable
from tests.support.agent_clis import settings_for
from tests.support.model_server import Fail, ModelServer, Shell
from tests.support.scripted_cli import fixes_the_sample, step_of
from tests.support.world import open_world

PNG = b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)


@pytest.fixture
def model():
    with ModelServer(fixes_the_sample) as server:
        yield server


@pytest.fixture
async def world(request, tmp_path, model):
    mark = request.node.get_closest_marker("world")
    options = {"policy": {"mode": "plan-only"}, **(mark.kwargs if mark else {})}
    async with open_world(tmp_path, **options) as opened:
        opened.values["agents"] = {name: settings_for(name, model) for name in ("claude", "codex", "qwen")}
        await opened.reconfigure(lines=dict.fromkeys(("main", "review", "test", "verification"), "claude"))
        yield opened


def failing(*kinds):
    """The first calls fail in these ways."""
    left = list(kinds)
    return lambda prompt: [Fail(left.pop(0))] if left else fixes_the_sample(prompt)


def loops(prompt):
    return [Shell("true")] * 500


async def usage(world):
    return await world.runtime.store.ledger.total((await world.workflow()).id)


@pytest.mark.world(policy={"mode": "no-push"})
async def test_each_line_has_its_own_agent_and_transcript_and_milestones_sum_to_what_the_model_sent(
    world, model
):
    await world.reconfigure(lines={"review": "codex", "test": "qwen"}, policy={"plan_approval": True})
    picture = await world.site.attach(PNG)
    await world.labels_issue(body=f"It looks like ![this]({picture}).")
    await world.restart(new_disk=True)
    await world.says("/ai start")

    assert await world.reason() == "patch_ready"
    last = {step_of(request.prompt): request for request in model.requests}
    assert {step: request.route for step, request in last.items()} == {
        **dict.fromkeys(("plan", "implement"), "messages"),
        **dict.fromkeys(("review_plan", "review"), "responses"),
        "test": "chat/completions",
    }
    assert "image/png" in last["plan"].text
    assert "Step: plan" in last["implement"].text and "Step: review_plan" in last["review"].text
    assert "Step: plan" not in last["review"].text + last["test"].text
    assert last["review"].body["prompt_cache_key"] == (await world.workflow()).id
    plan, implement = last["plan"].body, last["implement"].body
    assert (plan["tools"], plan["system"]) == (implement["tools"], implement["system"])
    assert "It looks like" in last["plan"].prompt and "It looks like" not in last["implement"].prompt
    assert "## The plan" in last["test"].prompt and "## The plan" not in last["implement"].prompt

    shares = (await world.runtime.store.ledger.by_milestone((await world.workflow()).id)).values()
    assert len(shares) == 5 and sum(share.requests for share in shares) == len(model.requests)
    assert {name: sum(asdict(share)[name] for share in shares) for name in model.usage} == dict(model.usage)


async def test_a_busy_model_is_waited_for_and_an_overflow_starts_a_new_transcript(world, model):
    model.script = failing("busy", "overloaded", "server", "busy", "overflow")
    await world.labels_issue()
    await world.wait(120)

    assert (await world.reason(), len(await world.said())) == ("planned", 1)


@pytest.mark.world(policy={"mode": "plan-only", "model_backoff_seconds": 5})
async def test_what_only_a_person_can_mend_pauses_until_resume(world, model):
    reasons = {
        "quota": "model_quota",
        "bad_key": "model_key",
        "rejected": "model_rejected",
        "busy": "model_unavailable",
    }
    for kind, reason in reasons.items():
        model.script = lambda prompt, kind=kind: [Fail(kind)]
        await (world.says("/ai resume") if world.issue_number else world.labels_issue())
        assert await world.state() == ("paused", reason)

    model.script = fixes_the_sample
    await world.says("/ai resume")
    assert await world.reason() == "planned"


@pytest.mark.world(policy={"mode": "plan-only", "budget_requests": 5})
async def test_a_looping_agent_stops_at_its_budget_whatever_the_restarts_and_retries(world, model):
    model.script = loops
    await world.labels_issue()
    await world.restart()
    for _ in range(50):
        await world.site.comment(world.issue_number, "/ai retry")
    await world.settle()

    assert (await world.reason(), len(model.requests), (await usage(world)).requests) == (
        "workflow_budget",
        5,
        5,
    )
    notice, reply = await world.said()
    assert "/ai budget <usd>" in notice and "waits for `budget`" in reply

    model.script = fixes_the_sample
    await world.says("/ai budget $20")
    assert await world.reason() == "planned"


@pytest.mark.world(budgets={"installation_day": {"requests": 7}})
async def test_agents_side_by_side_share_the_days_budget_and_go_on_by_themselves_the_next_day(world, model):
    model.script = loops
    for _ in range(3):
        world.issue_number = await world.site.open_issue("Loop", labels=["ai-ready"])
    await world.settle()
    assert ([each.reason.value for each in await world.workflows()], len(model.requests)) == (
        ["daily_budget"] * 3,
        7,
    )

    model.script = fixes_the_sample
    await world.wait(24 * 3600)
    assert [each.reason.value for each in await world.workflows()] == ["planned"] * 3


async def test_a_budget_that_cannot_be_read_lets_no_request_through(world, model, monkeypatch):
    async def unreadable(*arguments):
        raise DatabaseUnavailable("disk I/O error")

    with monkeypatch.context() as patch:
        patch.setattr(world.runtime.store.ledger, "reserve", unreadable)
        await world.labels_issue()
    assert (await world.reason(), model.requests) == ("daily_budget", [])

    await world.wait(61)
    assert await world.reason() == "planned"


@pytest.mark.world(policy={"mode": "plan-only", "budget_usd": 1})
async def test_the_budget_binds_a_model_that_has_no_listed_price(world, model, monkeypatch):
    usual = model.reply
    monkeypatch.setattr(model, "reply", lambda *given: replace(usual(*given), input_tokens=40_000))
    model.script = lambda prompt: [Shell(f"echo {number}") for number in range(4)] + fixes_the_sample(prompt)
    await world.reconfigure(lines={"main": "qwen"})
    await world.labels_issue()

    spent = await usage(world)
    assert await world.reason() == "workflow_budget" and spent.estimates == spent.requests > 0
    assert "estimated" in await world.status_comment()
