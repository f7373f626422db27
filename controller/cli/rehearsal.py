"""The rehearsal of `policy check --run`: a workflow's setup and commands in the sandbox, with no model."""

import shutil
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from controller.check.local_runs import local_context, local_workflow, runtime_in, sharing
from controller.cli.exits import Exit
from controller.context import environments
from controller.context.faults import TaskFailed
from controller.context.step import StepContext
from controller.effects.prepare import fetch_base
from controller.messages.terminal import cause_of, tail_of
from controller.process import locks
from controller.process.runtime import Runtime
from controller.settings import Settings
from policy.config.keys import Policy
from policy.gates.commands import judge_command
from policy.model.evidence import CommandRun, GateState
from policy.model.holds import End, Hold
from policy.model.workflow import require
from policy.text.characters import printable

_PREFIX = "rehearsal-"


async def rehearse(settings: Settings, folder: Path, policy: Policy) -> Exit:
    """Run setup and the commands on the folder's last commit, under the working tree's policy."""
    began = time.monotonic()
    async with _temporary_runtime(settings) as runtime:
        workflow = local_workflow(runtime, folder.resolve(), "Rehearsal")
        workflow = (await fetch_base(StepContext(runtime, workflow), policy))(workflow)
        if workflow.hold_or_end:
            return _print_failure(workflow.hold_or_end)
        base = require(workflow.base)
        print(f"\nRehearsing commit {base.commit[:7]} of {printable(base.branch)} in the sandbox.")
        try:
            async with local_context(runtime, workflow, _print_start) as context:
                baseline = await environments.baseline(context, context.workspace("main"), base.commit)
        except TaskFailed as failure:
            return _print_failure(require(failure.stop))
    results = [_print_run(run) for run in baseline.runs]
    if not results:
        print("Not green: no command was found. Name one under [[commands]] in .mergewright.toml.")
    else:
        print(f"{'Green' if all(results) else 'Not green'}, after {time.monotonic() - began:.0f} s.")
    return Exit.COMPLETED if results and all(results) else Exit.FAILED


@asynccontextmanager
async def _temporary_runtime(settings: Settings) -> AsyncIterator[Runtime]:
    """Open a runtime in a temporary data folder, so that it can run beside a server."""
    locks.make_data_dir(settings.data_dir)
    with sharing(settings.data_dir) as (is_alone, admit_others):
        # What is there then was left by rehearsals that were killed.
        for left in list(settings.data_dir.glob(f"{_PREFIX}*")) if is_alone else ():
            async with _runtime_in(settings, left):
                pass
        admit_others()
        folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=settings.data_dir))
        folder.chmod(settings.data_dir.stat().st_mode)
        async with _runtime_in(settings, folder) as runtime:
            yield runtime


@asynccontextmanager
async def _runtime_in(settings: Settings, folder: Path) -> AsyncIterator[Runtime]:
    """Open a runtime whose data folder is `folder`, and remove the folder afterwards."""
    try:
        async with runtime_in(settings, folder) as runtime:
            sandbox = await runtime.isolate()
            try:
                yield runtime
            finally:
                await sandbox.remove(sandbox.area / "workflows", sandbox.area / "caches")
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _print_start(command: str) -> None:
    print(f"Running {printable(command.partition(':')[0])} ...", flush=True)


def _print_run(run: CommandRun) -> bool:
    """Print a command's result, and return whether it passed."""
    result, executed = judge_command(run, None), len(run.executed)
    count = f" Tests run: {executed}." if executed else ""
    print(printable(f"{run.name}: {result.summary}{count}"))
    if result.state is not GateState.PASSED:
        print(tail_of(run.output))
    return result.state is GateState.PASSED


def _print_failure(stop: Hold | End) -> Exit:
    print(tail_of(stop.evidence))
    print(f"Not green. {cause_of(stop)}")
    return Exit.FAILED
