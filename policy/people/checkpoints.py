"""The two ways back to a milestone's checkpoint: cancelling the rounds since, and forking a new workflow."""

from dataclasses import replace

from policy.errors import Refused
from policy.model.engine_state import Counters
from policy.model.events import Topic
from policy.model.holds import Hold, Reason
from policy.model.pipeline_names import CHERRY_PICK, REVIEW
from policy.model.workflow import Note, Workflow, require
from policy.people.controls import Control, apply, refuse_if_handed_out, refuse_unless
from policy.stages import gates
from policy.stages.implement import next_tree_ref
from policy.stages.prepare import with_locked_base


def cancel_round(workflow: Workflow, checkpoint: Workflow, feedback: Control) -> Workflow:
    """Go back to the work of `checkpoint`. What is pushed stays in history, and a new commit undoes it."""
    refuse_unless(not workflow.ended and not workflow.is_merged, workflow, "There is no round to cancel")
    refuse_unless(not workflow.merging.enqueued, workflow, "The pull request is in the merge queue")
    refuse_unless(workflow.request.pipeline != REVIEW, workflow, "A review changes nothing")
    refuse_if_handed_out(workflow)
    revision, pushed = checkpoint.revision, workflow.publication.pushed
    if pushed != checkpoint.publication.pushed:
        current, wanted = next_tree_ref(workflow), next_tree_ref(checkpoint)
        if current.merge_base != wanted.merge_base or workflow.publication.has_adopted_commits:
            raise Refused(
                "Others' commits have joined the branch since then; fork from that milestone instead."
            )
        ref = replace(current, tree=wanted.tree, parents=(require(pushed),))
        revision = revision and replace(revision, tree_ref=ref, commit=None)
        workflow = workflow.with_publication(start=ref)
    workflow = replace(workflow, planning=checkpoint.planning, brief=checkpoint.brief, revision=revision)
    workflow = (
        replace(workflow, counters=Counters())
        .with_implementation(work_request=None)
        .with_engine(hold=Hold(Reason.ROUND_CANCELLED), task=None, phase=checkpoint.engine.phase, sessions={})
        .with_controls(cancelled_rounds=workflow.controls.cancelled_rounds + 1)
        .with_feedback(addressed=len(workflow.feedback.received))
        .with_reported(pending_answers=())
        .mark_stale(Topic.WATCHED)
        .with_note(
            Note(kind="control", title="cancel round", by=feedback.by, by_operator=feedback.by_operator)
        )
    )
    if checkpoint.controls.mode is not workflow.controls.mode or checkpoint.base != workflow.base:
        # A stranger's change needs approval only once it is to be pushed, and a fork has a policy of its own.
        workflow = gates.without_results(workflow)
    return _with_feedback_if_any(workflow, feedback)


def fork(new: Workflow, checkpoint: Workflow, source: Workflow) -> Workflow:
    """Give a new workflow the work of `checkpoint`. It fetches that base again, so today's settings apply."""
    check_forkable(checkpoint)
    ref = next_tree_ref(checkpoint) if checkpoint.publication.start else None
    revision, engine = checkpoint.revision, checkpoint.engine
    # Only a line's latest transcript is stored, and a later one tells of work that the fork does not have.
    sessions = {
        line: replace(session, fork=True)
        for line, session in engine.sessions.items()
        if source.engine.sessions.get(line) == session
    }
    if revision:
        revision = replace(revision, tree_ref=require(ref), commit=None, gates=None, approval=None)
    then = checkpoint.subject
    subject = replace(new.subject, base_branch=then.base_branch, locked_base=then.locked_base)
    new = with_locked_base(replace(new, subject=subject, feedback=checkpoint.feedback), checkpoint.base)
    return (
        replace(
            new, planning=replace(checkpoint.planning, seconds=0), brief=checkpoint.brief, revision=revision
        )
        .with_publication(start=ref)
        .with_controls(mode=checkpoint.controls.mode, mode_set_by=new.request.requester)
        .with_engine(
            phase=engine.phase,
            revisions_made=engine.revisions_made,
            tasks_made=engine.tasks_made,
            sessions=sessions,
        )
    )


def check_forkable(checkpoint: Workflow) -> None:
    if checkpoint.is_merged:
        raise Refused("The change was already merged at that milestone; fork from an earlier one.")
    if checkpoint.subject.pull or checkpoint.request.pipeline == CHERRY_PICK:
        raise Refused("Work on someone's pull request cannot be forked; ask for it again there.")
    if checkpoint.subject.cutoff:
        raise Refused("An attempt of an evaluation cannot be forked, since its repository is a past one.")


def start_fork(workflow: Workflow, feedback: str) -> Workflow:
    """Add the fork's first entries, which follow those that were copied from its source's timeline."""
    request = workflow.request
    note = Note(
        kind="control",
        title="fork",
        by=request.actor,
        by_operator=request.by_operator,
        text=f"From {workflow.forked_from}",
    )
    control = Control("feedback", request.actor, feedback, request.by_operator, by_id=request.actor_id)
    return _with_feedback_if_any(workflow.with_note(note), control)


def _with_feedback_if_any(workflow: Workflow, feedback: Control) -> Workflow:
    return apply(workflow, feedback) if feedback.argument.strip() else workflow
