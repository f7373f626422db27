"""Runs the commands that judges give with their findings, in the sandbox, on the revision and on its base."""

from collections.abc import Iterable

from controller.context import checkouts
from controller.context.faults import TaskFailed
from controller.context.sandbox import SandboxContext
from policy.gates.reproductions import SECONDS, marked
from policy.model.evidence import CommandRun, Reproduction
from policy.model.workflow import require


async def reproduce(
    context: SandboxContext, claims: Iterable[Reproduction], commit: str, base: str
) -> tuple[Reproduction, ...]:
    """Run the command of each finding that has not been tried yet, and record whether it fails."""
    return tuple([each if each.mark else await _mark(context, each, commit, base) for each in claims])


async def _mark(context: SandboxContext, claim: Reproduction, commit: str, base: str) -> Reproduction:
    command = require(claim.finding.command)
    on_change = await _run(context, command, commit, base)
    has_failed = on_change and not on_change.passed
    return marked(claim, on_change, await _run(context, command, base, base) if has_failed else None)


async def _run(context: SandboxContext, command: str, commit: str, base: str) -> CommandRun | None:
    """Run a finding's command, and return None if it meets a limit.

    Each run has a clean checkout like the judge's. A command that meets a limit must not hold the workflow.
    """
    workspace = await checkouts.for_judge(
        context, commit, base, uncommitted=await context.mirror.tree_of(commit)
    )
    try:
        return await context.shell(workspace, "finding", command, egress=context.egress(), seconds=SECONDS)
    except TaskFailed:
        return None
