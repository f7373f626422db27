"""The effect of the `split` stage: find the commit on which the merged parts are verified together."""

from controller.context.step import StepContext
from controller.effects.registry import effect
from policy.model.holds import End, Reason
from policy.model.steps import Step
from policy.model.workflow import Update, stop_with
from policy.stages import split


@effect(Step.COLLECT_PARTS)
async def collect_parts(context: StepContext) -> Update:
    """Find the parts' last merge commit. They may have been merged in any order, so git is asked."""
    children, newest = filter(None, split.part_children(context.workflow)), None
    parts = [await context.runtime.store.workflows.get(child.id) for child in children]
    await context.fetch_base()
    for part in parts:
        if commit := part.merging.merge_commit:
            await context.fetch_commit(commit)
            if newest is None or await context.mirror.is_ancestor(newest, commit):
                newest = commit
    if newest is None:
        return stop_with(End(Reason.DONE))
    return lambda workflow: split.with_merged_parts(workflow, newest, parts)
