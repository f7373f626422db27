"""What a worker writes on the forge after losing its claim is cleared away, and nothing else is."""

import asyncio
from dataclasses import replace

import pytest

from controller.engine import reconcile
from policy.engine.decide import advance
from policy.engine.retries import after_permanent_error
from policy.forge_state import leftovers
from policy.forge_state.markers import with_marker
from policy.model.events import Topic
from policy.model.forge import Comment, Conversation
from policy.model.forge_state import Reported
from policy.model.holds import End, Reason
from policy.model.steps import Step
from state.workflow.writes import Workflows
from tests.resilience.simulation import story
from tests.resilience.simulation.forge import BASE, MAINTAINER, US
from tests.resilience.simulation.workers import SILENCE_SECONDS
from tests.support.builders import NOW, admitted, green

BRANCH = "ai/issue-1"


@pytest.fixture
def oversleeping(monkeypatch):
    """A story with one mishap: a worker freezes just before its first `call` in `step`, until the work has ended."""

    def simulate(step, call, meanwhile=lambda forge: None):
        effect, slept = reconcile.EFFECTS[step], []

        async def with_a_freeze(context):
            worker, world = context.runtime, context.runtime.story

            async def late(*given, **named):
                del vars(client)[call]
                if slept:
                    return await getattr(client, call)(*given, **named)
                slept.append(worker)
                world.later(SILENCE_SECONDS, world.queue.take_back, worker)
                while not all(each.ended and not each.engine.step for each in world.workflows()):
                    await asyncio.sleep(60)
                meanwhile(world.forge)
                return await getattr(client, call)(*given, **named)

            client = context.tracker
            if not slept:
                setattr(client, call, late)
            return await effect(context)

        monkeypatch.setitem(reconcile.EFFECTS, step, with_a_freeze)
        monkeypatch.setattr(story, "MAX_CHANCES", dict.fromkeys(story.MAX_CHANCES, 0))
        monkeypatch.setattr(
            story.Story, "_cast_people", lambda self: self.later(1, self.forge.open_ready_issue, 1)
        )
        told = story.simulate(0)
        assert slept
        return told

    return simulate


def restore_branch(forge):
    (merged,) = forge.proposals.values()
    forge.move(BRANCH, merged.pull.head)


CASES = [
    (Step.REPORT_STATUS, "add_comment", lambda forge: None, "repeated comments"),
    (Step.REPORT_LABEL, "add_label", lambda forge: None, "the labels are"),
    (Step.PUSH, "git", lambda forge: None, "the merged branch is there"),
    (Step.OPEN_PULL, "open_pull", restore_branch, "an extra pull request"),
]


@pytest.mark.parametrize(("step", "call", "meanwhile", "leftover"), CASES)
def test_what_a_worker_writes_after_the_end_is_cleared_away(oversleeping, step, call, meanwhile, leftover):
    assert oversleeping(step, call, meanwhile).violations == []


@pytest.mark.parametrize(("step", "call", "meanwhile", "leftover"), CASES)
def test_the_simulation_catches_what_is_left(oversleeping, monkeypatch, step, call, meanwhile, leftover):
    monkeypatch.setattr(Workflows, "signal_leftovers_if_fenced", lambda *_: asyncio.sleep(0))

    assert any(each.startswith(leftover) for each in oversleeping(step, call, meanwhile).violations)


def test_a_status_comment_that_was_overwritten_is_shown_anew(oversleeping):
    before = []

    def look(forge):
        before.extend(forge.comments(Conversation("issue", 1)))

    told = oversleeping(Step.REPORT_STATUS, "edit_comment", look)

    assert told.forge.comments(Conversation("issue", 1)) == before


def test_a_branch_with_a_persons_commit_stays(oversleeping):
    def work_on(forge):
        restore_branch(forge)
        forge.person_pushes(BRANCH)

    told = oversleeping(Step.OPEN_PULL, "open_pull", work_on)

    assert (told.violations, told.tally["extra pull requests closed"]) == ([], 1)
    assert told.forge.branches[BRANCH] in told.forge.by_people


def test_a_persons_pull_request_stays_open_with_its_branch(oversleeping):
    def propose(forge):
        restore_branch(forge)
        forge.open_pull(branch=BRANCH, base=BASE, title="More", body="Mine", draft=False)

    forge = oversleeping(Step.REPORT_LABEL, "add_label", propose).forge

    assert forge.pull_body(forge.find_pull(BRANCH).number) == "Mine"
    assert forge.branches[BRANCH]


def test_only_our_own_repeats_go_and_the_recorded_comment_stays():
    workflow = replace(admitted(), reported=Reported(status_comment=2))
    status, other = f"{workflow.id}:status", "another:status"
    said = [
        (US, status),
        (US, status),
        (MAINTAINER, status),
        (US, other),
        (US, other),
        *[(US, "reply:9")] * 2,
    ]
    comments = [
        Comment(id=id, author=author, body=with_marker("Words", name), at=NOW)
        for id, (author, name) in enumerate(said, 1)
    ]

    assert leftovers.duplicate_comments(workflow, comments) == [1, 7]


def test_an_ended_workflow_yields_to_another_on_its_issue_or_branch():
    ended = green().stopped_by(End(Reason.STOPPED))

    def yields_to(**subject):
        return leftovers.is_superseded(ended, [replace(ended, subject=replace(ended.subject, **subject))])

    assert yields_to(issue=None) and yields_to(branch="other")
    assert not yields_to(issue=2, branch="other")


def test_a_refusal_to_tidy_stops_nothing_and_is_not_tried_for_ever():
    waiting = advance(green().mark_stale(Topic.LEFTOVERS).with_controls(paused_by="maintainer"), NOW)

    after = advance(after_permanent_error(waiting, waiting.engine.step, End(Reason.FORGE_ERROR), NOW), NOW)

    assert waiting.engine.step is Step.REMOVE_LEFTOVERS
    assert after.engine.step is not Step.REMOVE_LEFTOVERS and after.hold_or_end is None
