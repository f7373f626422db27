"""The effect of the `implement` stage: the authoring agent edits a checkout, which becomes the next revision."""

from dataclasses import replace

from adapters.git.errors import BadSnapshot
from adapters.git.workspaces.workspace import Snapshot, Workspace
from controller.context import checkouts
from controller.context.agent_calls import AgentRequest, call_agent
from controller.context.faults import TaskFailed, failed_attempt
from controller.context.step import stats_of
from controller.context.task import TaskContext, TaskResult
from controller.effects.registry import task
from policy.model.pipeline_names import BARE
from policy.model.results import AgentStep, WorkResult
from policy.model.revision import Cause, WorkRequest
from policy.model.steps import Step
from policy.model.workflow import compose, require
from policy.stages import implement
from state.workflow.timeline import MilestoneResult

PRE_COMMIT_PASSES = 3
STEP_BY_CAUSE: dict[Cause, AgentStep] = {Cause.IMPLEMENTATION: "implement", Cause.CONFLICT: "resolve"}


@task(Step.IMPLEMENT)
async def implement_revision(context: TaskContext) -> TaskResult:
    workflow, wanted = context.workflow, require(context.workflow.implementation.work_request)
    # Resolving a conflict may touch nothing else, so feedback waits for the next revision.
    addressed = workflow.feedback.addressed if wanted.conflict else len(workflow.feedback.received)
    step = STEP_BY_CAUSE.get(wanted.cause, "repair" if workflow.revision else "implement")
    diff = await _given_diff(context, wanted) if workflow.is_fix else None
    workspace = await checkouts.for_author(context, wanted.tree_ref)
    try:
        work = await call_agent(context, workspace, AgentRequest(step, WorkResult, workflow.criteria, diff))
        snapshot = await _snapshot_after_pre_commit(context, workspace, wanted)
    except TaskFailed as failure:
        try:
            draft = (await workspace.snapshot()).tree
        except BadSnapshot:
            raise failure from None
        await context.save_objects(draft, wanted.tree_ref.parents)
        update = compose(lambda workflow: implement.with_draft(workflow, draft), failure.update)
        raise TaskFailed(str(failure), update) from None
    ref = replace(wanted.tree_ref, tree=snapshot.tree)
    patch = await context.save_tree(ref)
    if why := implement.blocked_by(work):
        seen, said = len(workflow.feedback.received), MilestoneResult(content={"text": f"Blocked: {why}"})
        return TaskResult(lambda workflow: implement.with_block(workflow, why, ref.tree, seen), said)
    old_tree = implement.next_tree_ref(workflow).tree if workflow.revision else ref.merge_base
    stats = stats_of(await context.mirror.changes(old_tree, ref.tree)) if workflow.revision else patch.stats
    return TaskResult(
        lambda workflow: implement.with_work(workflow, work, ref.tree, patch, snapshot.left_out, addressed),
        MilestoneResult(content={"text": work.summary}, old_tree=old_tree, new_tree=ref.tree, stats=stats),
    )


async def _given_diff(context: TaskContext, wanted: WorkRequest) -> str:
    return context.runtime.redact(await context.patch_text(wanted.tree_ref.merge_base, wanted.tree_ref.tree))


async def _snapshot_after_pre_commit(
    context: TaskContext, workspace: Workspace, wanted: WorkRequest
) -> Snapshot:
    """Run the policy's `pre_commit` on the changed files until it changes nothing more."""
    policy, snapshot = context.workflow.policy, await _snapshot(workspace)
    is_wanted = policy.pre_commit and not wanted.conflict and context.request.pipeline != BARE
    for _ in range(PRE_COMMIT_PASSES if is_wanted else 0):
        changes = await context.mirror.changes(wanted.tree_ref.merge_base, snapshot.tree)
        paths = [f"./{change.new.path}" for change in changes if change.new]
        if not 0 < len(paths) <= policy.max_changed_files:
            break
        script = f'{policy.pre_commit} "$@"'
        await context.shell(workspace, "pre-commit", script, egress=context.egress(), arguments=paths)
        before, snapshot = snapshot, replace(await _snapshot(workspace), left_out=snapshot.left_out)
        if snapshot.tree == before.tree:
            break
    return snapshot


async def _snapshot(workspace: Workspace) -> Snapshot:
    try:
        return await workspace.snapshot()
    except BadSnapshot as error:
        raise failed_attempt(str(error)) from None
