"""The `sync` stage: bring the change onto the current head of the base branch."""

import shlex
from dataclasses import replace

from policy.gates.commands import is_tested
from policy.gates.outcome import gates_of
from policy.model.evidence import GateState
from policy.model.forge import Mergeability
from policy.model.holds import ENVIRONMENT_FAULTS, Hold, Reason
from policy.model.revision import Cause, Conflict, PatchSummary, Revision, TreeRef, WorkRequest
from policy.model.steps import Step
from policy.model.workflow import Decision, Note, Stage, Workflow, require
from policy.stages.implement import with_revision


def decide(workflow: Workflow, now: float) -> Decision | None:
    """Work that an agent has already been asked for is finished first."""
    is_due = workflow.publication.must_sync and not workflow.implementation.work_request
    return Step.SYNC if is_due else None


def on_retry(workflow: Workflow, reason: Reason) -> Workflow:
    """An unpushed sync onto a broken base is made again, since a person may have mended the base."""
    if reason not in ENVIRONMENT_FAULTS:
        return workflow
    revision, request = workflow.revision, workflow.implementation.work_request
    is_syncing = (
        revision is not None
        and revision.commit is None
        and (len(revision.tree_ref.parents) > 1 or revision.cause is Cause.SYNC)
    )
    if workflow.is_published and request and request.conflict:
        request = None
    workflow = workflow.with_implementation(work_request=request)
    return workflow.with_publication(must_sync=is_syncing and request is None)


STAGE = Stage(decide, on_retry)


def sync_within_limit(workflow: Workflow) -> Decision:
    return Hold(Reason.TOO_MANY_SYNCS) if workflow.counters.syncs >= workflow.policy.max_syncs else Step.SYNC


def count_sync(workflow: Workflow) -> Workflow:
    return workflow.with_counters(syncs=workflow.counters.syncs + 1)


def may_merge_behind(workflow: Workflow) -> bool:
    """Whether a trial merge can stand in for a pushed sync: no rule wants one, and our commands test the change."""
    is_refused = require(workflow.pull).mergeability is Mergeability.BEHIND
    return workflow.rules.up_to_date is False and not is_refused and is_tested(gates_of(workflow))


def catch_up(workflow: Workflow) -> Decision | None:
    """Have the tree that would land pass the gates. A push is avoided, since it can dismiss an approval."""
    revision = require(workflow.revision)
    if not may_merge_behind(workflow):
        return sync_within_limit(workflow)
    if revision.passed_with_base == workflow.base_head.commit:
        return None
    if (decision := sync_within_limit(workflow)) is not Step.SYNC:
        return decision
    return workflow.with_merging(on_trial=revision).with_publication(must_sync=True)


def after_trial(workflow: Workflow) -> Workflow | None:
    """Go back to the pushed revision if its trial merge fared just as well. Any other result has to be pushed."""
    pushed, trial = workflow.merging.on_trial, require(workflow.revision)
    if pushed is None:
        return None
    workflow, base = workflow.with_merging(on_trial=None), trial.tree_ref.merge_base
    is_clean = trial.cause is Cause.SYNC and trial.patch.id == pushed.patch.id
    may_stay = pushed.commit == workflow.publication.pushed and workflow.publication.purged is None
    if not (is_clean and may_stay and _states(trial) == _states(pushed)):
        return workflow
    note = Note(
        kind="sync", title=f"Passes with {workflow.base_branch} as it is now; nothing to push", commit=base
    )
    workflow = replace(workflow, revision=replace(pushed, passed_with_base=base))
    return workflow.with_publication(replaces=None).with_note(note)


def _states(revision: Revision) -> dict[str, GateState]:
    return {gate.name: gate.state for gate in revision.gates or ()}


def base_rewritten(workflow: Workflow) -> Workflow:
    return workflow.with_publication(must_sync=True)


def may_rewrite_branch(workflow: Workflow) -> bool:
    """Only our own commits are ever overwritten."""
    return workflow.publication.owns_branch and not workflow.publication.has_adopted_commits


def awaiting_rebase(workflow: Workflow, purged: str, base_head: str) -> Workflow:
    """Ask a person to rebase a branch that holds both their commits and one that the base has dropped."""
    command = shlex.join(["git", "rebase", "--onto", base_head, purged, workflow.subject.branch])
    workflow = workflow.with_publication(purged=purged, must_sync=False, accepts_force_push=False)
    return workflow.stopped_by(Hold(Reason.BASE_REWRITTEN, evidence=command))


def with_merged_tree(
    workflow: Workflow, cause: Cause, ref: TreeRef, patch: PatchSummary, conflicts: tuple[str, ...]
) -> Workflow:
    """Record the result of merging the base's commits, or a person's, with ours. Conflicts go to the agent."""
    workflow = workflow.with_publication(must_sync=False)
    if not conflicts:
        return with_revision(workflow, cause, ref, patch)
    conflict = Conflict(marked_tree=ref.tree, paths=conflicts)
    request = WorkRequest(cause=Cause.CONFLICT, tree_ref=ref, conflict=conflict)
    return workflow.with_implementation(work_request=request)
