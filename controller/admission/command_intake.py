"""Starts the workflows that a comment can ask for without a label: `/ai setup`, and `/ai start on <branch>`."""

from dataclasses import replace

from adapters.forges.protocol import NotFound
from controller.admission import starting
from controller.admission.pull_intake import COMMAND_SECONDS, NotYet
from controller.context import renames
from controller.context.trust import trusted_among
from controller.effects.reporting import post_once
from controller.messages import forge as messages
from controller.process.runtime import Runtime
from policy.errors import BadArgument, Refused
from policy.model.events import ForgeEvent
from policy.model.forge import Comment, Conversation
from policy.model.request import SETUP
from policy.model.workflow import Workflow, require
from policy.people.commands import makes_way_for, starting_command
from policy.people.control_arguments import mode_and_branch
from policy.slash_commands.parser import SlashCommand, parse_commands


async def admit_commands(runtime: Runtime, item: ForgeEvent, received_at: float) -> None:
    """Each comment starts at most one workflow."""
    conversation = (
        Conversation("pull", item.pull) if item.pull else Conversation("issue", require(item.issue))
    )
    tracker, store = runtime.forge(item.forge).tracker(item.repository), runtime.store
    try:
        comments = await tracker.comments(conversation)
    except NotFound:
        return
    for comment in comments:
        is_recent = comment.at >= received_at - COMMAND_SECONDS and not comment.author.is_us
        command = is_recent and starting_command(conversation, parse_commands(comment.body))
        key = f"{item.repo_key} {conversation.key} comment-{comment.id}"
        if not (
            command
            and not await store.inbox.is_label_event_consumed(key)
            and await renames.may_work_in(runtime, item.forge, item.repository)
            and await trusted_among([comment.author], runtime, item.forge, tracker)
        ):
            continue
        try:
            if workflow := await _build(runtime, item, conversation, comment, command):
                await store.workflows.create([workflow], labelling=key)
                continue
        except BadArgument as refusal:
            text = messages.render_plain("pull_refusal", why=str(refusal), by_label=False)
            await post_once(tracker, conversation, f"refusal:comment-{comment.id}", text)
        except Refused:
            raise NotYet from None
        await store.inbox.consume_label_event(key, item)


async def _build(
    runtime: Runtime, item: ForgeEvent, conversation: Conversation, comment: Comment, command: SlashCommand
) -> Workflow | None:
    """A setup is about the repository, so it runs beside any workflow that is there, and for that one's base."""
    id = await runtime.store.inbox.target_workflow(item)
    there = await runtime.store.workflows.get(id) if id else None
    options = starting.options_from(item, comment.author, base=there.subject.base_branch if there else None)
    if command.name == SETUP:
        workflow = starting.for_setup(runtime, options, command.argument)
        return replace(workflow, request=replace(workflow.request, asked_in=conversation))
    if there and not makes_way_for(there, comment):
        return None
    mode, base = mode_and_branch(command.argument)
    issue = await runtime.forge(item.forge).tracker(item.repository).issue(conversation.number)
    if not issue.open:
        raise BadArgument("The issue is closed; reopen it first.")
    options = replace(options, mode=mode, base=base)
    return await starting.from_issue(runtime, options, issue, at=comment.at, known_trusted=comment.author)
