"""Works on one workflow in this process, until it ends or needs a person."""

import asyncio
import logging
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from controller import ownership, views
from controller.background import in_background
from controller.case import Case
from controller.cli.exits import Exit
from controller.cli.progress import Progress
from controller.logs import start_logging
from controller.service import Service, open_service
from controller.settings import Settings
from controller.worker import working
from policy import controls
from policy.controls import Control, Refused
from policy.holds import Kind, Reason
from policy.looking import signalled
from policy.status import needs_person
from policy.work_item import Topic
from policy.workflow import Workflow

LOOK_AT_FORGE_SECONDS = 30


@asynccontextmanager
async def foreground(settings: Settings, id: str) -> AsyncIterator[Service]:
    with ownership.in_foreground(settings.data_dir), ownership.driving(settings.data_dir, id):
        async with open_service(settings, only=id) as service:
            start_logging(service.redact, logging.WARNING)
            yield service


async def drive(service: Service, id: str, progress: Progress, after: int = 0) -> Exit:
    """Shows the events after `after`. An interrupt stops the workflow."""
    interrupted = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, interrupted.set)
    async with (
        working(service),
        in_background(_stop_when(interrupted, service, id)),
        in_background(_look(service, id)),
    ):
        with progress:
            workflow = await _follow(service, id, progress, after)
    result = await views.result_of(service, workflow)
    progress.finish(result.model_copy(update={"patch": await _saved_patch(service, workflow)}))
    return exit_for(result)


def exit_for(result: views.Result) -> Exit:
    if result.reason is Reason.ISOLATION:
        return Exit.ISOLATION
    ends = {"completed": Exit.COMPLETED, "failed": Exit.FAILED, "cancelled": Exit.FAILED}
    return ends.get(result.status, Exit.PERSON_NEEDED)


async def _follow(service: Service, id: str, progress: Progress, after: int) -> Workflow:
    with service.store.watch(id) as watch:
        while True:
            workflow = await service.store.workflows.at_rest(id)
            while events := await views.events_after(service, id, after):
                after = events[-1].id
                for event in events:
                    progress.show(event)
            if workflow and (workflow.ended or needs_person(workflow)):
                return workflow
            await watch.next_change()


async def _stop_when(interrupted: asyncio.Event, service: Service, id: str) -> None:
    await interrupted.wait()
    actor = (await service.store.workflows.get(id)).definition.actor
    with suppress(Refused):
        await service.store.workflows.change(
            id, lambda workflow: controls.apply(workflow, Control("stop", actor))
        )


async def _look(service: Service, id: str) -> None:
    """No webhook reaches a run in the foreground."""

    def doubting(workflow: Workflow) -> Workflow:
        waits = workflow.reason is not None and workflow.reason.kind is Kind.MACHINE
        return signalled(workflow, Topic.EVERYTHING if waits else Topic.ISSUE | Topic.COMMENTS)

    while not (await service.store.workflows.get(id)).definition.is_local:
        await asyncio.sleep(LOOK_AT_FORGE_SECONDS)
        await service.store.workflows.change(id, doubting)


async def _saved_patch(service: Service, workflow: Workflow) -> str | None:
    """Of a revision that is nowhere else to be seen."""
    revision = workflow.revision
    if revision is None or workflow.is_published or not revision.scope.paths:
        return None
    case = Case(service, workflow)
    await case.have_objects()
    path: Path = service.settings.data_dir / "patches" / f"{workflow.id}.patch"
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(await case.mirror.patch(revision.footing.merge_base, revision.tree, binary=True))
    return str(path)
