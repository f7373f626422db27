import asyncio
from collections import Counter

import pytest

from controller.context import renames, trust
from controller.effects import history
from policy.engine import retries
from policy.model.holds import End, Reason
from state.workflow import rows
from tests.resilience.simulation import disruptions
from tests.resilience.simulation.forge import Forge
from tests.resilience.simulation.story import MAX_CHANCES, simulate

SEEDS = range(60)


def is_caught(violation):
    return any(each.startswith(violation) for seed in range(200) for each in simulate(seed).violations)


def test_every_promise_holds_through_lost_events_errors_pushes_crashes_and_freezes():
    stories = {seed: simulate(seed) for seed in SEEDS}
    tally = sum((story.tally for story in stories.values()), Counter())

    assert not {seed: story.violations for seed, story in stories.items() if story.violations}
    assert all(
        tally[trouble] for trouble in (*MAX_CHANCES, *disruptions.CHANCES, "writes tried after a takeover")
    )
    assert tally["parts: merged"] and tally["candidates: candidate_chosen"]
    assert tally["ends: confirmed"] >= 0.75 * len(SEEDS)


def test_a_seed_always_gives_the_same_story():
    first, second = simulate(3), simulate(3)

    assert (first.tally, first.served, first.forge.said) == (second.tally, second.served, second.forge.said)


def test_it_catches_a_merge_whose_sha_is_not_pinned(monkeypatch):
    monkeypatch.setattr(Forge, "is_pinned_at", lambda *_: True)

    assert is_caught("a merge without evidence")


def test_it_catches_a_store_that_does_not_check_the_fence(monkeypatch):
    monkeypatch.setattr(rows, "check_fence", lambda *_: None)

    assert is_caught("a stale record")


async def never(*_):
    return None


async def by_login(runtime, forge, person):
    return person.login in runtime.settings.forges[forge].trusted_logins


def giving_up(workflow, step, *arguments, patient=retries.after_transient_error):
    return (
        workflow.stopped_by(End(Reason.FORGE_ERROR))
        if not workflow.ended and workflow.engine.outage and workflow.engine.outage.tries >= 12
        else patient(workflow, step, *arguments)
    )


def dropping(workflow, *_):
    return retries._mute(workflow)


@pytest.mark.parametrize(
    ("disruption", "module", "name", "fault", "violation"),
    [
        ("rewritten base", history, "is_base_rewritten", never, "a purged commit came back"),
        ("renamed account", trust, "is_listed", by_login, "it rests at End(reason=<Reason.STOPPED"),
        (
            "renamed repository",
            renames,
            "unless_renamed",
            lambda _, change: asyncio.sleep(0, change),
            "it rests at",
        ),
        ("renamed base", renames, "detect_rename", never, "it rests at"),
        ("locked issue", retries, "_with_undelivered", dropping, "nobody was told"),
        (
            "long outage",
            retries,
            "after_transient_error",
            giving_up,
            "it rests at End(reason=<Reason.FORGE_ERROR",
        ),
    ],
)
def test_it_catches_a_controller_that_mishandles(monkeypatch, disruption, module, name, fault, violation):
    monkeypatch.setattr(disruptions, "CHANCES", {disruption: 1})
    monkeypatch.setattr(module, name, fault)

    assert is_caught(violation)
