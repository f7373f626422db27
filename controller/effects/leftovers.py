"""The effect that removes the duplicates which a worker wrote to the forge after it had lost its claim."""

from adapters.forges.protocol import Forbidden, NotFound
from controller.context.step import StepContext
from controller.effects.accept import delete_branch_at
from controller.effects.registry import effect
from controller.effects.reporting import report_label
from controller.messages.pull_body import REPORT_BEGINS
from policy.engine.retries import is_due_to_archiving
from policy.forge_state import leftovers
from policy.model.events import Topic
from policy.model.steps import Step
from policy.model.workflow import Update, Workflow, compose, unchanged


@effect(Step.REMOVE_LEFTOVERS)
async def remove_leftovers(context: StepContext) -> Update:
    workflow = context.workflow
    await _delete_duplicate_comments(context)
    if leftovers.is_superseded(workflow, await context.runtime.store.workflows.later_or_live(workflow)):
        return _mark_done
    await _close_duplicate_pull(context)
    await _delete_recreated_branch(context)
    has_label = workflow.conversations and workflow.owns(workflow.conversations[0])
    return compose(_mark_done, await report_label(context) if has_label else unchanged)


def _mark_done(workflow: Workflow) -> Workflow:
    """Record that the leftovers are gone. The status comment may have been overwritten, so it is due again."""
    return workflow.mark_read(Topic.LEFTOVERS).with_reported(status_key="")


async def _delete_duplicate_comments(context: StepContext) -> None:
    for conversation in context.workflow.conversations:
        comments = await context.tracker.comments(conversation)
        for comment in leftovers.duplicate_comments(context.workflow, comments):
            try:
                await context.tracker.delete_comment(conversation, comment)
            except (NotFound, Forbidden) as refusal:
                if is_due_to_archiving(str(refusal)):
                    raise


async def _close_duplicate_pull(context: StepContext) -> None:
    is_ours = context.workflow.pull and not context.workflow.is_on_given_pull
    pull = is_ours and await context.host.find_pull(context.subject.branch)
    if not pull or not leftovers.is_duplicate_pull(context.workflow, pull):
        return
    # A pull request without our report was opened by a person.
    if REPORT_BEGINS in await context.host.pull_body(pull.number):
        await context.host.close_pull(pull.number)


async def _delete_recreated_branch(context: StepContext) -> None:
    """Delete a branch that a late push recreated, if all of it was merged and it has no pull request."""
    workflow, branch = context.workflow, context.subject.branch
    head = await context.fetch(branch) if workflow.merging.branch_deleted else None
    if head is None or (workflow.pull and await context.host.find_pull(branch)):
        return
    await context.ensure_objects()
    if await context.mirror.is_ancestor(head, context.pushed):
        await delete_branch_at(context, head)
