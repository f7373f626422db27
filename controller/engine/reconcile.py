"""The reconcile loop: it performs one workflow's steps, and records each result, until the workflow must wait."""

from collections.abc import Awaitable
from typing import TypeVar

from controller.context import faults, renames
from controller.context.step import StepContext
from controller.effects.registry import EFFECTS
from controller.process.runtime import Runtime
from policy.engine.retries import after_step_succeeded, unless_doubted
from policy.model.steps import Step
from policy.model.workflow import Update, compose
from state.errors import DatabaseUnavailable, Fenced

T = TypeVar("T")


async def reconcile(runtime: Runtime, id: str) -> None:
    """Perform the workflow's steps until it must wait.

    The store calls `policy.engine.decide.advance`, so that a result and the next step share a transaction.
    """
    store = runtime.store.workflows
    async with faults.failing_on_bugs(runtime, id):
        claim, has_current_names = await store.claim_and_decide(id), False
        while step := claim.workflow.engine.step:
            context, update = StepContext(runtime, claim.workflow), None
            if not has_current_names and step is not Step.REMOVE_WORKSPACES:
                update = await _catching(step, context, renames.detect_rename(context))
                has_current_names = update is None
            update = update or await _perform(step, context)
            try:
                claim = await store.record_and_decide(claim, update)
            except (Fenced, DatabaseUnavailable):
                # A worker that is cut off from the database may have lost its claim without knowing it.
                if step.spec.may_leave_leftovers:
                    await store.signal_leftovers_if_fenced(claim)
                raise


async def _perform(step: Step, context: StepContext) -> Update:
    async def effect() -> Update:
        update = compose(lambda workflow: after_step_succeeded(workflow, step), await EFFECTS[step](context))
        return unless_doubted(step, update, context.now)

    update = await _catching(step, context, effect())
    return await _catching(step, context, renames.unless_renamed(context, update))


async def _catching(step: Step, context: StepContext, work: Awaitable[T]) -> T | Update:
    """Await the work, and turn an error into the update that records it."""
    try:
        return await work
    except faults.NOT_RECORDABLE:
        raise
    except Exception as error:
        return faults.update_after_error(context.runtime, error, step)
