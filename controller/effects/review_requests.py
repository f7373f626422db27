"""The effects that ask for a review of our pull request, and remind the reviewers once."""

from contextlib import suppress
from dataclasses import replace

from adapters.forges.protocol import ForgeError
from controller.context.step import StepContext
from controller.context.trust import with_current_login
from controller.effects.registry import effect
from controller.effects.reporting import post_once
from controller.messages import forge as messages
from policy.forge_state.code_owners import owners_of
from policy.forge_state.review_requests import REMINDER_DAYS
from policy.model.forge import Conversation
from policy.model.forge_state import ReviewRequest
from policy.model.steps import Step
from policy.model.workflow import Update, require

MAX_OWNERS = 5


@effect(Step.REQUEST_REVIEW)
async def request_review(context: StepContext) -> Update:
    """Ask the person who started the work. Where there is none, or their approval would not count, the code owners."""
    requester = context.request.requester
    own = requester and (await with_current_login(context.runtime, context.subject.forge, requester)).login
    needs_another = context.workflow.rules.required_reviews > 0
    asked = await _ask(context, [own]) if own and not needs_another else []
    if not asked:
        owners = [each for each in await _code_owners(context) if each.casefold() != (own or "").casefold()]
        asked = await _ask(context, owners[:MAX_OWNERS])
    if not asked and own and needs_another:
        asked = await _ask(context, [own])
    request = ReviewRequest(pull=context.pull_number, reviewers=tuple(asked), at=context.now)
    return lambda workflow: workflow.with_reported(review_request=request)


async def _ask(context: StepContext, reviewers: list[str]) -> list[str]:
    """Returns those whom the forge took. It refuses a whole request for one account that may not review."""
    asked = []
    for reviewer in reviewers:
        with suppress(ForgeError):
            await context.host.request_review(context.pull_number, reviewer)
            asked.append(reviewer)
    return asked


async def _code_owners(context: StepContext) -> list[str]:
    """List the owners of the changed paths.

    The file is read from the base, so that the change cannot choose its own reviewers.
    """
    forge = context.forge
    await context.ensure_objects()
    files = await context.mirror.read(context.base.commit, forge.code_owner_files)
    content = next((files[path] for path in forge.code_owner_files if path in files), b"")
    text = content.decode("utf-8-sig", errors="replace")
    return owners_of(context.revision.patch.paths, text, has_regexes=forge.code_owners_use_regexes)


@effect(Step.REMIND)
async def remind(context: StepContext) -> Update:
    request = require(context.workflow.reported.review_request)
    text = await messages.render(context, "reminder", reviewers=request.reviewers, days=REMINDER_DAYS)
    await post_once(
        context.tracker, Conversation("pull", request.pull), f"{context.workflow.id}:reminder", text
    )
    return lambda workflow: workflow.with_reported(review_request=replace(request, is_reminded=True))
