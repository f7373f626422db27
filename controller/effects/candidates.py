"""The effect of the `candidates` stage: weigh a child's attempt against the workflow's own."""

from controller.context.step import StepContext
from controller.effects.registry import effect
from policy.model.steps import Step
from policy.model.workflow import Update, require
from policy.stages import candidates


@effect(Step.WEIGH_CANDIDATE)
async def weigh_candidate(context: StepContext) -> Update:
    """Compare the child's revision with the workflow's own.

    A better revision is saved with the parent too, since unpushed work is restored from a workflow's own packs.
    """
    candidate = await context.runtime.store.workflows.get(require(candidates.current(context.workflow)).id)
    if candidates.is_better(candidate, context.workflow):
        theirs = StepContext(context.runtime, candidate)
        await theirs.ensure_objects()
        await context.save_objects(theirs.revision.tree, theirs.revision.tree_ref.parents)
    return lambda workflow: candidates.with_candidate(workflow, candidate)
