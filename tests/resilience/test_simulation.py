from collections import Counter

from state import rows
from tests.resilience.simulation.forge import Forge
from tests.resilience.simulation.story import MOST_CHANCES, simulate

SEEDS = range(50)


def is_caught(violation):
    return any(each.startswith(violation) for seed in SEEDS for each in simulate(seed).violations)


def test_every_promise_holds_through_lost_events_errors_pushes_crashes_and_freezes():
    stories = {seed: simulate(seed) for seed in SEEDS}
    tally = sum((story.tally for story in stories.values()), Counter())

    assert not {seed: story.violations for seed, story in stories.items() if story.violations}
    assert all(tally[trouble] for trouble in (*MOST_CHANCES, "writes tried after a takeover"))
    assert tally["ends: confirmed"] >= 0.8 * len(SEEDS)


def test_a_seed_always_gives_the_same_story():
    first, second = simulate(3), simulate(3)

    assert (first.tally, first.served, first.forge.said) == (second.tally, second.served, second.forge.said)


def test_it_catches_a_merge_whose_sha_is_not_pinned(monkeypatch):
    monkeypatch.setattr(Forge, "is_pinned_at", lambda *_: True)

    assert is_caught("a merge without evidence")


def test_it_catches_a_store_that_does_not_check_the_fence(monkeypatch):
    monkeypatch.setattr(rows, "need_fence", lambda *_: None)

    assert is_caught("a stale record")
