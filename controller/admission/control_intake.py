"""Handles the controls that no workflow reads by itself: a click on a button, and a command where none works."""

import structlog

from controller.admission.delivery import DeliveryContext
from controller.context import renames
from controller.effects.reporting import post_once
from controller.messages import forge as messages
from controller.messages.own_check import BUTTONS
from policy.errors import Refused
from policy.model.forge import Conversation, Person
from policy.model.workflow import require
from policy.people import admission, pull_jobs
from policy.people.commands import starting_command, with_click
from policy.people.controls import Control
from policy.slash_commands.parser import parse_commands

log = structlog.get_logger()


async def apply_click(context: DeliveryContext, actor: Person, button: str) -> None:
    id = await context.store.inbox.target_workflow(context.event)
    if id is None or button not in BUTTONS or not await context.is_trusted(actor):
        return
    control, commit = Control(button, actor.login, by_id=actor.id), require(context.event.commit)
    try:
        await context.store.workflows.change(id, lambda workflow: with_click(workflow, control, commit))
    except Refused as refusal:
        log.info("button refused", button=button, why=str(refusal))


async def answer_stray_command(context: DeliveryContext, actor: Person, conversation: Conversation) -> None:
    """Say that no workflow is there to carry out the command, unless one is about to start."""
    event, store, tracker = context.event, context.store, context.tracker
    on_pull = await store.workflows.on_pull(event.repo_key, event.pull) if event.pull else []
    if any(each.owns(conversation) for each in on_pull):
        return
    if not (await renames.accepts_events_from(context.runtime, event) and await context.is_trusted(actor)):
        return
    if not event.pull and admission.is_ready(await tracker.issue(conversation.number)):
        return
    theirs = [each for each in await tracker.comments(conversation) if each.author.login == actor.login]
    commands = parse_commands(theirs[-1].body) if theirs else []
    if event.pull:
        is_handled = pull_jobs.is_handled(commands, on_pull)
    else:
        is_handled = await store.inbox.target_workflow(event) is not None
    if commands and not (is_handled or starting_command(conversation, commands)):
        text = messages.render_plain("no_workflow", conversation=conversation)
        await post_once(tracker, conversation, f"reply:{theirs[-1].id}", text)
