"""The effects of the `accept` stage: verify the merged commit, then close the issue or prepare a revert."""

from contextlib import suppress
from dataclasses import replace

from adapters.forges.protocol import NotFound, TransientForgeError
from adapters.git.errors import LeaseBroken, PushRefused
from adapters.git.mirrors.landed import base_before_merge
from adapters.git.mirrors.replay import replay
from controller.context import baselines, checkouts, renames
from controller.context.step import StepContext
from controller.context.task import TaskContext, TaskResult
from controller.effects.experiments import Trials
from controller.effects.gates import as_json, baseline_for, run_commands
from controller.effects.publish import create_pull, make_commit, no_valid_message, sign_off_name
from controller.effects.registry import effect, task
from controller.effects.review import judge, milestone_of
from controller.messages import forge as messages
from policy.engine.retries import doubts, is_due_to_archiving
from policy.forge_state.reporting import with_issue_state
from policy.gates.experiments.plan import judge_runs
from policy.gates.small_changes import review_of_merged
from policy.git import commits
from policy.model.holds import End, Hold, Reason
from policy.model.results import ReviewResult, cited_path
from policy.model.steps import Step
from policy.model.workflow import Update, Workflow, require, stop_with
from policy.stages import accept, split
from state.workflow.timeline import MilestoneResult


@effect(Step.DELETE_BRANCH)
async def delete_branch(context: StepContext) -> Update:
    await delete_branch_at(context, context.pushed)
    return lambda workflow: workflow.with_merging(branch_deleted=True)


async def delete_branch_at(context: StepContext, head: str) -> None:
    """Delete the task branch if it is still at `head`.

    A branch that has moved, or that a rule protects, stays. In an archived repository it is tried again.
    """
    branch = context.subject.branch
    try:
        await context.at_remote(lambda remote: context.mirror.delete_branch(remote, branch, expected=head))
    except LeaseBroken:
        pass
    except PushRefused as refusal:
        if is_due_to_archiving(str(refusal)):
            raise TransientForgeError(str(refusal)) from refusal


@task(Step.ACCEPT)
async def verify(context: TaskContext) -> TaskResult:
    revision, merged = context.workflow.revision, require(context.workflow.merging.merge_commit)
    await context.fetch_commit(merged)
    before = await _base_before_merge(context, merged)
    base = revision.tree_ref.merge_base if revision else before
    runs = await run_commands(context, merged, base, is_merged=True)
    is_green = all(run.passed for run in runs)
    known = await baselines.with_reports(context) if is_green else None
    baseline = known or await baseline_for(context, runs, before)
    gates, _ = await Trials(context, merged, base, is_merged=True).run_experiment(judge_runs, runs, baseline)
    review, criteria, is_reused = None, context.workflow.criteria, False
    if all(gate.passed for gate in gates):
        review = await _standing_review(context, merged)
        is_reused = review is not None
        if review is None:
            workspace = await checkouts.for_judge(context, merged, base)
            review = await judge(context, workspace, "accept", criteria, before, merged)
    if not await _is_on_the_base(context, before, merged):
        gates.append(accept.TAKEN_OFF_THE_BASE)
    line_counts = await _line_counts(context, merged, review) if review else {}

    def update(workflow: Workflow) -> Workflow:
        return accept.with_verdict(
            workflow.with_acceptance(reuses_review=is_reused), gates, review, line_counts
        )

    content = dict(milestone_of(review, criteria).content) if review else {}
    content |= {"gates": list(map(as_json, gates)), "verdict": update(context.workflow).acceptance.verdict}
    return TaskResult(update, MilestoneResult(content=content))


async def _standing_review(context: StepContext, merged: str) -> ReviewResult | None:
    """The review of a small change, if it is about the merged tree and all that it cites is there."""
    review = review_of_merged(context.workflow, await context.mirror.tree_of(merged))
    if review is None:
        return None
    judged = accept.with_verdict(context.workflow, (), review, await _line_counts(context, merged, review))
    return review if judged.acceptance.verdict == "confirmed" else None


async def _line_counts(context: StepContext, commit: str, review: ReviewResult) -> dict[str, int]:
    cited = await context.mirror.read(commit, [cited_path(each) for each in review.criteria if each.path])
    return {path: len(content.splitlines()) for path, content in cited.items()}


async def _is_on_the_base(context: StepContext, before: str, merged: str) -> bool:
    """Whether the base branch still has the merged change.

    A rewritten base may contain the change as another commit. If so, undoing the change alters the tree.
    """
    head, mirror = await context.fetch_base(), context.mirror
    if head == merged or await mirror.is_ancestor(merged, head):
        return True
    return (await replay(mirror, merged, before, head)).tree != await mirror.tree_of(head)


async def _base_before_merge(context: StepContext, merged: str) -> str:
    if split.is_split(context.workflow):
        return context.base.commit
    revision, pushed = context.workflow.revision, context.workflow.publication.pushed
    await context.ensure_objects()
    before = (
        revision
        and pushed
        and await base_before_merge(context.mirror, merged, pushed, revision.tree_ref.merge_base)
    )
    return before or (await context.mirror.parents(merged))[0]


@effect(Step.CLOSE_ISSUE)
async def close_issue(context: StepContext) -> Update:
    number = require(context.subject.issue)
    try:
        if (await context.tracker.issue(number)).open:
            await context.tracker.close_issue(number)
    except NotFound:
        if renamed := await renames.detect_rename(context):
            return renamed
        if doubts(context.workflow, Step.CLOSE_ISSUE):
            raise
    return lambda workflow: with_issue_state(workflow, is_open=False).with_acceptance(issue_closed=True)


@effect(Step.REVERT)
async def revert(context: StepContext) -> Update:
    """Open a pull request that reverts the change. A person merges it, since nothing has tested the result."""
    merged = require(context.workflow.merging.merge_commit)
    branch, base_head = f"{context.subject.branch}-revert-{merged[:7]}", await context.fetch_base()
    title, text = f"Revert {context.brief.title}", f"This reverts commit {merged}."
    workflow = replace(context.workflow, brief=context.brief)
    message = commits.build_message(workflow, title, text, await sign_off_name(context))
    if message is None:
        return no_valid_message(context)
    if await context.fetch(branch) is None:
        await context.ensure_objects()
        undone = await replay(context.mirror, merged, await _base_before_merge(context, merged), base_head)
        if undone.conflicts:
            return stop_with(Hold(Reason.REVERT_CONFLICTS, ", ".join(undone.conflicts)))
        commit = await make_commit(context, undone.tree, (base_head,), message)
        with suppress(LeaseBroken):
            await context.push(commit, branch, expected=None)
    if context.subject.is_local:
        return stop_with(End(Reason.REVERTED, branch))
    body = await messages.render(context, "revert")
    pull = await context.host.find_pull(branch) or await create_pull(
        context, branch, message, body, draft=False
    )
    return stop_with(End(Reason.REVERTED, pull.url))
