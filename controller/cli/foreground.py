"""Works on one workflow in this process, until it ends or needs a person."""

import asyncio
import logging
import signal
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from functools import partial

from controller import ownership, views
from controller.background import in_background
from controller.case import Case
from controller.cli.exits import Exit
from controller.cli.open_files import raise_open_file_limit
from controller.cli.progress import Progress
from controller.logs import start_logging
from controller.service import Service, open_service
from controller.settings import Settings
from controller.views import News, Result
from controller.worker import working
from policy import controls
from policy.controls import Control, Refused
from policy.holds import Kind, Reason
from policy.looking import signalled
from policy.work_item import Topic
from policy.workflow import Workflow

LOOK_AT_FORGE_SECONDS = 30


@asynccontextmanager
async def foreground(settings: Settings, id: str) -> AsyncIterator[Service]:
    raise_open_file_limit()
    with ownership.in_foreground(settings.data_dir), ownership.driving(settings.data_dir, id):
        async with open_service(settings, only=id) as service:
            start_logging(service.redact, logging.WARNING)
            yield service


async def drive(service: Service, id: str, progress: Progress, after: int = 0) -> Exit:
    """Shows the events after `after`. An interrupt stops the workflow."""

    async def stop() -> None:
        await service.store.workflows.change(
            id, lambda workflow: controls.apply(workflow, Control("stop", workflow.definition.actor))
        )

    async with working(service), on_interrupt(stop), in_background(_look(service, id)):
        result = await follow(partial(views.news_of, service, id), progress, after)
    patch = await _saved_patch(service, await service.store.workflows.get(id))
    return conclude(result.model_copy(update={"patch": patch}), progress)


async def follow(news_after: Callable[[int], Awaitable[News]], progress: Progress, after: int = 0) -> Result:
    with progress:
        while (news := await news_after(after)).result is None:
            for event in news.events:
                after = event.id
                progress.show(event)
        return news.result


def on_interrupt(stop: Callable[[], Awaitable[object]]) -> AbstractAsyncContextManager[None]:
    interrupted = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, interrupted.set)

    async def wait() -> None:
        await interrupted.wait()
        with suppress(Refused):
            await stop()

    return in_background(wait())


def conclude(result: Result, progress: Progress) -> Exit:
    progress.finish(result)
    if result.reason is Reason.ISOLATION:
        return Exit.ISOLATION
    ends = {"completed": Exit.COMPLETED, "failed": Exit.FAILED, "cancelled": Exit.FAILED}
    return ends.get(result.status, Exit.PERSON_NEEDED)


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
    path = views.patch_file(service, workflow.id)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(await case.mirror.patch(revision.footing.merge_base, revision.tree, binary=True))
    return str(path)
