"""The `checkout` stage: make the head of the given pull request the first revision."""

from policy.model.events import Topic
from policy.model.holds import End, Reason
from policy.model.revision import Cause, PatchSummary, TreeRef
from policy.model.steps import Step
from policy.model.workflow import Decision, Stage, Workflow
from policy.stages.implement import with_revision
from policy.stages.publish import with_head


def decide(workflow: Workflow, now: float) -> Decision | None:
    return None if workflow.revision else Step.FETCH_PULL


STAGE = Stage(decide)
AFTER_MERGE = Stage(lambda workflow, now: End(Reason.MERGED), after_merge=True)
"""Ends work on a pull request once that is merged. Its branch and its issues are its author's business."""


def with_given_head(workflow: Workflow, ref: TreeRef, patch: PatchSummary, now: float) -> Workflow:
    """Record the fetched head as the first revision. We never rewrite or delete its branch, or end its draft."""
    head, pull = ref.parents[0], workflow.pull
    workflow = workflow.with_publication(
        start=ref, pushed=head, owns_branch=False, has_adopted_commits=True, builds_on_pull=True
    ).with_merging(was_ready=True)
    workflow = with_head(with_revision(workflow, Cause.PERSON, ref, patch, commit=head), head, now)
    return workflow if pull and pull.head == head else workflow.mark_stale(Topic.PULL)
