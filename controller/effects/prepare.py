"""The effects of the `prepare` stage, and the removal of the workspaces that it begins."""

import asyncio
from contextlib import suppress
from dataclasses import replace

from adapters.forges.protocol import NotFound
from controller.context import baselines, bases, environments, preflight
from controller.context.step import StepContext
from controller.context.task import TaskContext, TaskResult
from controller.effects.history import tree_ref_at
from controller.effects.registry import effect, task
from policy.config.keys import Mode, Policy
from policy.forge_state.review_requests import opens_pull
from policy.model.forge import Conversation
from policy.model.holds import Hold
from policy.model.revision import Baseline
from policy.model.stage_state import Base, EarlierPull
from policy.model.steps import Step
from policy.model.workflow import Update, Workflow, stop_with
from policy.stages import prepare
from state.workflow.timeline import MilestoneResult


@effect(Step.FETCH_BASE)
async def fetch_base(context: StepContext, policy: Policy | None = None) -> Update:
    """Fetch the base and read its policy. A rehearsal passes a policy, which need not be committed yet."""
    fetched = await bases.fetch(context, policy)
    if isinstance(fetched, Hold):
        return stop_with(fetched)
    base, head, branches = fetched.base, fetched.head, fetched.branches
    will_push = prepare.effective_mode(context.workflow, base) in (Mode.DRAFT, Mode.MERGE)
    # If the issue was labelled before, its branch and its pull request may still be there.
    store = context.runtime.store.workflows
    previous = await store.last_with_pull(context.workflow) if _uses_issue_branch(context) else None
    adds_pull = will_push and opens_pull(context.workflow) and not context.workflow.engine.revisions_made
    if adds_pull and not await store.has_place_for_pull(context.workflow, base.policy.max_unreviewed):
        return lambda workflow: prepare.in_backlog(workflow, base.policy.max_unreviewed, context.now)
    context = await _on_branch_of_open_pull(context, previous)
    branch = await preflight.check(context, base, branches, will_push=will_push)
    if isinstance(branch, Hold):
        return stop_with(branch)
    context = StepContext(context.runtime, prepare.with_branch(context.workflow, branch))
    exists = branch in branches and not context.workflow.is_on_given_pull
    return await _start_on_branch(context, base, head, previous, exists=exists)


def _uses_issue_branch(context: StepContext) -> bool:
    """Whether the branch is the one that we name after the issue, and not one that a person chose."""
    return context.subject.issue is not None and context.subject.strategy == "worktree"


async def _on_branch_of_open_pull(context: StepContext, previous: Workflow | None) -> StepContext:
    """The issue's open pull request may be on another branch than the usual one, as that of a follow-up is."""
    if previous and previous.subject.strategy == "worktree" and not context.workflow.engine.revisions_made:
        branch = previous.subject.branch
        if branch != context.subject.branch and await context.host.find_pull(branch):
            return StepContext(context.runtime, prepare.with_branch(context.workflow, branch))
    return context


async def _start_on_branch(
    context: StepContext, base: Base, base_head: str, previous: Workflow | None, *, exists: bool
) -> Update:
    """Build on an existing branch if a person chose it, or if it has an open pull request."""
    branch, is_ours = context.subject.branch, _uses_issue_branch(context)
    head = await context.fetch(branch) if exists else None
    is_open = bool(is_ours and head and await context.host.find_pull(branch))
    is_abandoned = is_ours and head is not None and not is_open
    head = None if is_abandoned else head
    # A follow-up needs no account of the pull request that it follows.
    is_restart = not is_open and not context.workflow.engine.revisions_made
    earlier_pull = await _earlier_pull(context, previous) if previous and is_restart else None
    former_bases = previous.former_bases if previous and is_open else ()
    start = await tree_ref_at(context, head or base.commit, base_head, [*former_bases, base.commit])
    files = context.runtime.disk.of(context.workflow.id)
    files.objects |= {base.commit, start.tree, start.merge_base, *start.parents}

    def update(workflow: Workflow) -> Workflow:
        workflow = prepare.with_base(prepare.with_branch(workflow, branch), base, start, head)
        workflow = workflow.with_preparation(earlier_pull=earlier_pull)
        return prepare.with_existing_branch(workflow, previous, is_open=is_open, is_abandoned=is_abandoned)

    return update


async def _earlier_pull(context: StepContext, previous: Workflow) -> EarlierPull | None:
    with suppress(NotFound):
        if previous.pull and (pull := await context.host.pull(previous.pull.number)).state != "open":
            reviews, threads, comments = await asyncio.gather(
                context.host.reviews(pull.number),
                context.host.review_threads(pull.number),
                context.tracker.comments(Conversation("pull", pull.number)),
            )
            authors = [each.author for each in reviews] + [each.author for each in comments]
            authors += [comment.author for thread in threads for comment in thread.comments]
            trusted, is_merged = await context.trusted_among(authors), pull.state == "merged"
            found = prepare.earlier_pull(previous, reviews, threads, comments, trusted, is_merged=is_merged)
            feedback = (replace(each, text=context.runtime.redact(each.text)) for each in found.feedback)
            return replace(found, feedback=tuple(feedback))
    return None


@task(Step.RUN_BASELINE)
async def run_baseline(context: TaskContext) -> TaskResult:
    """Run the commands in the author's workspace, which then needs no checkout of its own."""
    began = context.now
    baseline = await environments.baseline(context, context.workspace("main"), context.base.commit)
    milestone = MilestoneResult(content={"text": _summary(context.workflow.policy, baseline, began)})
    baseline = await baselines.without_reports(context, baseline)
    return TaskResult(lambda workflow: workflow.with_preparation(baseline=baseline), milestone)


def _summary(policy: Policy, baseline: Baseline, began: float) -> str:
    lines = ["Setup passes on the base."] if policy.setup else []
    if baseline.ran_at < began:
        lines.append("The commands have passed on this commit in this environment, and were not run again.")
    else:
        lines += [
            f"The command `{run.name}` {'passes' if run.passed else 'already fails'} on the base."
            for run in baseline.runs
        ]
    return "\n".join(lines) or "The repository has no command to run."


@effect(Step.REMOVE_WORKSPACES)
async def remove_workspaces(context: StepContext) -> Update:
    """Unpushed work and transcripts are in the store, so a later retry loses nothing by this."""
    await context.runtime.remove_workspaces(context.workflow.id)
    return lambda workflow: workflow.with_engine(has_workspace=False)
