"""The effects of the `publish` stage: commit, push and pull request. None overwrites what a person did."""

from contextlib import suppress

from adapters.forges.protocol import ForgeError
from adapters.git.errors import LeaseBroken, PushRefused
from controller.context import faults, rights
from controller.context.step import StepContext
from controller.effects.history import is_base_rewritten, requires_passed_gates
from controller.effects.registry import effect
from controller.messages.pull_body import pull_body
from policy.branch_names import pull_branch
from policy.engine.scheduling import counts_as_unreviewed
from policy.git import commits
from policy.model.forge import Conversation, Pull
from policy.model.holds import End, Hold, Reason
from policy.model.steps import Step
from policy.model.workflow import Note, Update, require, stop_with
from policy.stages import adopt, prepare, publish, sync
from policy.text.merge_holds import is_holding_title


@effect(Step.COMMIT)
async def commit(context: StepContext) -> Update:
    """The commit is stored before it is pushed, so that a worker that takes over pushes the very same one."""
    await context.ensure_objects()
    ref, pushed = context.revision.tree_ref, context.workflow.publication.pushed
    if pushed and ref.parents == (pushed,) and ref.tree == await context.mirror.tree_of(pushed):
        return lambda workflow: publish.with_commit(workflow, pushed, context.now)
    message = commits.revision_message(context.workflow, await sign_off_name(context))
    if message is None:
        return no_valid_message(context)
    # The forge keeps a commit that it signs, and so would keep that commit's purged ancestors.
    if context.workflow.rules.signed_commits and await is_base_rewritten(context, await context.fetch_base()):
        return sync.base_rewritten
    made = await make_commit(context, ref.tree, ref.parents, message)
    await context.save_objects(made, ref.parents)
    return lambda workflow: publish.with_commit(workflow, made, context.now)


async def sign_off_name(context: StepContext) -> str:
    identity = await context.origin.identity()
    return f"{identity.name} <{identity.email}>"


def no_valid_message(context: StepContext) -> Update:
    return stop_with(Hold(Reason.COMMIT_RULES, "; ".join(context.workflow.rules.commit_patterns)))


async def make_commit(context: StepContext, tree: str, parents: tuple[str, ...], message: str) -> str:
    mirror = context.mirror
    if not context.workflow.rules.signed_commits:
        return await mirror.commit(tree, parents, message, await context.origin.identity(), context.now)
    signed = await context.host.sign(await mirror.unsigned(tree, parents, message))
    await context.at_remote(lambda remote: mirror.fetch_unpushed(remote, signed))
    if (await mirror.tree_of(signed), await mirror.parents(signed)) != (tree, parents):
        raise ForgeError(
            "The commit that the forge signed is not the one that was tested, so it was not pushed."
        )
    return signed


@effect(Step.PUSH)
@requires_passed_gates
async def push(context: StepContext) -> Update:
    made, expected = require(context.revision.commit), context.workflow.publication.pushed
    if not context.workflow.starts_the_branch and not await context.mirror.is_ancestor(context.pushed, made):
        raise LookupError("the commit to push does not hold what is on the branch")
    if context.workflow.is_on_given_pull and context.subject.strategy != "current":
        return await _push_to_own_branch(context, made)
    if refusal := await rights.push_refusal(context):
        return stop_with(Hold(Reason.PUSH_REFUSED, evidence=refusal))
    try:
        if context.workflow.publication.is_branch_abandoned:
            expected = await _move_old_work_aside(context, made)
        await context.push(made, context.subject.branch, expected=expected, fork=context.subject.fork)
    except LeaseBroken:
        return adopt.branch_moved
    except PushRefused as error:
        if context.subject.fork:
            return await _push_to_own_branch(context, made)
        if await _names_an_outdated_file(context, str(error)):
            return lambda workflow: workflow.with_publication(must_sync=True)
        return stop_with(Hold(Reason.PUSH_REFUSED, evidence=faults.describe(context.runtime, error)))
    now = context.now
    return lambda workflow: publish.after_push(workflow, made, now)


