"""Gives each job to the part of the controller that does it."""

from contextlib import AbstractAsyncContextManager, suppress

import structlog

from controller.background import in_background
from controller.intake import handle_delivery
from controller.polling import poll
from controller.reconcile import reconcile
from controller.service import Service
from controller.tasks import run_task
from state.errors import Fenced, Missing
from state.jobs import Job

HANDLERS = {"workflow": reconcile, "task": run_task, "delivery": handle_delivery, "poll": poll}
LOGGED_AS = {"workflow": "workflow", "task": "workflow", "delivery": "delivery", "poll": "repository"}


def working(service: Service) -> AbstractAsyncContextManager[None]:
    """Leaving cancels what still runs; the rows let the next worker carry on."""

    async def handle(job: Job) -> None:
        with (
            structlog.contextvars.bound_contextvars(**{LOGGED_AS[job.kind]: job.key}),
            suppress(Fenced, Missing),
        ):
            await HANDLERS[job.kind](service, job.key)

    return in_background(service.dispatcher.run(handle))
