"""What a plan must hold for each outcome."""

import pytest
from pydantic import ValidationError

from policy.model.results import Plan

CHANGE = {"title": "Add days", "kind": "feature", "summary": "Days too.", "criteria": []}


def split(*after):
    parts = [{"title": "A part", "summary": "", "criteria": [], "after": each} for each in after]
    return CHANGE | {"outcome": "split", "parts": parts}


def test_a_plan_without_the_newer_fields_is_a_change_of_normal_size():
    plan = Plan.model_validate(CHANGE)
    assert (plan.outcome, plan.size, plan.parts) == ("change", "normal", ())


@pytest.mark.parametrize("more", [{}, {"title": "", "criteria": []}])
def test_an_answer_needs_only_its_text(more):
    assert Plan.model_validate({"outcome": "answer", "summary": "Yes."} | more).summary == "Yes."


def test_a_part_may_wait_for_a_later_one():
    assert Plan.model_validate(split([1], [], [0, 1])).parts[0].after == (1,)


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ({"summary": "No title."}, "title"),
        ({"outcome": "decline", "summary": " "}, "text of the decline"),
        (split([]), "between 2 and 10"),
        (split(*[[]] * 11), "between 2 and 10"),
        (split([], [2]), "from 0 to 1"),
        (split([], [-1]), "from 0 to 1"),
        (split([], [1]), "waits for itself"),
        (split([1], [0]), "waits for itself"),
    ],
)
def test_a_plan_that_does_not_fit_its_outcome_is_refused_with_the_reason(given, complaint):
    with pytest.raises(ValidationError, match=complaint):
        Plan.model_validate(given)
