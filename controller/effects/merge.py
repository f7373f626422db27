"""The effects of the `merge` stage: mark ready, merge or enqueue, and follow the merge queue."""

from functools import wraps

from adapters.forges.local import LocalHost
from controller.context import rights
from controller.context.step import StepContext
from controller.effects.history import requires_passed_gates
from controller.effects.publish import no_valid_message, sign_off_name
from controller.effects.registry import Effect, effect
from policy.gates.outcome import is_held_by_flags
from policy.git import commits
from policy.model.events import Topic
from policy.model.forge import MergeRefused
from policy.model.holds import End, Hold, Reason
from policy.model.steps import Step
from policy.model.workflow import Update, require, stop_with
from policy.stages import merge, publish
from policy.stages.sync import may_rewrite_branch


def _requires_person_if_flagged(merging: Effect) -> Effect:
    """Guard an effect that merges, whichever stage asked for it: a flagged patch needs a person's `merge`."""

    @wraps(merging)
    async def guarded(context: StepContext) -> Update:
        if is_held_by_flags(context.workflow):
            raise LookupError("a stage tried to merge a flagged revision that no person asked to merge")
        return await merging(context)

    return guarded


@effect(Step.MARK_READY)
async def mark_ready(context: StepContext) -> Update:
    if (await context.read_pull()).draft:
        await context.host.mark_ready(context.pull_number)
    return merge.after_marking_ready


@effect(Step.MERGE)
@_requires_person_if_flagged
@requires_passed_gates
async def merge_pull(context: StepContext) -> Update:
    method = merge.merge_method(context.workflow)
    message = await _message(context)
    if message is None:
        return no_valid_message(context)
    if method is None:
        return stop_with(End(Reason.MERGE_FAILED, "The repository and its rules allow no merge method."))
    if refusal := await rights.merge_refusal(context):
        refused = MergeRefused("requester", refusal)
        return lambda workflow: merge.with_merge_result(workflow, refused, context.now)
    title, _, body = message.partition("\n")
    # Someone may push after our last look. With the SHA pinned, the forge refuses what nobody checked.
    result = await context.host.merge(
        context.pull_number,
        head=require(context.revision.commit),
        method=method,
        title=title,
        message=body.strip(),
        queue=context.workflow.rules.merge_queue,
    )
    return lambda workflow: merge.with_merge_result(workflow, result, context.now)


async def _message(context: StepContext) -> str | None:
    workflow, authors, description = context.workflow, list[str](), ""
    if not may_rewrite_branch(workflow):  # Else every commit is ours.
        authors = await context.mirror.authors(context.revision.tree_ref.merge_base, context.pushed)
    if context.base.repository.squash_body == "description":
        description = await context.host.pull_body(context.pull_number)
    return commits.merge_message(workflow, await sign_off_name(context), authors, description)


@effect(Step.READ_QUEUE)
async def read_queue(context: StepContext) -> Update:
    """Find out whether the pull request is still in the merge queue.

    A pull request that has left the queue was merged or ejected. Our last read may have come too early to tell.
    """
    pull = await context.read_pull()
    if pull.queued or pull.state != "open":
        return lambda workflow: publish.with_pull(workflow, pull)
    checks = tuple(await context.host.queue_checks(context.pull_number))
    return lambda workflow: merge.with_ejection(workflow, checks)


@effect(Step.DEQUEUE)
async def dequeue(context: StepContext) -> Update:
    pull = await context.read_pull()
    if pull.state == "merged":
        return lambda workflow: publish.with_pull(workflow, pull)
    if pull.queued:
        await context.host.dequeue(pull.number)
    return lambda workflow: merge.with_queue_state(workflow, enqueued=False)


@effect(Step.FAST_FORWARD)
@_requires_person_if_flagged
@requires_passed_gates
async def fast_forward(context: StepContext) -> Update:
    """Merge into a local repository, by moving its base branch forward."""
    obstacle = await LocalHost(context.subject.repository).fast_forward(context.base.branch, context.pushed)
    if obstacle is None:
        return lambda workflow: publish.with_merge_commit(workflow, context.pushed)
    if await context.fetch_base() != context.workflow.base_head.commit:
        return lambda workflow: workflow.mark_stale(Topic.BASE)
    return stop_with(
        Hold(Reason.CHECKOUT_NOT_CLEAN, obstacle, f"git merge --ff-only {context.subject.branch}")
    )
