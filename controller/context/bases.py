"""Fetches a workflow's base branch, and reads the policy that holds there."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from adapters.forges.protocol import ForgeError
from controller.context.step import StepContext
from policy.branch_names import is_task_branch, missing_branch
from policy.config.inference.history import COMMITS_TO_READ
from policy.config.keys import POLICY_FILE, Policy
from policy.config.policy_file import effective_policy, files_to_read, stricter_policy
from policy.config.toml_file import BadConfig
from policy.model.holds import Hold, Reason
from policy.model.stage_state import Base


@dataclass(frozen=True, slots=True)
class FetchedBase:
    """A base, with what the remote had when it was fetched."""

    base: Base
    head: str
    """Of the base branch. It differs from the base's commit if that is locked."""
    branches: dict[str, str]


async def fetch(context: StepContext, policy: Policy | None = None) -> FetchedBase | Hold:
    """Fetch the base branch and read its policy, or say why that cannot be done.

    A rehearsal passes a policy, which need not be committed yet, and then stays on the default branch.
    """
    repository, subject = await context.origin.describe(), context.subject
    default = repository.default_branch
    try:
        head, branches = await asyncio.gather(
            context.fetch_base(default), context.at_remote(context.mirror.remote_branches)
        )
    except ForgeError:
        if (await context.origin.describe()).default_branch == default:
            raise
        # The branch was renamed just now.
        return await fetch(context, policy)
    if policy:
        return FetchedBase(Base(repository=repository, commit=head, policy=policy), head, branches)
    try:
        on_default = await _policy_at(context, head)
        branch = subject.base_branch or on_default.base_branch or default
        if branch not in branches:
            return Hold(Reason.NO_BASE, missing_branch(branch, branches))
        # Setup runs with the network and fills shared caches, so it must not come from an agent or a stranger.
        if is_task_branch(branch) and not context.request.by_operator:
            return Hold(Reason.NO_BASE, f"{branch} holds an agent's work that nobody has merged.")
        default_head, head = head, head if branch == default else await context.fetch_base(branch)
        commit = subject.locked_base or head
        policy = on_default if commit == default_head else await _policy_at(context, commit, branch)
    except BadConfig as error:
        return Hold(Reason.BAD_POLICY, str(error))
    if branch == default:
        return FetchedBase(Base(repository=repository, commit=commit, policy=policy), head, branches)
    policy = stricter_policy(policy, on_default)
    base = Base(repository=repository, commit=commit, policy=policy, other_branch=branch)
    return FetchedBase(base, head, branches)


async def _policy_at(context: StepContext, commit: str, branch: str | None = None) -> Policy:
    mirror = context.mirror
    if branch:
        await context.fetch_commit(commit)
    paths, messages = await asyncio.gather(mirror.paths(commit), mirror.messages(commit, COMMITS_TO_READ))
    try:
        return await policy_in(context, commit, paths, messages)
    except BadConfig as error:
        raise BadConfig(f"On {branch}, {error}") if branch else error from None


async def policy_in(
    context: StepContext, treeish: str, paths: Sequence[str], messages: Sequence[str] = ()
) -> Policy:
    """The policy that a tree with these paths gives. Raises BadConfig."""
    files = await context.mirror.read(treeish, await asyncio.to_thread(files_to_read, paths))
    if (cutoff := context.subject.cutoff) and cutoff.policy_file:
        files.setdefault(POLICY_FILE, cutoff.policy_file.encode())
    return await asyncio.to_thread(effective_policy, context.settings.policy, files, paths, messages)
