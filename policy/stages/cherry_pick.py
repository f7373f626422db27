"""The stages of one backport: apply a merged change to the base branch, and find out whether it is needed there."""

from collections.abc import Sequence
from dataclasses import replace

from policy.config.gate_names import GateName
from policy.model.evidence import GateState
from policy.model.holds import End, Reason
from policy.model.revision import Cause, PatchSummary, TreeRef
from policy.model.steps import Step
from policy.model.workflow import Decision, Stage, Workflow, require
from policy.stages import review, sync
from policy.text.phrases import name_list


def decide(workflow: Workflow, now: float) -> Decision | None:
    """A change that is empty, as picked or as the agent has resolved it, leaves nothing to do."""
    revision = workflow.revision
    if workflow.implementation.work_request:
        return None
    if revision is None:
        return Step.CHERRY_PICK
    if not revision.patch.paths and not workflow.publication.pushed:
        return End(Reason.ALREADY_THERE, revision.summary)
    return _after_proof(workflow)


def _after_proof(workflow: Workflow) -> Decision | None:
    """A backport gets no test that the original lacks, so a missing proof is a flag, and goes to no agent."""
    revision = require(workflow.revision)
    gates = revision.gates or ()
    proof, backport = next((gate for gate in gates if gate.name == GateName.PROOF), None), workflow.backport
    if proof is None:
        return None
    has_failed, why = proof.state is GateState.FAILED, "it has no test that fails without it"
    # A proof is only flagged if the pick brings tests and no code, as it does where the code is there already.
    if proof.passing_on_base and (has_failed or backport.is_partly_there):
        why = f"its new tests pass without it: {name_list(proof.passing_on_base)}"
        if not (backport.is_forced or workflow.publication.pushed):
            return End(Reason.NOT_NEEDED, f"On {workflow.base_branch}, {why}.")
    if not has_failed:
        return None
    summary = f"Nothing proves this fix on {workflow.base_branch}: {why}."
    flagged = replace(proof, state=GateState.FLAGGED, summary=summary, output="", passing_on_base=())
    gates = tuple(flagged if gate is proof else gate for gate in gates)
    return replace(workflow, revision=replace(revision, gates=gates))


def _review(workflow: Workflow, now: float) -> Decision | None:
    """People have reviewed the original, so the reviewer is needed only once an agent has changed it."""
    return None if workflow.is_clean_pick else review.decide(workflow, now)


def _finish(workflow: Workflow, now: float) -> Decision:
    return End(Reason.MERGED) if workflow.merging.branch_deleted else Step.DELETE_BRANCH


STAGE = Stage(decide)
REVIEW = Stage(_review)
FINISH = Stage(_finish, after_merge=True)


def with_pick(
    workflow: Workflow,
    ref: TreeRef,
    patch: PatchSummary,
    conflicts: tuple[str, ...],
    authors: Sequence[str],
    original_files: int,
) -> Workflow:
    picked = replace(
        workflow.backport,
        authors=tuple(authors),
        is_partly_there=patch.stats.files < original_files,
        clean_patch=None if conflicts else patch.id,
    )
    workflow = replace(workflow, backport=picked)
    return sync.with_merged_tree(workflow, Cause.IMPLEMENTATION, ref, patch, conflicts)
