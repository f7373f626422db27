"""The `gates` stage: the controller checks the revision itself, and has failures repaired."""

from dataclasses import replace

from policy.config.gate_names import GateName
from policy.gates.outcome import with_waivers
from policy.model.evidence import GateState
from policy.model.holds import End, Hold, Reason
from policy.model.steps import Step
from policy.model.workflow import Decision, Stage, Workflow, require
from policy.stages.implement import may_rework, request_local_repair


def decide(workflow: Workflow, now: float) -> Decision | None:
    """A fix that merely lacks proof goes on, and needs approval before it is published."""
    revision = require(workflow.revision)
    if revision.gates is None:
        return None if workflow.is_as_given else Step.RUN_GATES
    failed = [gate for gate in with_waivers(revision, revision.gates) if gate.state is GateState.FAILED]
    if not failed:
        return None
    names = ", ".join(gate.name for gate in failed)
    if not may_rework(workflow, failed):
        return Hold(Reason.PUSHED_CHANGE_FAILS, names)
    if any(gate.name != GateName.PROOF for gate in failed):
        return request_local_repair(workflow, failed) or End(Reason.GATES_FAILED, names)
    return request_local_repair(workflow, failed) if revision.no_change_reason is None else None


def on_retry(workflow: Workflow, reason: Reason) -> Workflow:
    return without_results(workflow) if reason is Reason.GATES_FAILED else workflow


STAGE = Stage(decide, on_retry)


def without_results(workflow: Workflow) -> Workflow:
    """Have the gates run again."""
    return replace(workflow, revision=workflow.revision and replace(workflow.revision, gates=None))
