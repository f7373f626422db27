"""Turns what a step raised into what the workflow records."""

import errno
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import structlog

from adapters.forges.pacing import RateLimited
from adapters.forges.protocol import ForgeError, ForgeHiccup
from adapters.git.errors import GitError, GitHiccup
from controller.service import Service
from policy import setbacks
from policy.holds import Hold, Reason
from policy.steps import Step
from policy.text.outbound import clip
from sandbox.launch import IsolationUnavailable
from state.errors import DatabaseUnavailable, Fenced, Missing
from state.workflows import Change

NOT_RECORDABLE = (Fenced, Missing, DatabaseUnavailable)
"""With these there is nothing to write, or nowhere to write it."""
MOST_DETAIL = 1000


class Setback(Exception):
    """A task did not get its result, for a reason that the policy has an answer to."""

    def __init__(self, error: str, change: Change) -> None:
        super().__init__(error)
        self.change = change


def halt(hold: Hold) -> Setback:
    return Setback(hold.detail or hold.reason.value, lambda workflow: setbacks.not_its_fault(workflow, hold))


def failed_attempt(error: str) -> Setback:
    return Setback(error, lambda workflow: setbacks.after_failed_attempt(workflow, error))


def describe(service: Service, error: Exception) -> str:
    return clip(service.redact(str(error) or type(error).__name__), MOST_DETAIL)


@asynccontextmanager
async def never_stranding(service: Service, id: str) -> AsyncIterator[None]:
    """A fault in deciding or recording would come round for ever, unseen. It fails the workflow instead."""
    try:
        yield
    except NOT_RECORDABLE:
        raise
    except Exception as error:
        if (await service.store.workflows.get(id)).reason is Reason.INTERNAL_ERROR:
            raise
        await service.store.workflows.change(id, change_after(service, error))


def change_after(service: Service, error: Exception, step: Step | None = None) -> Change:
    message, now = describe(service, error), service.clock()
    log = structlog.get_logger().bind(step=step)
    if isinstance(error, RateLimited):
        wait = error.retry_after or 0
        return lambda workflow: setbacks.after_rate_limit(workflow, step, wait, now)
    is_disk_full = isinstance(error, OSError) and error.errno == errno.ENOSPC
    if isinstance(error, ForgeHiccup | GitHiccup) or is_disk_full:
        log.warning("step will be tried again", error=message)
        retry_after = error.retry_after if isinstance(error, ForgeHiccup) else None
        return lambda workflow: setbacks.after_hiccup(workflow, step, message, retry_after, now)
    if isinstance(error, ForgeError | GitError):
        log.warning("step refused", error=message)
        return lambda workflow: setbacks.after_fault(workflow, step, Hold(Reason.FORGE_ERROR, message))
    log.error("step failed", exc_info=error)
    reason = Reason.ISOLATION if isinstance(error, IsolationUnavailable) else Reason.INTERNAL_ERROR
    return lambda workflow: setbacks.after_fault(workflow, step, Hold(reason, message))
