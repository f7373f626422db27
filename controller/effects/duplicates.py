"""The effect of the `duplicates` stages. The forge knows the pull requests, and git the commits."""

import asyncio
from collections.abc import Sequence

import structlog

from adapters.forges.protocol import ForgeError
from controller.context.step import StepContext
from controller.effects.registry import effect
from policy.model.forge import Duplicate
from policy.model.steps import Step
from policy.model.workflow import Update, require
from policy.stages import duplicates

log = structlog.get_logger()


@effect(Step.FIND_DUPLICATES)
async def find_duplicates(context: StepContext) -> Update:
    issue = require(context.workflow.cited_issue)
    pulls, commits = await asyncio.gather(_pulls(context, issue), _commits(context, issue))
    return lambda workflow: duplicates.with_duplicates(
        workflow, [*(pulls or ()), *commits], was_refused=pulls is None
    )


async def _pulls(context: StepContext, issue: int) -> Sequence[Duplicate] | None:
    """Find the pull requests that close the issue, or None if the forge refuses. The work goes on either way."""
    try:
        return await context.tracker.closing_pulls(issue)
    except ForgeError as error:
        log.warning("the search for duplicates was refused", error=str(error))
        return None


async def _commits(context: StepContext, issue: int) -> list[Duplicate]:
    """Find the base's recent commits that close the issue. Before planning, the base needs no new fetch."""
    head = context.base.commit
    if context.workflow.revision or not await context.mirror.has(head):
        head = await context.fetch_base()
    messages = await context.mirror.commits_mentioning(
        str(issue), head, context.now - duplicates.SEARCHED_SECONDS
    )
    return [
        Duplicate(id=commit, title=context.runtime.redact(message.partition("\n")[0]), is_merged=True)
        for commit, message in messages.items()
        if duplicates.closes(message, issue, context.subject.issue_url)
    ]