async def _push_to_own_branch(context: StepContext, made: str) -> Update:
    """The given pull request's branch takes no push from us, so its commits go with ours to a branch here."""
    branch, now = pull_branch(context.pull_number, context.workflow.id), context.now
    if await context.fetch_task_branch() != context.pushed:
        return adopt.branch_moved
    try:
        await context.push(made, branch, expected=await _unconfirmed_head(context, branch))
    except PushRefused as error:
        return stop_with(Hold(Reason.PUSH_REFUSED, evidence=faults.describe(context.runtime, error)))
    return lambda workflow: publish.after_push(publish.on_own_branch(workflow, branch), made, now)


async def _unconfirmed_head(context: StepContext, branch: str) -> str | None:
    """A push of ours that landed there unnoticed, and that no pull request shows yet."""
    head = await context.fetch(branch)
    return head if head in context.workflow.publication.unconfirmed_pushes else None


async def _names_an_outdated_file(context: StepContext, refusal: str) -> bool:
    """GitHub takes an old version of a workflow file for a change to it, which needs a permission of its own."""
    changes = await context.mirror.changes(context.revision.tree_ref.merge_base, await context.fetch_base())
    return any(f"`{path}`" in refusal for change in changes for path in change.paths)


async def _move_old_work_aside(context: StepContext, ours: str) -> str | None:
    """Copy an abandoned branch to another name, and return the head that `ours` may then replace."""
    branch = context.subject.branch
    head = await context.fetch(branch)
    if head is None or await context.mirror.is_ancestor(ours, head):
        # Our push has landed already, so what is there is not old work.
        return None
    # If that name is taken, a person has built on the old work there.
    with suppress(LeaseBroken):
        await context.push(head, f"{branch}-old-{head[:7]}", expected=None)
    return head


@effect(Step.OPEN_PULL)
async def open_pull(context: StepContext) -> Update:
    branch = context.subject.branch
    if found := await context.host.find_pull(branch):
        comments = await context.tracker.comments(Conversation("pull", found.number))
        reviews = await context.host.reviews(found.number)
        return lambda workflow: publish.with_existing_pull(workflow, found, comments, reviews)
    if context.workflow.publication.builds_on_pull:
        # A new pull request would propose again what was turned down, or merged, with the old one.
        return stop_with(End(Reason.PULL_CLOSED))
    # Work gives up its place while it waits for a person, so the one that it had at its start may be taken.
    limit, store = context.workflow.policy.max_unreviewed, context.runtime.store.workflows
    if counts_as_unreviewed(context.workflow) and not await store.has_place_for_pull(context.workflow, limit):
        return lambda workflow: prepare.in_backlog(workflow, limit, context.now)
    message = commits.change_message(context.workflow, await sign_off_name(context))
    if message is None:
        return no_valid_message(context)
    report, body = await pull_body(context, None)
    pull = await create_pull(context, branch, message, body, draft=not context.workflow.should_merge)
    described = _described(context, "Opened the pull request", report)
    return lambda workflow: described(publish.with_pull(workflow, pull))


async def create_pull(context: StepContext, branch: str, message: str, body: str, *, draft: bool) -> Pull:
    base, title = context.base.branch, message.partition("\n")[0]
    try:
        return await context.host.open_pull(branch=branch, base=base, title=title, body=body, draft=draft)
    except ForgeError:
        # A request that timed out, or a stale worker's, can open it after we looked.
        if found := await context.host.find_pull(branch):
            return found
        raise


@effect(Step.UPDATE_PULL)
async def update_pull(context: StepContext) -> Update:
    report, body = await pull_body(context, await context.host.pull_body(context.pull_number))
    await context.host.edit_pull(context.pull_number, body=body)
    described = _described(context, "Updated the report", report)
    if not context.workflow.publication.must_retitle:
        return described
    pull = await context.read_pull()
    message = commits.change_message(context.workflow, await sign_off_name(context))
    if message and not is_holding_title(pull.title):
        await context.host.rename_pull(pull, message.partition("\n")[0])
    return lambda workflow: publish.after_retitling(described(workflow))


def _described(context: StepContext, title: str, report: str) -> Update:
    note = Note(kind="report", title=title, text=report, commit=context.pushed)
    return lambda workflow: workflow.with_reported(described_commit=context.pushed).with_note(note)
