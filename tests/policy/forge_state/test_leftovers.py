"""What a stale worker leaves on the forge, and which of it is tidied away."""

import pytest

from policy.forge_state import leftovers
from policy.forge_state.markers import with_marker
from policy.model.forge import Comment, Person
from tests.support.scenario.driver import a_pull
from tests.support.scenario.events import played, reach

US = Person("us", is_us=True)
OURS = "0123456789ab"


@pytest.mark.parametrize(
    ("markers", "author", "expected"),
    [
        pytest.param({5: f"{OURS}:a", 6: f"{OURS}:a", 7: f"{OURS}:b"}, US, [6], id="the first stays"),
        pytest.param({-1: f"{OURS}:status", 0: f"{OURS}:status"}, US, [-1], id="or the recorded one"),
        pytest.param({5: "reply:help:3", 6: "reply:help:3"}, US, [6], id="replies too"),
        pytest.param({5: "other:a", 6: "other:a"}, US, [], id="not another workflow's"),
        pytest.param({5: f"{OURS}:a", 6: f"{OURS}:a"}, Person("copycat"), [], id="not a person's"),
    ],
)
def test_repeated_comments(markers, author, expected):
    comments = [
        Comment(id=id, author=author, body=with_marker("Text", name), at=0) for id, name in markers.items()
    ]

    assert leftovers.duplicate_comments(played(reach("plan")), comments) == expected


@pytest.mark.parametrize(
    ("point", "number", "expected"),
    [("ci_running", 3, True), ("ci_running", 2, False), ("ci_running", 1, False), ("write", 3, False)],
)
def test_only_a_pull_request_newer_than_ours_is_extra(point, number, expected):
    assert leftovers.is_duplicate_pull(played(reach(point)), a_pull(number=number)) == expected


@pytest.mark.parametrize(
    ("point", "other", "expected"),
    [
        ("confirmed", {"branch": "other"}, True),
        ("confirmed", {"issue": 9}, True),
        ("confirmed", {"issue": 9, "branch": "other"}, False),
        ("write", {}, False),
    ],
)
def test_an_ended_workflow_is_succeeded_on_its_issue_or_branch(point, other, expected):
    assert leftovers.is_superseded(played(reach(point)), [played(**other)]) == expected
