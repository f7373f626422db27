"""Starts the workflows that a comment can ask for without a label: `/ai setup`, and `/ai start on <branch>`."""

from dataclasses import replace

from adapters.forges.protocol import NotFound
from controller.admission import issues, starting
from controller.admission.delivery import DeliveryContext, StartRequest
from policy.errors import BadArgument
from policy.model.forge import (
    Comment,
    Conversation,
)
from policy.model.pipeline_names import SETUP
from policy.model.workflow import Workflow, require
from policy.people.commands import makes_way_for, starting_command
from policy.people.control_arguments import mode_and_branch
from policy.slash_commands.parser import SlashCommand, parse_commands


async def admit_commands(context: DeliveryContext) -> None:
    """Each comment starts at most one workflow."""
    conversation = require(context.event.conversation)
    try:
        comments = await context.tracker.comments(conversation)
    except NotFound:
        return
    for comment in filter(context.may_start_work, comments):
        command = starting_command(conversation, parse_commands(comment.body))
        request = StartRequest(conversation, f"comment-{comment.id}", comment=comment.id)
        if (
            command
            and await context.is_new(request)
            and await context.is_allowed()
            and await context.is_trusted(comment.author)
        ):
            await context.start_or_refuse(request, _build(context, conversation, comment, command))


async def _build(
    context: DeliveryContext, conversation: Conversation, comment: Comment, command: SlashCommand
) -> Workflow | None:
    """A setup is about the repository, so it runs beside any workflow that is there, and for that one's base."""
    id = await context.store.inbox.target_workflow(context.event)
    there = await context.store.workflows.get(id) if id else None
    options = context.options(comment.author, base=there.subject.base_branch if there else None)
    if command.name == SETUP:
        workflow = starting.for_setup(context.runtime, options, command.argument)
        return replace(workflow, request=replace(workflow.request, asked_in=conversation))
    if there and not makes_way_for(there, comment):
        return None
    mode, base = mode_and_branch(command.argument)
    issue = await context.tracker.issue(conversation.number)
    if not issue.open:
        raise BadArgument("The issue is closed; reopen it first.")
    options = replace(options, mode=mode, base=base)
    return await issues.build(context.runtime, options, issue, at=comment.at, known_trusted=comment.author)
