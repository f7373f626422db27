"""Runs one workflow in this process, until it ends or needs a person."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from controller.admission import starting
from controller.check.judge import check_runtime
from controller.cli.exits import Exit
from controller.cli.follow import follow, on_interrupt, report_result
from controller.cli.progress import Progress
from controller.context.step import StepContext
from controller.engine.notifications import send_all_of
from controller.engine.worker import working
from controller.presentation import presenters
from controller.presentation.schemas import Result
from controller.process import locks
from controller.process.background import in_background
from controller.process.logs import start_logging
from controller.process.runtime import Runtime, open_runtime
from controller.settings import Settings
from controller.user_input import UsageError, person_at_terminal
from controller.web.api import creation
from controller.web.api.schemas import Create
from policy.forge_state.refresh import with_assumed_events
from policy.model.family import root_id
from policy.model.forge import Person
from policy.model.holds import End, Reason
from policy.model.request import LOCAL
from policy.model.workflow import Workflow, stop_with
from policy.people import controls
from policy.people.controls import Control

POLL_SECONDS = 30


async def run_new(settings: Settings, request: Create, progress: Progress) -> Exit:
    id = starting.new_id()
    async with _open_foreground(settings, id) as runtime:
        forge, repository = creation.resolve_repository(runtime, request)
        new = await creation.build_workflows(
            runtime, request, forge, repository, Person(person_at_terminal()), id, by_operator=True
        )
        check_agents(runtime, _line_agents(runtime, forge, repository))
        await runtime.open_sandbox()
        await runtime.store.workflows.create(new)
        return await _run_to_result(runtime, id, progress)


@asynccontextmanager
async def run_once(
    settings: Settings, folder: Path, build: Callable[[Runtime], Awaitable[Workflow]], progress: Progress
) -> AsyncIterator[StepContext]:
    """Run a workflow on a local repository, in the data folder of `check`, and yield it as it ended or paused.

    Nobody can resume one there, so it is stopped afterwards.
    """
    id = starting.new_id()
    async with check_runtime(settings, only=id) as runtime:
        start_logging(runtime.redact, logging.ERROR)
        check_agents(runtime, _line_agents(runtime, LOCAL, str(folder)))
        await runtime.store.workflows.create([replace(await build(runtime), id=id)])
        try:
            await work_until_result(runtime, id, progress)
            yield StepContext(runtime, await runtime.store.workflows.get(id))
        finally:
            await runtime.store.workflows.change(id, stop_with(End(Reason.STOPPED)))
            await runtime.workspaces.remove(id)


async def run_existing(settings: Settings, id: str, progress: Progress) -> Exit | None:
    """Continue a stored workflow. Return None if another process is already running it."""
    async with AsyncExitStack() as stack:
        try:
            runtime = await stack.enter_async_context(_open_foreground(settings, id))
        except locks.LockHeld:
            return None
        await runtime.open_sandbox()
        seen = await runtime.store.listing.newest_events([id])
        return await _run_to_result(runtime, id, progress, seen[id])


@asynccontextmanager
async def _open_foreground(settings: Settings, id: str) -> AsyncIterator[Runtime]:
    with locks.foreground_lock(settings.data_dir), locks.workflow_lock(settings.data_dir, root_id(id)):
        async with open_runtime(settings, only=id) as runtime:
            start_logging(runtime.redact, logging.WARNING)
            yield runtime
            await send_all_of(runtime, id)


async def _run_to_result(runtime: Runtime, id: str, progress: Progress, after: int = 0) -> Exit:
    result = await work_until_result(runtime, id, progress, after)
    patch = await _save_patch(runtime, await runtime.store.workflows.get(id))
    return report_result(result.model_copy(update={"patch": patch}), progress)


async def work_until_result(runtime: Runtime, id: str, progress: Progress, after: int = 0) -> Result:
    """Work on the workflow and show its events after the id `after`. An interrupt stops the workflow."""

    async def stop() -> None:
        await runtime.store.workflows.change(
            id,
            lambda workflow: controls.apply(
                workflow, Control("stop", person_at_terminal(), by_operator=True)
            ),
        )

    async with working(runtime), on_interrupt(stop), in_background(_poll_forge(runtime, id)):
        return await follow(partial(presenters.poll_events, runtime, id), progress, after)


async def _poll_forge(runtime: Runtime, id: str) -> None:
    """Mark what was read from the forge as stale at intervals, since no webhook reaches a foreground run."""
    while not (await runtime.store.workflows.get(id)).subject.is_local:
        await asyncio.sleep(POLL_SECONDS)
        for each in await runtime.store.workflows.with_descendants(root_id(id)):
            await runtime.store.workflows.change(each, with_assumed_events)


async def _save_patch(runtime: Runtime, workflow: Workflow) -> str | None:
    """Write an unpublished revision to a patch file, and return its path."""
    revision = workflow.revision
    if revision is None or workflow.is_published or not revision.patch.paths:
        return None
    context = StepContext(runtime, workflow)
    await context.ensure_objects()
    path = presenters.patch_file(runtime, workflow.id)
    path.parent.mkdir(exist_ok=True)
    if context.subject.is_local:
        # A patch holds only the pointers of LFS files, and `git apply` looks for their content in the repository.
        await context.at_remote(lambda remote: context.mirror.contents.upload(remote, revision.tree))
    path.write_bytes(await context.mirror.patch(revision.tree_ref.merge_base, revision.tree, binary=True))
    return str(path)


def _line_agents(runtime: Runtime, forge: str, repository: str) -> Iterable[str]:
    return runtime.settings_for(forge, repository).lines.model_dump(exclude_none=True).values()


def check_agents(runtime: Runtime, names: Iterable[str]) -> None:
    """Refuse to start unless each of these agents can run."""
    for name in sorted(set(names)):
        agent = runtime.agent(name)
        if agent is None and (known := ", ".join(runtime.settings.agents)):
            raise UsageError(f"The settings have no [agents.{name}]. They have: {known}.")
        if agent is None:
            raise UsageError(
                "No agent was found with its key. `mergewright init --forge none` says what is missing, "
                "or add [agents.default] to mergewright.toml."
            )
        if problem := agent.problem():
            raise UsageError(f"agents.{name}: {problem}")
