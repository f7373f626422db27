"""Runs a workflow's task, and freezes or cancels it when a person pauses or stops the workflow."""

import asyncio
from contextlib import suppress

from adapters.forges.protocol import ForgeError, TransientForgeError
from adapters.git.errors import GitError
from controller.context import faults, renames
from controller.context.faults import TaskFailed
from controller.context.task import TaskContext, TaskResult
from controller.effects.registry import TASK_EFFECTS
from controller.messages.advice import task_title
from controller.process.runtime import Runtime
from policy.engine import retries
from policy.model.steps import Step
from policy.model.workflow import Update, compose, require
from state.errors import DatabaseUnavailable, Fenced
from state.workflow.timeline import MilestoneResult


async def run_task(runtime: Runtime, id: str) -> None:
    await runtime.read_former_names()
    claim = await runtime.store.workflows.claim_task(id, task_title)
    if claim is None:
        return
    async with runtime.disk.of(id).in_use:
        context = TaskContext(runtime, claim)
        began = context.freezer.clock()
        work, watcher = asyncio.create_task(_perform(context)), asyncio.create_task(_follow_controls(context))
        try:
            await asyncio.wait((work, watcher), return_when=asyncio.FIRST_COMPLETED)
        finally:
            work.cancel()
            watcher.cancel()
            await asyncio.wait((work, watcher))
            await context.flush_activity()
    if work.cancelled():
        raise Fenced
    result, seconds = work.result(), context.freezer.clock() - began
    update = compose(lambda workflow: retries.after_task(workflow, seconds), result.update)
    async with faults.failing_on_bugs(runtime, id):
        await runtime.store.workflows.finish_task(claim, update, result.milestone)


async def _perform(context: TaskContext) -> TaskResult:
    step = require(context.workflow.task).step
    try:
        with context.runtime.workspaces.keep_helpers_alive(context.workflow.id):
            result = await _with_disk_checks(context, step)
    except faults.NOT_RECORDABLE:
        raise
    except Exception as error:
        milestone = MilestoneResult(error=faults.describe(context.runtime, error))
        if isinstance(error, TaskFailed):
            return TaskResult(error.update, milestone)
        update = await _update_after(error, context, step)
        return TaskResult(compose(retries.refund_attempt, update), milestone)
    update = compose(
        lambda workflow: retries.after_step_succeeded(workflow, step),
        result.update,
        retries.after_task_succeeded,
    )
    return TaskResult(update, result.milestone)


async def _update_after(error: Exception, context: TaskContext, step: Step) -> Update:
    """Return the update that records a task's error.

    A refusal may be due to a rename. If the forge cannot be asked about that, the task is tried again.
    """
    update = faults.update_after_error(context.runtime, error, step)
    if not isinstance(error, ForgeError | GitError):
        return update
    try:
        return await renames.unless_renamed(context, update)
    except (TransientForgeError, GitError) as second:
        return faults.update_after_error(context.runtime, second, step)


async def _with_disk_checks(context: TaskContext, step: Step) -> TaskResult:
    """Run the task's effect, and raise ENOSPC if the disk is full before or after.

    A full disk must cost no model call, and must not be blamed on the agent or the change.
    """
    faults.check_disk_space(context.runtime)
    await context.ensure_objects()
    try:
        result = await TASK_EFFECTS[step](context)
    except TaskFailed:
        faults.check_disk_space(context.runtime)
        raise
    if step.spec.runs_commands:
        faults.check_disk_space(context.runtime)
    return result


async def _follow_controls(context: TaskContext) -> None:
    """Freeze the sandbox while the workflow is paused. Return once this worker should drop the task."""
    store = context.runtime.store
    with store.watch(context.workflow.id) as watch:
        while True:
            with suppress(DatabaseUnavailable):
                is_paused = await store.workflows.is_task_paused(context.claim)
                if is_paused is None:
                    return
                context.freezer.freeze() if is_paused else context.freezer.thaw()
            await watch.next_change()
