"""The effect of the `sync` stage: merge the base branch into the change, or replay the change on it."""

from adapters.git.mirrors.replay import SCRATCH_AUTHOR, replay
from controller.context.step import StepContext
from controller.effects.history import is_base_rewritten, purged_in
from controller.effects.registry import effect
from policy.model.revision import Cause, TreeRef
from policy.model.steps import Step
from policy.model.workflow import Note, Update, Workflow, compose
from policy.stages import adopt, sync
from policy.stages.merge import must_stay_linear


@effect(Step.SYNC)
async def sync_with_base(context: StepContext) -> Update:
    """Merge the base into the change, or replay the change on it.

    Pushed commits are rewritten only to drop what the base itself has dropped, or for a merge by rebase.
    """
    await context.ensure_objects()
    revision, base = context.revision, await context.fetch_base()
    if context.workflow.starts_the_branch or await is_base_rewritten(context, base):
        return await _replay(context, base)
    if must_stay_linear(context.workflow):
        return compose(sync.count_sync, await _replay(context, base))
    merge = await context.mirror.merge(revision.commit or await scratch_commit(context), base)
    ref = TreeRef(tree=merge.tree, parents=(context.pushed, base), merge_base=base)
    target = "a trial copy" if context.workflow.merging.on_trial else "the branch"
    note = Note(kind="sync", title=f"Merged {context.base.branch} into {target}", commit=base)
    cause = Cause.SYNC if revision.commit else revision.cause
    return compose(
        sync.count_sync,
        lambda workflow: workflow.with_note(note),
        await save_merged_tree(context, cause, ref, merge.conflicts),
    )


async def _replay(context: StepContext, base: str) -> Update:
    """Put the judged patch, and nothing else, on the base as it is now."""
    publication, judged = context.workflow.publication, context.revision.tree_ref
    pushed, branch = publication.pushed, context.subject.branch
    # Asking for the head needs no lock on the mirror, so a missing branch waits for no other fetch.
    if not publication.is_branch_abandoned:
        head = await context.fetch_task_branch() if pushed or await context.remote_head(branch) else None
        if head != pushed:
            return adopt.branch_moved
    purged = await purged_in(context, pushed, base, context.workflow.former_bases) if pushed else None
    if purged and not sync.may_rewrite_branch(context.workflow):
        return lambda workflow: sync.awaiting_rebase(workflow, purged, base)
    merge = await replay(context.mirror, judged.merge_base, judged.tree, base)
    replaces = bool(purged) or must_stay_linear(context.workflow)
    parents = (pushed, base) if pushed and not replaces else (base,)
    ref = TreeRef(tree=merge.tree, parents=parents, merge_base=base)
    note = Note(kind="sync", title=f"Replayed the change on {context.base.branch}", commit=base)

    def update(workflow: Workflow) -> Workflow:
        if replaces:
            workflow = workflow.with_publication(purged=purged or publication.purged, replaces=pushed)
        return workflow.with_note(note)

    return compose(update, await save_merged_tree(context, Cause.SYNC, ref, merge.conflicts))


async def scratch_commit(context: StepContext) -> str:
    """Commit the unpushed revision for a merge, since git merges commits and not trees. It is never pushed."""
    ref = context.revision.tree_ref
    return await context.mirror.commit(ref.tree, ref.parents, "Unpushed work", SCRATCH_AUTHOR, 0)


async def save_merged_tree(
    context: StepContext, cause: Cause, ref: TreeRef, conflicts: tuple[str, ...]
) -> Update:
    patch = await context.save_tree(ref)
    return lambda workflow: sync.with_merged_tree(workflow, cause, ref, patch, conflicts)
