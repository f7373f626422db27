"""Reviews and setups in the seeded simulation."""

from collections import Counter

import pytest

from policy.stages import remarks
from tests.resilience.simulation.reviews import ReviewStory, SetupStory
from tests.resilience.simulation.story import simulate

SEEDS = range(12)


@pytest.mark.parametrize(
    ("story_type", "usual_end"),
    [(ReviewStory, "review ends: reviewed"), (SetupStory, "setup ends: setup_offered")],
)
def test_every_promise_holds(story_type, usual_end):
    stories = {seed: simulate(seed, story_type) for seed in SEEDS}

    assert not {seed: story.violations for seed, story in stories.items() if story.violations}
    assert sum((story.tally for story in stories.values()), Counter())[usual_end] >= 0.75 * len(SEEDS)


def test_it_catches_a_review_that_forgets_what_was_said(monkeypatch):
    monkeypatch.setattr(remarks, "said_before", lambda *_: ())
    monkeypatch.setattr(remarks, "_deserves_saying", lambda *_: True)

    violations = (each for seed in range(3, 200, 4) for each in simulate(seed, ReviewStory).violations)
    assert any(each.startswith("something was said twice") for each in violations)
