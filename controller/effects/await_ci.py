"""The effects of the `await_ci` stage: read the checks, show our own, re-run failed jobs and read their logs."""

import asyncio
from collections.abc import Sequence

from adapters.forges.protocol import Forbidden, NotFound
from controller.context import checkouts
from controller.context.step import StepContext
from controller.context.task import TaskContext, TaskResult
from controller.effects.gates import baseline_for, gates_milestone, run_commands
from controller.effects.registry import effect, task
from controller.messages.own_check import check_report
from policy.ci.definition import read_definition
from policy.ci.logs import LogCutter, LogExcerpt
from policy.ci.verdict import MAX_LOGS, failure_logs, wants_base_checks
from policy.gates.commands import judge_command
from policy.model.ci import CiDefinition
from policy.model.forge import Check
from policy.model.steps import Step
from policy.model.workflow import Update, Workflow, require
from policy.stages import await_ci, merge


@effect(Step.READ_CI)
async def read_ci(context: StepContext) -> Update:
    ci, base_checks = context.workflow.ci, None
    definition = None if ci.definition else await _definition(context)
    checks = await context.host.checks(ci.commit, context.pull_number)
    if wants_base_checks(ci, context.workflow.rules, checks):
        base_checks = await context.host.checks(context.revision.tree_ref.merge_base)
    now = context.now

    def update(workflow: Workflow) -> Workflow:
        workflow = await_ci.with_definition(workflow, definition) if definition else workflow
        return await_ci.with_checks(workflow, checks, base_checks, now)

    return update


async def _definition(context: StepContext) -> CiDefinition:
    await context.ensure_objects()
    forge, mirror, tree = context.forge, context.mirror, context.revision.tree
    top_level = await mirror.top_level(tree)
    files = await mirror.read(tree, [*forge.ci_files, *await mirror.files_in(tree, forge.ci_folders)])
    return await asyncio.to_thread(read_definition, top_level, files, await_ci.push_of(context.workflow))


@effect(Step.REPORT_CHECK)
async def report_check(context: StepContext) -> Update:
    commit = require(context.workflow.reported.check)[0] if context.workflow.ended else context.pushed
    state = await_ci.own_check_state(context.workflow, context.now)
    await context.host.report_check(commit, await check_report(context, state))
    return lambda workflow: workflow.with_reported(check=(commit, state))


@effect(Step.RERUN_CI)
async def rerun(context: StepContext) -> Update:
    jobs = await_ci.jobs_to_rerun(context.workflow, context.now)
    try:
        # A merge group is gone once it has failed, so its re-run is to enqueue again.
        started = not merge.failed_queue_jobs(context.workflow) and await context.host.rerun(jobs)
    except Forbidden:
        started = False
    now = context.now
    return lambda workflow: await_ci.after_rerun(workflow, jobs, started, now)


@effect(Step.READ_LOGS)
async def read_logs(context: StepContext) -> Update:
    jobs = _failed_jobs(context)
    excerpts, unreadable = {}, "the log is empty"
    for job in sorted(jobs, key=lambda job: job.name)[:MAX_LOGS]:
        try:
            excerpts[job.name] = await _excerpt(context, job)
        except (NotFound, Forbidden) as error:
            unreadable = context.runtime.redact(str(error))
    logs, now = failure_logs(jobs, excerpts, unreadable), context.now
    return lambda workflow: await_ci.with_logs(workflow, logs, now)


@task(Step.REPRODUCE_CI)
async def reproduce(context: TaskContext) -> TaskResult:
    """Run every command on the commit, for checks that have failed and have no log."""
    verdict = require(await_ci.ci_verdict(context.workflow, context.now))
    base = context.revision.tree_ref.merge_base
    commit = await checkouts.commit_of(context, base, context.revision.tree)
    runs = await run_commands(context, commit, base, whatever_the_paths=True)
    baseline = await baseline_for(context, runs, base)
    gates = [judge_command(run, baseline.run_of(run.name)) for run in runs]
    return TaskResult(
        lambda workflow: await_ci.with_reproduction(workflow, verdict, gates), gates_milestone(gates)
    )


async def _excerpt(context: StepContext, job: Check) -> LogExcerpt:
    if job.is_runner_fault:
        return LogExcerpt(f"{job.name}: {job.summary}", None, "runner", None)
    cutter = LogCutter(context.runtime.redact)
    async for chunk in context.host.log(job):
        cutter.feed(chunk)
        # Yield to the event loop: a fast download never blocks, and would starve webhooks.
        await asyncio.sleep(0)
    return cutter.finish()


def _failed_jobs(context: StepContext) -> Sequence[Check]:
    verdict = require(await_ci.ci_verdict(context.workflow, context.now))
    if verdict.allows_merge:
        return merge.failed_queue_jobs(context.workflow)
    return [check for check in verdict.checks if check.is_job]
