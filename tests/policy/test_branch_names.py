import pytest

from policy.branch_names import backport_branch, candidate_names, is_task_branch, pull_branch, task_branch

ID = "0123456789ab"


@pytest.mark.parametrize(
    "name",
    [task_branch(7, ID), task_branch(None, ID), pull_branch(7, ID), backport_branch(7, "release/1.x", ID, 1)],
)
def test_every_name_that_a_task_branch_may_take_is_known(name):
    assert all(map(is_task_branch, candidate_names(name)))


@pytest.mark.parametrize("name", ["main", "ai", "ai/develop", "feature/ai-search", "release/ai/issue-1"])
def test_people_s_branches_are_not_mistaken_for_one(name):
    assert not is_task_branch(name)


@pytest.mark.parametrize(("issue", "expected"), [(7, "ai/issue-7"), (None, "ai/abc")])
def test_the_task_branch(issue, expected):
    assert task_branch(issue, "abc") == expected
