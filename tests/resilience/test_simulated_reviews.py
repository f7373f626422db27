"""Reviews and setups in the seeded simulation."""

import asyncio
from collections import Counter

import pytest

from controller.admission import pulls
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


class LateStory(ReviewStory):
    def _cast_people(self):
        self._chances = dict.fromkeys(self._chances, 0)
        self.later(70, self.forge.propose)
        self.later(150, self.forge.rebase)


def test_a_slow_start_for_an_older_head_does_not_displace_the_review_of_the_newest(monkeypatch):
    build = pulls.build

    async def slow_at_first(*arguments):
        await asyncio.sleep(200 if asyncio.get_running_loop().time() < 150 else 0)
        return await build(*arguments)

    monkeypatch.setattr(pulls, "build", slow_at_first)
    story = simulate(3, LateStory)
    assert (story.source, story.violations, story.tally["review ends: reviewed"]) == ("bot", [], 1)
