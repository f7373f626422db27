"""Asks the forge whether the people behind a merge or a push could do it themselves."""

from collections.abc import Awaitable, Callable

from controller.context import trust
from controller.context.step import StepContext
from policy.model.forge import ANY_WRITER, Person
from policy.people import rights


async def merge_refusal(context: StepContext) -> str | None:
    """Why we must not merge, or None if someone who asked for the merge has the permission."""
    base, refusals = context.workflow.base_branch, []
    for group in sorted(rights.merge_requesters(context.workflow, context.now), key=len):
        refusal = await _first_refusal(context, group, context.host.can_merge, "merge into", base)
        if refusal is None:
            return None
        refusals.append(refusal)
    return " ".join(dict.fromkeys(refusals)) or "Nobody has asked for this merge."


async def push_refusal(context: StepContext) -> str | None:
    if group := rights.push_requesters(context.workflow):
        return await _first_refusal(context, group, context.host.can_push, "push to", context.subject.branch)
    return None


async def _first_refusal(
    context: StepContext,
    group: rights.Group,
    can: Callable[[Person, str], Awaitable[bool | None]],
    action: str,
    branch: str,
) -> str | None:
    runtime, forge = context.runtime, context.subject.forge
    for person in group:
        if person != ANY_WRITER:
            person = await trust.with_current_login(runtime, forge, person)
            if await trust.is_listed(runtime, forge, person):
                continue
        if not (right := await can(person, branch)):
            return rights.refusal(action, branch, person, right)
    return None
