"""Turns what a step raised into what the workflow records."""

import errno
from collections.abc import Callable

import structlog

from adapters.forges.protocol import ForgeError, ForgeHiccup
from adapters.git.errors import GitError, GitHiccup
from controller.service import Service
from policy import setbacks
from policy.holds import Hold, Reason
from policy.text.outbound import clip
from policy.workflow import Workflow
from sandbox.launch import IsolationUnavailable
from state.errors import DatabaseUnavailable, Fenced, Missing
from state.workflows import Change

log = structlog.get_logger()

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


def change_after(service: Service, error: Exception) -> Callable[[Workflow], Workflow]:
    message, now = describe(service, error), service.clock()
    is_disk_full = isinstance(error, OSError) and error.errno == errno.ENOSPC
    if isinstance(error, ForgeHiccup | GitHiccup) or is_disk_full:
        log.warning("step will be tried again", error=message)
        retry_after = error.retry_after if isinstance(error, ForgeHiccup) else None
        return lambda workflow: setbacks.after_hiccup(workflow, message, retry_after, now)
    if isinstance(error, ForgeError | GitError):
        log.warning("step refused", error=message)
        return lambda workflow: setbacks.after_forge_error(workflow, message)
    log.error("step failed", exc_info=error)
    reason = Reason.ISOLATION if isinstance(error, IsolationUnavailable) else Reason.INTERNAL_ERROR
    return lambda workflow: setbacks.after_fault(workflow, Hold(reason, message))
