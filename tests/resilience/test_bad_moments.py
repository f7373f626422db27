"""Stories with one mishap each, at the moment when it does the most harm."""

import pytest

from adapters.git.errors import GitHiccup
from controller import reconcile
from policy.forge import Conversation
from policy.holds import Reason
from policy.steps import Step
from policy.work_item import Topic
from tests.resilience.simulation import story
from tests.resilience.simulation.forge import MAINTAINER
from tests.resilience.simulation.upheavals import KEY_FILE

BRANCH, ISSUE = "ai/issue-1", Conversation("issue", 1)


@pytest.fixture
def with_mishap(monkeypatch):
    """`mishap` gets the forge and the case before each try of `step`. The work must end well all the same."""

    def cast(self):
        self.forge.person_pushes(None, KEY_FILE)
        self.later(1, self.forge.open_ready_issue, 1)

    def simulate(step, mishap):
        effect = reconcile.EFFECTS[step]

        async def after_the_mishap(case):
            mishap(case.service.story.forge, case)
            return await effect(case)

        monkeypatch.setitem(reconcile.EFFECTS, step, after_the_mishap)
        monkeypatch.setattr(story, "MOST_CHANCES", dict.fromkeys(story.MOST_CHANCES, 0))
        monkeypatch.setattr(story.Story, "_cast_people", cast)
        told = story.simulate(0)
        assert (told.violations, [each.reason for each in told.workflows()]) == ([], [Reason.CONFIRMED])
        return told

    return simulate


def test_a_rename_just_before_the_issue_is_closed_leaves_it_closed(with_mishap):
    told = with_mishap(Step.CLOSE_ISSUE, lambda forge, case: forge.rename("elsewhere/product"))

    assert not told.forge.issue(1).open


def test_a_rename_just_before_tidying_leaves_no_leftovers(with_mishap, monkeypatch):
    close = reconcile.EFFECTS[Step.CLOSE_ISSUE]

    async def with_a_leftover(case):
        forge, change = case.service.story.forge, await close(case)
        forge.add_comment(ISSUE, forge.comments(ISSUE)[0].body)
        return lambda workflow: change(workflow).doubting(Topic.LEFTOVERS)

    monkeypatch.setitem(reconcile.EFFECTS, Step.CLOSE_ISSUE, with_a_leftover)

    told = with_mishap(Step.TIDY, lambda forge, case: forge.rename("elsewhere/product"))

    assert told.tally["repeated comments deleted"] == 1


@pytest.mark.parametrize("is_purge", [False, True])
def test_our_push_that_lands_after_its_revision_was_superseded_is_not_a_persons(with_mishap, is_purge):
    commits = []

    def delay_the_first(forge, case):
        commits.append(case.workflow.revision.commit)
        if len(commits) == 1 and is_purge:
            forge.purge(KEY_FILE)
        elif len(commits) == 1:
            forge.add_comment(ISSUE, "/ai Note it in the changelog", MAINTAINER)
        if len(commits) == 1 or (commits[-1] == commits[0] and not is_purge):
            raise GitHiccup("It timed out.")
        if commits[-1] != commits[0] and not forge.branches.get(BRANCH):
            forge.move(BRANCH, commits[0])

    told = with_mishap(Step.PUSH, delay_the_first)

    (workflow,) = told.workflows()
    assert not workflow.delivery.adopted
    assert (commits[0] in told.objects.reach(workflow.delivery.pushed)) is not is_purge
