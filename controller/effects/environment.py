"""The effects of the `setup` pipeline. Its agent is shown the base alone, so it may reach what `setup` may."""

from dataclasses import replace

from controller.context import bases, environments
from controller.context.agent_calls import AgentRequest, call_agent
from controller.context.faults import TaskFailed
from controller.context.task import TaskContext, TaskResult
from controller.effects.gates import gates_milestone, static_gates
from controller.effects.registry import task
from policy.config.gate_names import GateName
from policy.config.keys import POLICY_FILE
from policy.config.toml_file import BadConfig
from policy.model.diff import Blob, FileChange
from policy.model.evidence import GateResult
from policy.model.holds import Reason
from policy.model.results import SetupProposal, WorkResult
from policy.model.steps import Step
from policy.model.workflow import require
from policy.stages import environment, implement
from state.workflow.timeline import MilestoneResult


@task(Step.PROPOSE_SETUP)
async def propose_setup(context: TaskContext) -> TaskResult:
    """Have an agent propose `setup` and the commands, and write them into the policy file.

    Only the agent's result counts. Whatever it installs or edits in its checkout is left there.
    """
    wanted, mirror = require(context.workflow.implementation.work_request).tree_ref, context.mirror
    workspace, base = context.workspace("main"), wanted.merge_base
    addressed = len(context.workflow.feedback.received)
    await workspace.checkout(base, clean=False, base=context.base_at(base))
    proposal = await call_agent(context, workspace, AgentRequest("setup", SetupProposal, {}))
    content = environment.with_proposal(
        (await mirror.read(base, [POLICY_FILE])).get(POLICY_FILE, b""), proposal
    )
    file = Blob(path=POLICY_FILE, mode="100644", sha="", size=len(content), content=content)
    ref = replace(wanted, tree=await mirror.overlay(base, [FileChange(None, file)]))
    patch = await context.save_tree(ref)
    work = WorkResult(summary=proposal.summary)
    return TaskResult(
        lambda workflow: implement.with_work(workflow, work, ref.tree, patch, (), addressed),
        MilestoneResult(content={"text": work.summary}, old_tree=base, new_tree=ref.tree, stats=patch.stats),
    )


@task(Step.REHEARSE)
async def rehearse(context: TaskContext) -> TaskResult:
    revision = context.revision
    changes = await context.mirror.changes(revision.tree_ref.merge_base, revision.tree)
    leaks = [
        each
        for each in await static_gates(context, changes)
        if each.name == GateName.SECRETS and not each.passed
    ]
    gates = tuple(leaks or await _rehearse(context))
    return TaskResult(
        implement.add_evidence(revision, lambda revision: replace(revision, gates=gates)),
        gates_milestone(gates),
    )


async def _rehearse(context: TaskContext) -> list[GateResult]:
    """Run the proposed policy.

    A fault that would hold another workflow becomes a failed gate, for the agent to mend.
    """
    revision = context.revision
    try:
        policy = await bases.policy_in(context, revision.tree, await context.mirror.paths(revision.tree))
    except BadConfig as error:
        return [environment.unusable(str(error))]
    context.workflow = replace(context.workflow, base=replace(context.base, policy=policy))
    try:
        results = await environments.rehearse(
            context, context.workspace("scratch"), revision.tree_ref.merge_base
        )
    except TaskFailed as failure:
        stop = failure.stop
        if stop is None or stop.reason not in (Reason.BROKEN_ENVIRONMENT, Reason.BLOCKED_HOST):
            raise
        why = (
            f"It needs {stop.detail}, which only the operator can allow."
            if stop.reason is Reason.BLOCKED_HOST
            else stop.detail
        )
        return [environment.unusable(why, stop.evidence)]
    return environment.judge_rehearsal(policy, results.runs, sorted(context.setup_hosts))
