"""Runs the trials that an experiment asks for, each in a checkout of its tree."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Sequence
from dataclasses import replace
from typing import TypeVar

from adapters.git.workspaces.workspace import Workspace
from controller.context import checkouts
from controller.context.faults import TaskFailed
from controller.context.sandbox import SandboxContext
from policy.gates.experiments.plan import paths_to_read
from policy.gates.experiments.trials import CheckoutCost, Effort, Experiment, TestedChange, Trial
from policy.model.diff import FileChange
from policy.model.evidence import CommandRun
from policy.model.holds import Reason
from policy.model.revision import Baseline

T = TypeVar("T")
EFFORT = Effort()


def issue_text(context: SandboxContext) -> str:
    request = context.request
    return "\n".join([request.title, request.text, *(each.text for each in request.comments)])


class Trials:
    """Runs experiments on one commit, whose change starts from `base`.

    `start` is the base with the tests of a pull request's author. The trials then alter that tree, and the
    description's claims are the author's to prove. `run_early` gives a trial's run, if it has been made already.
    """

    workspace = "scratch"

    def __init__(
        self,
        context: SandboxContext,
        commit: str,
        base: str,
        *,
        is_merged: bool = False,
        start: str | None = None,
        run_early: Callable[[Trial], Awaitable[CommandRun | None]] | None = None,
    ) -> None:
        self._start, self._run_early = start or base, run_early
        self._context, self._commit, self._base, self._is_merged = context, commit, base, is_merged
        self._last: tuple[Hashable, Workspace] | None = None
        """What the last trial had checked out, and where."""

    async def run_experiment(
        self,
        experiment: Callable[[TestedChange], Experiment[T]],
        runs: Sequence[CommandRun],
        baseline: Baseline,
        changes: Sequence[FileChange] = (),
        checkout: CheckoutCost | None = None,
    ) -> tuple[T, list[CommandRun]]:
        """Return the verdict, and `runs` without the failures that did not last."""
        workflow = self._context.workflow
        tested = TestedChange(
            policy=workflow.policy,
            runs={run.name: run for run in runs},
            on_base={run.name: run for run in baseline.runs},
            kind=workflow.brief.kind if workflow.brief else "chore",
            issue=issue_text(self._context) if self._start == self._base else "",
            changes=changes,
            checkout=checkout or CheckoutCost(),
            effort=EFFORT,
        )
        if changes or not all(run.passed for run in runs):
            tested.files = await self._context.mirror.read(self._commit, paths_to_read(tested))
        steps, verdicts = experiment(tested), list[T]()

        def advance(run: CommandRun | None) -> Trial | None:
            try:
                return steps.send(run) if run else next(steps)
            except StopIteration as end:
                verdicts.append(end.value)
                return None

        run = None
        # Planning compares and scans whole files, which must not stall the event loop.
        while trial := await asyncio.to_thread(advance, run):
            run = await self.run_trial(trial)
        return verdicts[0], list(tested.runs.values())

    async def run_trial(self, trial: Trial) -> CommandRun:
        """The run's seconds include those of its checkout, and none of a pause."""
        if self._run_early and (early := await self._run_early(trial)):
            self._context.log_activity("tool", f"{trial.command.name}: {trial.command.run}")
            self._context.log_activity("tool_result", early.output)
            return early
        clock = self._context.freezer.clock
        began = clock()
        run = await self._run_or_give_up(trial)
        return replace(run, name=trial.command.name, seconds=clock() - began)

    async def _run_or_give_up(self, trial: Trial) -> CommandRun:
        """An altered tree that runs into a limit has failed its trial. Nobody needs to raise the limit for it."""
        try:
            return await self._run(trial)
        except TaskFailed as failure:
            stop = failure.stop
            if (
                trial.changes is None
                or not stop
                or stop.reason not in (Reason.RESOURCE_LIMIT, Reason.BLOCKED_HOST)
            ):
                raise
            self._last = None
            return CommandRun(name=trial.command.name, exit_code=1, output=stop.evidence, tests={})

    async def _run(self, trial: Trial) -> CommandRun:
        context, base, key = self._context, self._base, trial.checkout
        if not (trial.is_repeat and self._last and self._last[0] == key):
            self._last, commit = None, self._commit
            if trial.changes is not None:
                commit = await checkouts.commit_of(
                    context, base, await context.mirror.overlay(self._start, trial.changes)
                )
            workspace, _, failed = await checkouts.for_commands(
                context,
                commit,
                base,
                is_merged=self._is_merged,
                set_up_as={"base": self._start, "revision": self._commit, None: None}[trial.set_up_as],
                name=self.workspace,
            )
            for build in trial.builds:
                if not failed and not (built := await context.command(workspace, build)).passed:
                    failed = built
            if failed:
                return replace(failed, tests={})
            self._last = key, workspace
        return await context.command(self._last[1], trial.command)
