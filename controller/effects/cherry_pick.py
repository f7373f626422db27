"""The effect of the `cherry_pick` stage: replay what a pull request merged on another branch."""

from adapters.forges.protocol import ForgeError
from adapters.git.mirrors.landed import base_before_merge
from adapters.git.mirrors.replay import replay
from controller.context.step import StepContext
from controller.effects.registry import effect
from policy.model.revision import TreeRef
from policy.model.steps import Step
from policy.model.workflow import Note, Update, require
from policy.stages import cherry_pick


@effect(Step.CHERRY_PICK)
async def pick(context: StepContext) -> Update:
    mirror, source, onto = context.mirror, require(context.workflow.backport.source), context.base.commit
    merged, start = require(source.merge_commit), None
    await context.ensure_objects()
    await context.fetch_commit(merged)
    if merged == source.head:
        start = (await context.host.pull_details(source.number)).base_commit
        await context.fetch_commit(start or merged)
    elif len(await mirror.parents(merged)) == 1:
        await context.fetch_pull_commit(source.head)
    before = await base_before_merge(mirror, merged, source.head, start)
    if before is None:
        raise ForgeError("The forge no longer says where the pull request began. Backport it by hand.")
    picked, authors = await replay(mirror, before, merged, onto), await mirror.authors(before, merged)
    ref = TreeRef(tree=picked.tree, parents=(onto,), merge_base=onto)
    patch, files = await context.save_tree(ref), len(await mirror.changes(before, merged))
    note = Note(kind="sync", title=f"Cherry-picked onto {context.base.branch}", commit=merged)
    return lambda workflow: cherry_pick.with_pick(
        workflow.with_note(note), ref, patch, picked.conflicts, authors, files
    )
