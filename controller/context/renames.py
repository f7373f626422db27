"""Follows renames of a repository, by its id, and of its base branch.

API requests and git name a repository by its path. The path can change, and another repository can then take it.
"""

from contextlib import suppress

from adapters.forges.protocol import ForgeError
from adapters.git.errors import GitError
from controller.context.step import StepContext
from controller.process.runtime import Runtime
from policy.forge_state import renames
from policy.model.events import ForgeEvent
from policy.model.forge import Address, repo_key_of
from policy.model.workflow import Update, Workflow, require


async def look_up(runtime: Runtime, forge: str, name: str, id: int | None = None) -> Address:
    """Ask the forge for the repository with this id, or else this name, and move its rows if it was renamed."""
    address = await runtime.forge(forge).address(name, id)
    await runtime.store.repositories.record_name(forge, address.id, address.name)
    await runtime.read_former_names()
    return address


async def follow(runtime: Runtime, repo_key: str) -> Address:
    """The current address of the repository whose rows are stored under `repo_key`."""
    forge, _, name = repo_key.partition(":")
    return await look_up(runtime, forge, name, await runtime.store.repositories.id_of(repo_key))


async def may_work_in(runtime: Runtime, forge: str, name: str) -> bool:
    """Whether the settings allow new work in the repository that has this name."""
    allows, former_names = runtime.settings.forges[forge].allows, runtime.store.repositories.former_names
    return allows(name) or allows(name, (await former_names()).get(repo_key_of(forge, name), ()))


async def accepts_events_from(runtime: Runtime, item: ForgeEvent) -> bool:
    """Whether the repository has, or once had, an allowed name. Work that has begun survives a rename."""
    allows = runtime.settings.forges[item.forge].allows
    if allows(item.repository):
        return True
    id = item.repository_id
    return id is not None and any(map(allows, await runtime.store.repositories.names_of(item.forge, id)))


async def detect_rename(context: StepContext) -> Update | None:
    """The update to record in place of the step's, or None if the workflow's names are current."""
    workflow, subject = context.workflow, context.subject
    if subject.is_local:
        return None
    id = subject.repository_id or await context.runtime.store.repositories.id_of(context.repo_key)
    address = await look_up(context.runtime, subject.forge, subject.repository, id)

    def with_current_address(workflow: Workflow) -> Workflow:
        if workflow.subject.repository != address.name:
            workflow = renames.with_name(workflow, address.id, address.name)
        return renames.with_address(workflow, address)

    if with_current_address(workflow) != workflow:
        return with_current_address
    if renames.may_have_lost_base(workflow, address):
        try:
            head = await context.remote_head(workflow.base_branch)
        except (ForgeError, GitError):
            if await look_up(context.runtime, subject.forge, address.name, address.id) == address:
                raise
            return await detect_rename(context)
        if head is None:
            return lambda workflow: renames.with_base_branch(workflow, require(address.default_branch))
    return None


async def unless_renamed(context: StepContext, update: Update) -> Update:
    """The step's update, unless the step failed because of a rename. Then record that, and the step repeats."""
    if renames.may_be_due_to_rename(context.workflow, update(context.workflow)):
        with suppress(ForgeError):
            return await detect_rename(context) or update
    return update
