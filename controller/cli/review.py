"""The command `mergewright review`."""

from dataclasses import replace
from pathlib import Path

from adapters.forges.local import LocalHost
from controller.check.judge import change_at_gates
from controller.check.results import review_result
from controller.cli.check import exit_for, find_change, settings_beside
from controller.cli.command import command
from controller.cli.exits import Exit
from controller.cli.foreground import run_once
from controller.cli.progress import progress_for
from controller.messages.terminal import why_stopped
from controller.process.runtime import Runtime
from controller.user_input import UsageError
from policy.model.pipeline_names import REVIEW
from policy.model.results import ChangeKind
from policy.model.workflow import Workflow


@command
async def review(
    repo: Path = Path(),
    /,
    *,
    base: str | None = None,
    head: str = "HEAD",
    kind: ChangeKind | None = None,
    json: bool = False,
    config: Path | None = None,
) -> Exit:
    """Judge a branch as `check` does, and then have the reviewer read it. It needs an agent, and no forge.

    Exits with 0 if it is clean or has only notes, 1 if it has a blocker, 3 if a gate wants a person to look, and 2 if
    it cannot be reviewed.

    Args:
        repo: A local repository. Nothing is written to it.
        base: What the change is for. Default: the default branch.
        head: The change's last commit.
        kind: A fix needs proof. Default: as the commit titles say.
        json: Print JSON, with the result on the last line.
        config: The settings file. Default: as for other commands, but never one inside the repository.
    """
    folder, progress = await LocalHost(repo).root(), progress_for(json)
    settings = settings_beside(folder, config)
    change = await find_change(folder, base, head, kind, progress)

    async def build(runtime: Runtime) -> Workflow:
        workflow = await change_at_gates(runtime, folder, change)
        return replace(workflow, request=replace(workflow.request, pipeline=REVIEW))

    async with run_once(settings, folder, build, progress) as context:
        workflow = context.workflow
        usage = await context.runtime.store.ledger.total(workflow.id)
    if workflow.pull_review.outcome is None:
        raise UsageError(f"It cannot be reviewed: {why_stopped(workflow)}")
    if not workflow.policy.commands:
        why = workflow.pull_review.fault or "The base has no test command."
        progress.note(f"No test was run. {why} See `policy check --run --agent`.")
    result = review_result(change, workflow, usage.cost_usd)
    progress.finish_review(result)
    return exit_for(result)
