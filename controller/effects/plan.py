"""The effects of the `plan` stage. The planner may write and run things, in a copy that is thrown away."""

from collections.abc import Sequence

from adapters.git.workspaces.workspace import Workspace
from controller.context import checkouts
from controller.context.agent_calls import AgentRequest, R, call_agent
from controller.context.task import TaskContext, TaskResult
from controller.effects.registry import task
from controller.effects.review import milestone_of
from policy.model.results import WITHOUT_CHANGE, AgentStep, Plan, ReviewResult
from policy.model.steps import Step
from policy.model.workflow import require
from policy.stages import plan
from policy.text.citations import Citation, checked, citations_in
from state.workflow.timeline import MilestoneResult


@task(Step.PLAN)
async def write_plan(context: TaskContext) -> TaskResult:
    start = require(context.workflow.publication.start)
    workspace = await checkouts.for_author(context, start, is_scratch=True)
    written = await _ask(context, workspace, "plan", Plan, plan.required_criteria(context.workflow))
    cited = (
        await _citations(context, start.tree, written.summary) if written.outcome in WITHOUT_CHANGE else ()
    )
    addressed = len(context.workflow.feedback.received)
    milestone = MilestoneResult(content={"plan": written.model_dump(mode="json")})
    return TaskResult(lambda workflow: plan.with_plan(workflow, written, addressed, cited), milestone)


async def _citations(context: TaskContext, tree: str, text: str) -> tuple[Citation, ...]:
    """Check the files and lines that a plan cites. They are read from the mirror: the planner can edit its copy."""
    cited = citations_in(text, await context.mirror.paths(tree))
    files = await context.mirror.read(tree, list({each.path for each in cited}))
    return tuple(checked(each, files) for each in cited)


@task(Step.REVIEW_PLAN)
async def review_plan(context: TaskContext) -> TaskResult:
    brief = plan.proposed_brief(context.workflow)
    workspace = await checkouts.for_author(context, require(context.workflow.publication.start))
    review = await _ask(context, workspace, "review_plan", ReviewResult, brief.criteria)
    milestone = milestone_of(review, brief.numbered_criteria)
    return TaskResult(lambda workflow: workflow.with_planning(review=review), milestone)


async def _ask(
    context: TaskContext, workspace: Workspace, step: AgentStep, result_type: type[R], texts: Sequence[str]
) -> R:
    return await call_agent(context, workspace, AgentRequest(step, result_type, dict(enumerate(texts, 1))))
