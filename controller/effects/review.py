"""The effects of the `test` and `review` stages. In each, an agent judges the revision against the criteria."""

from collections.abc import Mapping
from dataclasses import replace

from adapters.git.mirrors.replay import replay
from adapters.git.workspaces.workspace import Workspace
from controller.context import checkouts
from controller.context.agent_calls import AgentRequest, call_agent
from controller.context.reproductions import reproduce
from controller.context.step import StepContext
from controller.context.task import TaskContext, TaskResult
from controller.effects.registry import task
from policy.gates.outcome import review_criteria
from policy.gates.reproductions import to_reproduce, weighed
from policy.model.evidence import Judge
from policy.model.results import AgentStep, ReviewResult
from policy.model.revision import JudgedTree, Revision
from policy.model.steps import Step
from policy.stages.implement import add_evidence
from policy.stages.review import with_judgement
from state.workflow.timeline import MilestoneResult


@task(Step.TEST)
async def test(context: TaskContext) -> TaskResult:
    return await _judge_revision(context, "tester")


@task(Step.REVIEW)
async def review(context: TaskContext) -> TaskResult:
    return await _judge_revision(context, "reviewer")


async def _judge_revision(context: TaskContext, by: Judge) -> TaskResult:
    """Have the tester or the reviewer judge the revision, and run its findings' commands.

    The commands of earlier blockers run first, so that the judge is told whether the repair mended them.
    """
    base, tree = context.revision.tree_ref.merge_base, context.revision.tree
    commit = await checkouts.commit_of(context, base, tree)
    known = await reproduce(context, context.revision.reproductions, commit, base)
    context.workflow = replace(context.workflow, revision=replace(context.revision, reproductions=known))
    criteria = context.workflow.criteria if by == "tester" else review_criteria(context.workflow)
    workspace = await checkouts.for_judge(context, commit, base, uncommitted=tree)
    seen = await tree_on_present_base(context, context.revision.last_round(by))
    step: AgentStep = "test" if by == "tester" else "review"
    result = await judge(context, workspace, step, criteria, base, tree, seen)
    changed = (
        [path for each in await context.mirror.changes(seen, tree) for path in each.paths] if seen else None
    )
    own = await reproduce(context, to_reproduce(by, result), commit, base)

    def add(revision: Revision) -> Revision:
        return with_judgement(replace(revision, reproductions=known), by, result, own, changed)

    shown = result.model_copy(update={"findings": tuple(weighed(by, result.findings, own))})
    return TaskResult(add_evidence(context.revision, add), milestone_of(shown, criteria))


async def tree_on_present_base(context: StepContext, last: JudgedTree | None) -> str | None:
    """The tree of a judge's last round, moved to the present base. None if there is none to compare with."""
    base, mirror = context.revision.tree_ref.merge_base, context.mirror
    if last is None or not all([await mirror.has(last.tree), await mirror.has(last.merge_base)]):
        return None
    if last.merge_base == base:
        return last.tree
    moved = await replay(mirror, last.merge_base, last.tree, base)
    return None if moved.conflicts else moved.tree


def milestone_of(result: ReviewResult, criteria: Mapping[int, str]) -> MilestoneResult:
    return MilestoneResult(content={"judgement": result.model_dump(mode="json"), "criteria": dict(criteria)})


async def judge(
    context: TaskContext,
    workspace: Workspace,
    step: AgentStep,
    criteria: Mapping[int, str],
    old: str,
    new: str,
    seen: str | None = None,
) -> ReviewResult:
    """Ask an agent for its findings on the diff from `old` to `new`, and for a verdict on each criterion.

    `seen` is the tree that it judged in its last round.
    """

    async def diff_from(tree: str) -> str:
        return context.runtime.redact(await context.patch_text(tree, new))

    diff, since = await diff_from(old), await diff_from(seen) if seen else None
    request = AgentRequest(step, ReviewResult, criteria, diff, diff_since=since)
    return await call_agent(context, workspace, request)
