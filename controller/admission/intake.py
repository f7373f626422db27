"""Passes each delivery that needs more than a wake-up to its handlers, and retries it if they fail."""

from dataclasses import replace

import structlog

from adapters.forges.protocol import ForgeError, NotFound, TransientForgeError
from adapters.git.errors import GitError, TransientGitError
from controller.admission import command_intake, control_intake, issue_intake, pull_intake
from controller.admission.delivery import DeliveryContext, NotYet
from controller.context import faults, renames
from controller.effects.reporting import post_once
from controller.messages import forge as messages
from controller.process.runtime import Runtime
from policy.days import DAY
from policy.engine.retries import back_off, back_off_to_hourly
from policy.model.events import Topic, Trigger
from policy.model.forge import Conversation
from policy.model.status import TRIES_BEFORE_ESCALATION
from policy.model.workflow import require
from state.intake.inbox import PendingDelivery

log = structlog.get_logger()

MAX_NOT_YET_TRIES = 300
TRIES_AFTER_REFUSAL = 10
"""How many times to retry a click or a command. A label is retried for as long as its issue exists."""


async def handle_delivery(runtime: Runtime, id: str) -> None:
    inbox = runtime.store.inbox
    pending = await inbox.pending(id)
    if pending is None:
        return
    item, wait, refusal = pending.item, None, None
    try:
        address = await renames.look_up(runtime, item.forge, item.repository, item.repository_id)
        item = replace(item, repository=address.name, repository_id=address.id)
        await _handle(DeliveryContext(runtime, replace(pending, item=item)))
    except NotYet:
        wait = back_off(pending.tries) if pending.tries < MAX_NOT_YET_TRIES else None
    except (TransientForgeError, TransientGitError) as outage:
        log.warning("delivery will be tried again", error=str(outage))
        asked = outage.retry_after if isinstance(outage, TransientForgeError) else None
        wait, refusal = max(asked or 0, back_off(pending.tries)), pending.refusal
    except (ForgeError, GitError) as error:
        if pending.tries >= TRIES_BEFORE_ESCALATION:
            refusal = await _report_refusal(runtime, replace(pending, item=item), error)
        wait = back_off_to_hourly(pending.tries) if refusal or pending.tries < TRIES_AFTER_REFUSAL else None
        log.warning("delivery dropped" if wait is None else "delivery will be tried again", error=str(error))
    await inbox.mark_handled(id, again_at=None if wait is None else runtime.clock() + wait, refusal=refusal)


async def _handle(context: DeliveryContext) -> None:
    event = context.event
    if Trigger.START in event.triggers:
        await command_intake.admit_commands(context)
    if event.triggers & ~Trigger.START:
        await pull_intake.admit_jobs(context)
    if event.may_start and not event.button:
        await issue_intake.admit_label(context, require(event.issue))
    elif event.actor and Topic.COMMENTS in event.topics:
        if event.button:
            await control_intake.apply_click(context, event.actor, event.button)
        elif event.conversation:
            await control_intake.answer_stray_command(context, event.actor, event.conversation)


async def _report_refusal(runtime: Runtime, pending: PendingDelivery, error: Exception) -> str | None:
    """Say on the issue why its label has started nothing. Returns why, or None if no label waits for us."""
    item, why = pending.item, faults.describe(runtime, error)
    if (
        not (item.may_start and item.issue and item.forge in runtime.settings.forges)
        or not await renames.may_work_in(runtime, item.forge, item.repository)
        or await runtime.store.inbox.live_workflow(item.repo_key, item.issue)
    ):
        return None
    tracker, issue = runtime.forge(item.forge).tracker(item.repository), Conversation("issue", item.issue)
    # Several deliveries can bring one label, and share this name.
    name = f"refusal:day-{pending.received_at // DAY:.0f}"
    try:
        await post_once(tracker, issue, name, messages.render_plain("refusal", why=why, is_tried_again=True))
    except NotFound:
        return None
    except (ForgeError, TransientForgeError) as second:
        log.warning("refusal not posted", error=str(second))
    return why
