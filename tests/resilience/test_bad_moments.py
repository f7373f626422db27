"""Stories with one mishap each, at the moment when it does the most harm."""

import pytest

from adapters.forges.protocol import TransientForgeError
from adapters.git.errors import TransientGitError
from controller.engine import reconcile
from policy.engine.retries import is_due_to_archiving
from policy.forge_state.reporting import mark_unconfirmed
from policy.model.events import Topic
from policy.model.forge import READY_LABEL, Conversation, Issue
from policy.model.holds import Reason
from policy.model.steps import Step
from policy.people.issue_changes import with_issue
from tests.resilience.simulation import story
from tests.resilience.simulation.disruptions import KEY_FILE
from tests.resilience.simulation.forge import MAINTAINER
from tests.support.builders import admitted

BRANCH, ISSUE = "ai/issue-1", Conversation("issue", 1)
READY = frozenset([READY_LABEL])


@pytest.fixture
def with_mishap(monkeypatch):
    """`mishap` gets the forge and the context before each try of `step`. The work must end well all the same."""

    def cast(self):
        self.forge.person_pushes(None, KEY_FILE)
        self.later(1, self.forge.open_ready_issue, 1)

    def simulate(step, mishap):
        effect = reconcile.EFFECTS[step]

        async def after_the_mishap(context):
            mishap(context.runtime.story.forge, context)
            return await effect(context)

        monkeypatch.setitem(reconcile.EFFECTS, step, after_the_mishap)
        monkeypatch.setattr(story, "MAX_CHANCES", dict.fromkeys(story.MAX_CHANCES, 0))
        monkeypatch.setattr(story.Story, "_cast_people", cast)
        told = story.simulate(0)
        assert (told.violations, [each.reason for each in told.workflows()]) == ([], [Reason.CONFIRMED])
        return told

    return simulate


def test_a_rename_just_before_the_issue_is_closed_leaves_it_closed(with_mishap):
    told = with_mishap(Step.CLOSE_ISSUE, rename)

    assert not told.forge.issue(1).open


def rename(forge, context):
    forge.rename("elsewhere/product")


def archive_briefly(forge, context):
    world = context.runtime.story
    if not world.tally["archived"]:
        world.tally["archived"], forge.is_archived = 1, True
        world.later(100, setattr, forge, "is_archived", False)


def test_a_merged_branch_is_deleted_once_the_repository_is_no_longer_archived(with_mishap):
    assert with_mishap(Step.DELETE_BRANCH, archive_briefly).forge.branches[BRANCH] is None


@pytest.mark.parametrize(
    ("refusal", "expected"),
    [
        ("This repository was archived so it is read-only.", True),
        ("You can't push code to an archived project.", True),
        ("Cannot delete this protected branch of acme/archived", False),
        ("archived-things is protected", False),
    ],
)
def test_a_name_does_not_make_a_repository_archived(refusal, expected):
    assert is_due_to_archiving(refusal) is expected


@pytest.mark.parametrize("mishap", [rename, archive_briefly])
def test_a_mishap_just_before_tidying_leaves_no_leftovers(with_mishap, monkeypatch, mishap):
    close = reconcile.EFFECTS[Step.CLOSE_ISSUE]

    async def with_a_leftover(context):
        forge, change = context.runtime.story.forge, await close(context)
        forge.add_comment(ISSUE, forge.comments(ISSUE)[0].body)
        return lambda workflow: change(workflow).mark_stale(Topic.LEFTOVERS)

    monkeypatch.setitem(reconcile.EFFECTS, Step.CLOSE_ISSUE, with_a_leftover)

    told = with_mishap(Step.REMOVE_LEFTOVERS, mishap)

    assert told.tally["repeated comments deleted"] == 1


@pytest.mark.parametrize("is_purge", [False, True])
def test_our_push_that_lands_after_its_revision_was_superseded_is_not_a_persons(with_mishap, is_purge):
    commits = []

    def delay_the_first(forge, context):
        commits.append(context.workflow.revision.commit)
        if len(commits) == 1 and is_purge:
            forge.purge(KEY_FILE)
        elif len(commits) == 1:
            forge.add_comment(ISSUE, "/ai Note it in the changelog", MAINTAINER)
        if len(commits) == 1 or (commits[-1] == commits[0] and not is_purge):
            raise TransientGitError("It timed out.")
        if commits[-1] != commits[0] and not forge.branches.get(BRANCH):
            forge.move(BRANCH, commits[0])

    told = with_mishap(Step.PUSH, delay_the_first)

    (workflow,) = told.workflows()
    assert not workflow.publication.has_adopted_commits
    assert (commits[0] in told.objects.reach(workflow.publication.pushed)) is not is_purge


def test_feedback_that_crosses_our_closing_of_the_issue_gets_its_follow_up(with_mishap):
    def close_unrecorded(forge, context):
        if forge.issue(1).open:
            forge.add_comment(ISSUE, "/ai Note it in the changelog", MAINTAINER)
            forge.close_issue(1)
            raise TransientForgeError("The connection broke.")

    assert with_mishap(Step.CLOSE_ISSUE, close_unrecorded).tally["merges"] == 2


def test_once_the_issue_was_reopened_closing_it_is_a_stop_again():
    following_up = mark_unconfirmed(admitted(), Step.CLOSE_ISSUE)
    reasons = []
    for is_open in (True, False, True, False):
        issue = Issue(number=1, title="", body="", author=MAINTAINER, open=is_open, labels=READY, url="")
        following_up = with_issue(following_up, issue)
        reasons.append(following_up.reason)

    assert reasons == [None, None, None, Reason.ISSUE_CLOSED]


def test_a_purge_while_a_lost_mirror_is_restored_stops_the_push(with_mishap):
    def lose_the_mirror(forge, context):
        if forge.purged:
            return
        mirror, unpack = context.mirror, context.mirror.unpack
        mirror.present.clear()
        context.runtime.disk.of(context.workflow.id).objects.clear()

        async def slowly(pack):
            del mirror.unpack
            forge.purge(KEY_FILE)
            await unpack(pack)

        mirror.unpack = slowly

    told = with_mishap(Step.PUSH, lose_the_mirror)

    assert told.forge.purged and not told.tally["purges between a step's look and its write"]
