"""The `adopt` stage: when the task branch is not where we left it, build on the commits that are there."""

from collections.abc import Sequence, Set
from dataclasses import replace

from policy.model.events import Topic
from policy.model.holds import End, Hold, Reason
from policy.model.pipeline_names import UPDATE
from policy.model.revision import TreeRef
from policy.model.steps import Step
from policy.model.workflow import Decision, Note, Stage, Workflow
from policy.stages.publish import after_push, with_head


def decide(workflow: Workflow, now: float) -> Decision | None:
    """This comes before any agent's work, so that none is spent on a head that has moved."""
    pull, pushed = workflow.pull, workflow.publication.pushed
    has_moved = pull and pushed and pull.head != pushed
    return Step.ADOPT if has_moved or workflow.publication.must_adopt else None


def on_retry(workflow: Workflow, reason: Reason) -> Workflow:
    is_rewritten = reason in (Reason.FORCE_PUSHED, Reason.BASE_REWRITTEN)
    return workflow.with_publication(accepts_force_push=is_rewritten)


STAGE = Stage(decide, on_retry)


def branch_moved(workflow: Workflow) -> Workflow:
    return workflow.with_publication(must_adopt=True, must_sync=False)


def branch_rewritten(workflow: Workflow, *, is_deleted: bool) -> Workflow:
    if is_deleted and workflow.publication.accepts_force_push:
        return workflow.with_publication(pushed=None, must_adopt=False)
    hold = Hold(Reason.FORCE_PUSHED, "The branch was deleted." if is_deleted else "")
    # A forge also deletes a branch when its pull request is merged or closed, so read that again.
    return workflow.stopped_by(hold).mark_stale(Topic.PULL)


def end_after_push(workflow: Workflow) -> End | None:
    """Nobody asked for work on a stranger's new commits, and a bot's new commits are a new update."""
    request = workflow.request
    is_new = request.from_stranger or request.pipeline == UPDATE
    return End(Reason.HEAD_MOVED) if is_new and workflow.is_on_given_pull else None


def with_adopted_commits(workflow: Workflow, theirs: TreeRef, paths: Sequence[str], now: float) -> Workflow:
    """Make a person's head the start of whatever comes next."""
    head = theirs.parents[0]
    adopted_paths = tuple(sorted({*workflow.publication.adopted_paths, *paths}))
    workflow = (
        workflow.with_publication(start=theirs, has_adopted_commits=True, adopted_paths=adopted_paths)
        .with_implementation(work_request=None)
        .with_counters(syncs=0, last_failure_fingerprint=None, repair_forced=False)
    )
    note = Note(kind="push", title="Kept a person's commits", commit=head)
    return with_head(workflow, head, now).with_note(note)


def after_late_push(workflow: Workflow, commit: str, covered: Set[str] | None, now: float) -> Workflow:
    """Record a push of ours that landed unnoticed, and put any newer work on top of it.

    `covered` are the work's parents that `commit` contains. None means that the work is no longer based on the
    history of `commit`, and so will replace it.
    """
    revision, request = workflow.revision, workflow.implementation.work_request
    workflow = after_push(workflow, commit, now)
    if covered is None:
        return workflow.with_publication(replaces=commit)

    def on_top(ref: TreeRef) -> TreeRef:
        return replace(ref, parents=(commit, *(each for each in ref.parents if each not in covered)))

    if revision and revision.commit != commit:
        revision = replace(revision, tree_ref=on_top(revision.tree_ref), commit=None)
    request = request and replace(request, tree_ref=on_top(request.tree_ref))
    return replace(workflow, revision=revision).with_implementation(work_request=request)
