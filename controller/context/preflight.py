"""Checks, before any agent is paid, what would stop the work from being checked out or delivered."""

import asyncio
from collections.abc import Mapping

from adapters.git.errors import IncompleteClone, PushRefused
from controller.context import faults, rights
from controller.context.step import StepContext
from policy.branch_names import candidate_names, name_conflict
from policy.model.holds import Hold, Reason
from policy.model.stage_state import Base
from policy.stages.prepare import with_branch


async def check(
    context: StepContext, base: Base, branches: Mapping[str, str], *, will_push: bool
) -> str | Hold:
    """The branch to work on, or why the work cannot start from the base. `branches` are those of the remote."""
    undeliverable, branch, incomplete = await asyncio.gather(
        _undeliverable(context, base.commit, will_push),
        _branch(context, base, branches, will_push),
        _incomplete(context, base.commit),
    )
    return undeliverable or incomplete or branch


async def _incomplete(context: StepContext, commit: str) -> Hold | None:
    try:
        await context.mirror.complete(commit, context.sources)
    except IncompleteClone as error:
        return Hold(Reason.INCOMPLETE_CLONE, faults.describe(context.runtime, error))
    return None


async def _undeliverable(context: StepContext, commit: str, will_push: bool) -> Hold | None:
    only_reads = context.workflow.is_on_given_pull and not context.workflow.is_fix
    if not will_push or only_reads or context.subject.is_local:
        return None
    if obstacle := await context.host.why_cannot_publish():
        return Hold(Reason.CANNOT_DELIVER, obstacle)
    try:
        await context.at_remote(
            lambda remote: context.mirror.try_push(remote, commit, context.subject.branch)
        )
    except PushRefused as error:
        return Hold(
            Reason.CANNOT_DELIVER, "The forge takes no push from us.", faults.describe(context.runtime, error)
        )
    return None


async def _branch(
    context: StepContext, base: Base, branches: Mapping[str, str], will_push: bool
) -> str | Hold:
    """Find a name that can be pushed. One that a person chose is never changed."""
    wanted, strategy = context.subject.branch, context.subject.strategy
    if context.workflow.is_on_given_pull:
        return wanted  # Admission has chosen it.
    if complaint := await _wrong_with_choice(context, base, wanted in branches):
        return Hold(Reason.BAD_BRANCH, complaint)
    names = (
        [name for name in candidate_names(wanted) if name != base.branch]
        if strategy == "worktree"
        else [wanted]
    )
    existing = next((name for name in names if name in branches), None)
    # An existing branch has passed the forge's rules already, but a local one may be checked out.
    asks_rules = will_push and (existing is None or context.subject.is_local)
    obstacles = []
    for name in [existing] if existing else names:
        obstacle = name_conflict(name, branches) or (asks_rules and await _obstacle_to(context, name))
        if not obstacle:
            return name
        obstacles.append(f"The branch {name} cannot be pushed: {obstacle.rstrip('.')}.")
    others = [f"Nor can {', '.join(names[1:])}."] if len(obstacles) > 1 else []
    return Hold(Reason.BAD_BRANCH, " ".join([obstacles[0], *others])) if will_push else wanted


async def _obstacle_to(context: StepContext, name: str) -> str | None:
    """Say why a branch of this name cannot be pushed, or return None.

    A fallback name lies outside `ai/`, so pushing it also needs the requester's own permission.
    """
    if (obstacle := await context.origin.why_cannot_push(name)) or name == context.subject.branch:
        return obstacle
    return await rights.push_refusal(StepContext(context.runtime, with_branch(context.workflow, name)))


async def _wrong_with_choice(context: StepContext, base: Base, exists: bool) -> str | None:
    branch, strategy = context.subject.branch, context.subject.strategy
    if branch in (base.branch, base.repository.default_branch):
        role = "base" if branch == base.branch else "default"
        return f"{branch} is the {role} branch, and work is never pushed straight to it."
    if strategy == "current" and not exists:
        return f"There is no branch {branch} to continue on."
    if strategy == "new-branch" and exists:
        return f"The branch {branch} exists already."
    if strategy == "current" and not context.subject.is_local and await context.host.is_protected(branch):
        return f"{branch} is protected, and work is never pushed straight to such a branch."
    return None
