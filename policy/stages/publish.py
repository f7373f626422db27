"""The `publish` stage: commit a revision that has passed its gates, push it, and show it in a pull request."""

from collections.abc import Sequence
from dataclasses import replace

from policy.config.gate_names import GateName
from policy.config.keys import Mode
from policy.forge_state.consent import with_new_patch
from policy.forge_state.refresh import force_refresh, refresh
from policy.gates.outcome import unmet_gates
from policy.model.events import Topic
from policy.model.forge import READY_LABEL, Comment, Conversation, Mergeability, Pull, Review
from policy.model.holds import End, Hold, Reason
from policy.model.stage_state import CiState
from policy.model.steps import Step
from policy.model.workflow import Decision, Note, Stage, Workflow, require
from policy.slash_commands.parser import parse_commands
from policy.stages import gates, prepare, sync

PUSHED = "Pushed"
"""Begins the title of a milestone for a push of ours, as against a person's."""
MAX_EARLIER_HEADS = 10


def decide(workflow: Workflow, now: float) -> Decision | None:
    """The gates are asked here too, so that a pipeline which leaves them out cannot publish without them."""
    if unmet := gates.decide(workflow, now):
        return unmet
    if names := unmet_gates(workflow):
        return Hold(
            Reason.REVIEW_UNRESOLVED if GateName.REVIEW in names else Reason.APPROVAL, ", ".join(names)
        )
    if not workflow.should_push and not (workflow.is_fix and workflow.is_published):
        return End(Reason.PATCH_READY)
    commit, pull = require(workflow.revision).commit, workflow.pull
    if commit is None:
        return sync.after_trial(workflow) or force_refresh(workflow, Topic.RULES) or Step.COMMIT
    if not workflow.is_published:
        return force_refresh(workflow, Topic.PULL | Topic.ISSUE) or Step.PUSH
    if workflow.subject.is_local:
        return None if workflow.should_merge else End(Reason.BRANCH_READY)
    if pull is None:
        return prepare.backlog_hold(workflow, now) or force_refresh(workflow, Topic.ISSUE) or Step.OPEN_PULL
    if pull.base not in (None, workflow.base_branch):
        return Hold(Reason.WRONG_BASE, f"It was made and tested for {workflow.base_branch}.")
    is_outdated = workflow.reported.described_commit != commit or workflow.publication.must_retitle
    if is_outdated and not workflow.is_on_given_pull:
        return Step.UPDATE_PULL
    return Step.ANSWER_FEEDBACK if workflow.answers_due else refresh(workflow, Topic.RULES | Topic.BASE)


STAGE = Stage(decide)


def with_commit(workflow: Workflow, commit: str, now: float) -> Workflow:
    workflow = replace(workflow, revision=replace(require(workflow.revision), commit=commit))
    if workflow.is_published:
        return with_head(workflow, commit, now)
    unconfirmed = (*workflow.publication.unconfirmed_pushes, commit)[-MAX_EARLIER_HEADS:]
    return workflow.with_publication(unconfirmed_pushes=unconfirmed)


def with_head(workflow: Workflow, commit: str, now: float) -> Workflow:
    """Record that the remote branch is at `commit`. CI and merging start anew for a new head."""
    pushed, revision, pull = workflow.publication.pushed, workflow.revision, workflow.pull
    if pushed != commit:
        heads = (*workflow.publication.earlier_heads, *filter(None, [pushed]))[-MAX_EARLIER_HEADS:]
        workflow = workflow.with_publication(earlier_heads=heads, unconfirmed_pushes=())
        if not (revision and revision.commit == commit and pushed in revision.same_patch_commits):
            workflow = with_new_patch(workflow)
    if pull and pull.head != commit:
        pull = replace(pull, head=commit, mergeability=Mergeability.UNKNOWN)
    workflow = workflow.with_publication(
        pushed=commit, pull=pull, must_adopt=False, accepts_force_push=False, is_branch_abandoned=False
    )
    if workflow.ci.commit == commit:
        return workflow
    earlier = workflow.ci.checks or workflow.ci.earlier_checks
    return (
        replace(workflow, ci=CiState(commit=commit, since=now, earlier_checks=earlier))
        .with_merging(refusal=None, refused_since=None, enqueued=False, left_queue=False)
        .mark_stale(Topic.CI | Topic.BASE)
    )


def after_push(workflow: Workflow, commit: str, now: float) -> Workflow:
    """The limits on local repairs and review rounds apply to each commit, so a push resets them."""
    workflow = workflow.with_counters(local_repairs=0, review_rounds=0, repair_forced=False)
    note = Note(kind="push", title=f"{PUSHED} {workflow.subject.branch}", commit=commit)
    return with_head(workflow, commit, now).with_note(note)


def with_pull(workflow: Workflow, pull: Pull) -> Workflow:
    """Record the pull request as it was just read."""
    merging = workflow.merging
    if pull.number == workflow.subject.pull and not workflow.is_on_given_pull:
        return workflow.with_observed(given_pull=pull)
    workflow = workflow.with_publication(pull=pull).with_merging(
        enqueued=merging.enqueued or pull.queued, was_ready=merging.was_ready or not pull.draft
    )
    if pull.state == "closed":
        return workflow.stopped_by(End(Reason.PULL_CLOSED))
    if pull.state == "merged" and pull.merge_commit:
        return with_merge_commit(workflow, pull.merge_commit)
    if workflow.is_on_given_pull and workflow.request.by_label and READY_LABEL not in pull.labels:
        return workflow.stopped_by(End(Reason.LABEL_REMOVED))
    return workflow


def on_own_branch(workflow: Workflow, branch: str) -> Workflow:
    """Go on in a pull request of ours, whose branch holds the given one's commits as they are.

    No mode merges it, since the labels and reviews that may forbid that are on the given one.
    """
    subject = replace(workflow.subject, branch=branch, fork=None, strategy="worktree")
    return (
        replace(workflow, subject=subject)
        .with_publication(pull=None, pushed=None, earlier_heads=(), builds_on_pull=False)
        .with_observed(given_pull=workflow.pull, approvals={}, changes_requested_by=frozenset())
        .with_merging(was_ready=False)
        .with_controls(mode=Mode.DRAFT)
    )


def after_retitling(workflow: Workflow) -> Workflow:
    return workflow.with_publication(must_retitle=False).mark_stale(Topic.PULL)


def with_existing_pull(
    workflow: Workflow, pull: Pull, comments: Sequence[Comment], reviews: Sequence[Review]
) -> Workflow:
    """Take over an open pull request. Its old commands were for an earlier workflow, but its threads count."""
    observed = workflow.observed
    last = max((comment.id for comment in comments if comment.at < workflow.created_at), default=0)
    outdated = {each.key for each in reviews if each.commit != pull.head or parse_commands(each.body)}
    workflow = workflow.with_observed(
        last_comment={**observed.last_comment, Conversation("pull", pull.number).key: last},
        processed_reviews=observed.processed_reviews | outdated,
    )
    return with_new_patch(with_pull(workflow, pull))


def with_merge_commit(workflow: Workflow, commit: str) -> Workflow:
    """Record the merge, whoever made it. Work on the branch ends, and what landed is verified."""
    if workflow.is_merged:
        return workflow
    return (
        workflow.with_merging(merge_commit=commit, enqueued=False)
        .with_engine(hold=None, task=None, has_merge_lock=False)
        .with_implementation(work_request=None)
        .mark_feedback_addressed()
        .with_counters(attempts=0)
        .with_note(Note(kind="merge", title="Merged", commit=commit))
    )
