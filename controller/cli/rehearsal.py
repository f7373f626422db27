"""Runs a policy's setup and commands in the sandbox, for `policy check --run` with or without `--agent`."""

import shutil
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from adapters.forges.local import LocalHost
from controller.admission import starting
from controller.check.local_runs import ACTOR, local_context, local_workflow, runtime_in
from controller.cli.exits import Exit
from controller.cli.foreground import run_once
from controller.cli.progress import TerminalProgress
from controller.context import environments
from controller.context.faults import TaskFailed
from controller.context.step import StepContext
from controller.effects.prepare import fetch_base
from controller.messages.terminal import cause_of, tail_of, why_stopped
from controller.process import locks
from controller.process.runtime import Runtime
from controller.settings import Settings
from policy.config.keys import POLICY_FILE, Policy
from policy.gates.commands import judge_command
from policy.model.evidence import CommandRun, GateState
from policy.model.holds import End, Hold, Reason
from policy.model.request import LOCAL
from policy.model.workflow import Workflow, require
from policy.text.characters import printable, reveal_invisible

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
        print(f"Not green: no command was found. Name one under [[commands]] in {POLICY_FILE}.")
    else:
        print(f"{'Green' if all(results) else 'Not green'}, after {time.monotonic() - began:.0f} s.")
    return Exit.COMPLETED if results and all(results) else Exit.FAILED


async def propose_setup(settings: Settings, folder: Path) -> Exit:
    """Have an agent work out the environment of the folder's last commit, and print the policy file."""
    root = await LocalHost(folder).root()

    async def build(runtime: Runtime) -> Workflow:
        return starting.for_setup(
            runtime, starting.StartOptions(forge=LOCAL, repository=str(root), actor=ACTOR)
        )

    print("\nAn agent works out `setup` and the commands for the last commit.")
    async with run_once(settings, root, build, TerminalProgress()) as context:
        revision = context.workflow.revision
        if context.workflow.reason is not Reason.PATCH_READY:
            for gate in (revision and revision.gates) or ():
                print("" if gate.passed else tail_of(gate.output))
            print(f"Not green: {why_stopped(context.workflow)}")
            return Exit.FAILED
        file = (await context.mirror.read(context.revision.tree, [POLICY_FILE]))[POLICY_FILE]
    gates = require(context.revision.gates)
    print("", *(reveal_invisible(f"{gate.name}: {gate.summary}") for gate in gates), sep="\n")
    is_green = all(gate.state is GateState.PASSED for gate in gates)
    print(
        f"{'Green' if is_green else 'Not quite green'}. Nothing was written. Read this, and commit it as {POLICY_FILE}:"
    )
    print(f"\n{reveal_invisible(file.decode())}")
    return Exit.COMPLETED if is_green else Exit.FAILED


@asynccontextmanager
async def _temporary_runtime(settings: Settings) -> AsyncIterator[Runtime]:
    """Open a runtime in a temporary data folder, so that it can run beside a server."""
    locks.make_data_dir(settings.data_dir)
    with locks.shared_folder_lock(settings.data_dir) as (is_alone, admit_others):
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
            sandbox = await runtime.open_sandbox()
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
