"""Starts the workflow of an issue that a trusted person has labelled `ai-ready`."""

import structlog

from adapters.forges.protocol import ForgeError
from controller.admission import issues
from controller.admission.delivery import DeliveryContext, NotYet, StartRequest
from policy.errors import BadArgument
from policy.model.forge import (
    READY_LABEL,
    Conversation,
    Issue,
    LabelEvent,
)
from policy.model.workflow import Workflow
from policy.people import admission

log = structlog.get_logger()

OWN_LABEL = (
    "The label was set by the account whose token Mergewright has, and it takes no orders from itself. "
    "Give it the token of an account that no person uses."
)


async def admit_label(context: DeliveryContext, number: int) -> None:
    issue, conversation = await context.tracker.issue(number), Conversation("issue", number)
    if not admission.is_ready(issue):
        _drop(context, "The issue is closed, or no longer has the label.")
        return
    labelling = await context.tracker.last_label_event(conversation, READY_LABEL)
    if labelling is None:
        # The issue's history can lag behind its labels, so this too is tried again.
        raise ForgeError("The issue's history does not say who set the label. Remove it and set it again.")
    request = StartRequest(conversation, labelling.id, by_label=True)
    live = await context.store.inbox.live_workflow(context.event.repo_key, number)
    if not await context.is_new(request):
        # A poll, which names no actor, reports each update of a labelled issue.
        if context.event.actor and not live:
            _drop(context, "This labelling has been acted on before.")
        return
    if live and not live.is_at_rest:
        # The old workflow may not yet have seen the label's removal, and may end once it does.
        raise NotYet
    if not live and await context.is_trusted(labelling.actor):
        await context.start_or_refuse(request, _build(context, issue, labelling))
        return
    if labelling.actor.is_us:
        log.warning("label starts nothing", why=OWN_LABEL, repository=context.event.repository, issue=number)
        if await context.is_allowed():
            await context.refuse(request, OWN_LABEL)
    elif not live:
        _drop(context, f"{labelling.actor.login} set it, and is not trusted.")
    await context.consume(request)


def _drop(context: DeliveryContext, why: str) -> None:
    """Log why the label starts nothing, unless that answer is to be asked for again."""
    if context.api_may_lag:
        raise NotYet
    log.info("label starts nothing", why=why, repository=context.event.repository, issue=context.event.issue)


async def _build(context: DeliveryContext, issue: Issue, labelling: LabelEvent) -> Workflow:
    if not await context.is_allowed():
        raise BadArgument(
            f"This repository is not among the `repositories` of [forges.{context.event.forge}]."
        )
    return await issues.build(
        context.runtime,
        context.options(labelling.actor, by_label=True),
        issue,
        at=labelling.at,
        text_revision_seen=context.event.text_revision,
        known_trusted=labelling.actor,
    )
