import pytest

from policy.branch_names import candidate_names, is_task_branch, pull_branch, task_branch

ID = "0123456789ab"


@pytest.mark.parametrize("name", [task_branch(7, ID), task_branch(None, ID), pull_branch(7, ID)])
def test_every_name_that_a_task_branch_may_take_is_known(name):
    assert all(map(is_task_branch, candidate_names(name)))


@pytest.mark.parametrize("name", ["main", "ai", "ai/develop", "feature/ai-search", "release/ai/issue-1"])
def test_people_s_branches_are_not_mistaken_for_one(name):
    assert not is_task_branch(name)
