"""Observe, decide, act, record: one workflow, until it has to wait."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from controller import faults, following
from controller.case import Case
from controller.phases import acceptance, ci, merging, observing, preparation, publishing, showing, tidying
from controller.service import Service
from policy.leftovers import MAY_LEAVE_SOME
from policy.setbacks import gone_through
from policy.steps import Step
from state.errors import DatabaseUnavailable, Fenced
from state.workflows import Change

T = TypeVar("T")

EFFECTS: dict[Step, Callable[[Case], Awaitable[Change]]] = {
    Step.READ_ISSUE: observing.read_issue,
    Step.READ_COMMENTS: observing.read_comments,
    Step.READ_PULL: observing.read_pull,
    Step.READ_REVIEWS: observing.read_reviews,
    Step.READ_RULES: observing.read_rules,
    Step.READ_BASE: observing.read_base,
    Step.TAKE_BASE: preparation.take_base,
    Step.COMMIT: publishing.commit,
    Step.PUSH: publishing.push,
    Step.ADOPT: publishing.adopt,
    Step.OPEN_PULL: publishing.open_pull,
    Step.UPDATE_PULL: publishing.update_pull,
    Step.READ_CI: ci.read_ci,
    Step.RERUN: ci.rerun,
    Step.READ_LOGS: ci.read_logs,
    Step.SYNC: merging.sync,
    Step.MARK_READY: merging.mark_ready,
    Step.MERGE: merging.merge,
    Step.READ_QUEUE: merging.read_queue,
    Step.DEQUEUE: merging.dequeue,
    Step.FAST_FORWARD: merging.fast_forward,
    Step.DELETE_BRANCH: merging.delete_branch,
    Step.CLOSE_ISSUE: acceptance.close_issue,
    Step.REVERT: acceptance.revert,
    Step.CLEAN_UP: preparation.clean_up,
    Step.SHOW_STATUS: showing.show_status,
    Step.SHOW_NOTICE: showing.show_notice,
    Step.SHOW_LABEL: showing.show_label,
    Step.SHOW_CHECK: showing.show_check,
    Step.REMOVE_APPROVAL: showing.remove_approval,
    Step.ANSWER: showing.answer,
    Step.REPLY: showing.reply,
    Step.TIDY: tidying.tidy,
}
"""Each is safe to repeat: a worker can die between the effect and its record."""


async def reconcile(service: Service, id: str) -> None:
    async with faults.never_stranding(service, id):
        claim = await service.store.workflows.claim(id)
        is_located = False
        while step := claim.workflow.step:
            case, change = Case(service, claim.workflow), None
            if not is_located and step is not Step.CLEAN_UP:
                change = await _or_fault(step, case, following.catch_up(case))
                is_located = change is None
            change = change or await _perform(step, case)
            try:
                claim = await service.store.workflows.record(claim, change)
            except (Fenced, DatabaseUnavailable):
                # A worker that is cut off from the database learns only later that it has lost its claim.
                if step in MAY_LEAVE_SOME:
                    await service.store.workflows.report_if_overtaken(claim)
                raise


async def _perform(step: Step, case: Case) -> Change:
    async def effect() -> Change:
        change = await EFFECTS[step](case)
        return lambda workflow: change(gone_through(workflow, step))

    result = await _or_fault(step, case, effect())
    return await _or_fault(step, case, following.unless_renamed(case, result))


async def _or_fault(step: Step, case: Case, work: Awaitable[T]) -> T | Change:
    try:
        return await work
    except faults.NOT_RECORDABLE:
        raise
    except Exception as error:
        return faults.change_after(case.service, error, step)
