"""Which waiting tasks a worker takes."""

import pytest

from policy.engine.placement import ActiveWorkflow, tasks_to_take

NEW, THEIRS = ActiveWorkflow("new", None, 1), ActiveWorkflow("theirs", "other", 2)
OWN, BETWEEN = ActiveWorkflow("own", "me", 2), ActiveWorkflow("between", "me", None)
CASES = {
    "no limit": (None, [NEW, THEIRS, OWN, BETWEEN], {}, [], ["own", "new"]),
    "own before an older new one": (1, [NEW, OWN], {}, [], ["own"]),
    "another's once it is released": (1, [THEIRS], {}, ["theirs"], ["theirs"]),
    "not one that is taken": (1, [NEW, OWN], {"own": "other"}, [], ["new"]),
    "full": (1, [NEW, OWN], {"new": "me"}, [], []),
    "a limit that was lowered": (1, [OWN, NEW], {"a": "me", "b": "me"}, [], []),
    "room is kept between two tasks": (1, [NEW, BETWEEN], {}, [], []),
    "but not against an own task": (1, [BETWEEN, OWN], {}, [], ["own"]),
    "draining": (0, [NEW, OWN], {}, [], []),
}


@pytest.mark.parametrize(("limit", "active", "assigned", "released", "taken"), CASES.values(), ids=CASES)
def test_a_worker_takes(limit, active, assigned, released, taken):
    assert tasks_to_take("me", limit, active, assigned, released) == taken
