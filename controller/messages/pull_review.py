"""Renders our review of someone else's pull request: its summary, its line comments and its check."""

from controller.context.step import StepContext
from controller.messages.forge import render, timeline_url, without_settings
from controller.messages.line_comments import line_comment
from policy.forge_state.markers import with_marker
from policy.model.forge import CheckReport, LineComment
from policy.model.pull_review import Remark, ReviewOutcome
from policy.model.workflow import require
from policy.stages.pull_review import headline
from policy.stages.remarks import LIMITS_ON_AGENTS, marker_for
from policy.text.diff_lines import DiffLines


async def summary(context: StepContext, outcome: ReviewOutcome, *, with_all: bool = False) -> str:
    """Render the review's summary. `with_all` also lists the remarks that have a line comment of their own."""
    listed = [each for each in outcome.remarks if with_all or not each.place]
    return await render(
        context, "review", outcome=outcome, headline=headline(outcome), listed=listed, limits=LIMITS_ON_AGENTS
    )


async def review(
    context: StepContext, outcome: ReviewOutcome, lines: DiffLines
) -> tuple[str, list[LineComment]]:
    body = with_marker(await summary(context, outcome), f"{context.workflow.id}:review")
    return body, [await _comment(context, each, lines) for each in outcome.remarks if each.place]


async def _comment(context: StepContext, remark: Remark, lines: DiffLines) -> LineComment:
    finding, forge = remark.finding, context.forge
    first, suggestion = require(finding.line), finding.suggestion
    if suggestion and without_settings(context, suggestion) != suggestion:
        suggestion = None
    text = await render(context, "remark", remark=remark)
    last = lines[require(finding.path), finding.end_line or first]
    return line_comment(forge, first, last, text, marker_for(remark), suggestion)


async def check(context: StepContext, outcome: ReviewOutcome) -> CheckReport:
    return CheckReport(
        state="failed" if outcome.blockers else "passed" if outcome.has_run_commands else "skipped",
        title=f"Reviewed: {headline(outcome).lower()}",
        summary=await summary(context, outcome, with_all=True),
        url=timeline_url(context),
    )
