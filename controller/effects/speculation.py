"""Runs the likely trials in a second workspace while the suite runs, so that the experiments find them done.

The experiments run twice: early on a prediction of the suite's results, and then on the real ones. Only the second
time gives verdicts. It takes over each early run of the same command on the same tree, once and in order.
"""

import asyncio
import os
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Hashable, Sequence
from contextlib import asynccontextmanager, suppress

import structlog

from adapters.git.errors import GitError
from controller.context import baselines, checkouts
from controller.context.faults import TaskFailed
from controller.context.sandbox import SandboxContext
from controller.effects import experiments
from controller.effects.experiments import Trials
from policy.config.keys import GateCommand
from policy.gates.experiments.plan import run_experiments
from policy.gates.experiments.prediction import (
    has_room_to_speculate,
    is_as_predicted,
    is_worth_predicting,
    predict_runs,
)
from policy.gates.experiments.trials import CheckoutCost, Trial
from policy.model.diff import FileChange
from policy.model.evidence import CommandRun
from policy.model.revision import Baseline
from sandbox.launch import IsolationUnavailable
from sandbox.utils import run_to_completion

log = structlog.get_logger()


class UnloggedContext(SandboxContext):
    """A task's context without its log, in which two runs at once would show under each other's commands."""

    def __init__(self, context: SandboxContext) -> None:
        super().__init__(context.runtime, context.workflow)
        self.freezer, self.setup_hosts, self.environment = (
            context.freezer,
            context.setup_hosts,
            context.environment,
        )

    def log_activity(self, kind: str, text: str) -> None:
        pass


class Speculation(Trials):
    """Runs trials on a prediction, and keeps their runs."""

    workspace = "speculation"

    def __init__(self, context: SandboxContext, commit: str, base: str, *, start: str | None) -> None:
        super().__init__(UnloggedContext(context), commit, base, start=start)
        self._on_base: list[CommandRun] = []
        self._planner: asyncio.Task[None] | None = None
        self._started: defaultdict[Hashable, list[asyncio.Task[CommandRun]]] = defaultdict(list)
        self._taken = Counter[Hashable]()
        """How many of each trial's runs the present pass over the experiments has used."""

    @asynccontextmanager
    async def beside(
        self, commands: Sequence[GateCommand], changes: Sequence[FileChange], checkout: CheckoutCost
    ) -> AsyncIterator[None]:
        """Speculate on what these commands will give, if that can save time. Nothing is left running afterwards."""
        context = self._context
        baseline = await baselines.with_reports(context) if context.baseline.commit == self._base else None
        on_base = [(each, run) for each in commands if baseline and (run := baseline.run_of(each.name))]
        has_room = self._has_room()
        if not (baseline and on_base and has_room and is_worth_predicting(on_base, experiments.EFFORT)):
            yield
            return
        with context.runtime.disk.in_job(context.workflow.id):
            self._on_base = [run for _, run in on_base]
            self._planner = asyncio.create_task(self._plan(baseline, changes, checkout))
            try:
                yield
            finally:
                await self._discard()

    def _has_room(self) -> bool:
        runtime, caps = self._context.runtime, self._context.runtime.settings.scheduler
        return has_room_to_speculate(
            other_jobs=runtime.disk.jobs_beside(self._context.workflow.id),
            processors=len(os.sched_getaffinity(0)),
            workflows=min(caps.workflows, caps.per_worker or caps.workflows),
        )

    async def hand_over(self, runs: Sequence[CommandRun]) -> None:
        """Start no more trials, since the real results are known. One that has begun goes on, if it may be of use."""
        if self._planner:
            self._planner.cancel()
        self._taken.clear()
        if not is_as_predicted(runs, self._on_base):
            await self._discard()

    async def _discard(self) -> None:
        tasks = [*filter(None, [self._planner]), *(task for each in self._started.values() for task in each)]
        self._started.clear()
        for task in tasks:
            task.cancel()
        await run_to_completion(asyncio.gather(*tasks, return_exceptions=True))

    async def take(self, trial: Trial) -> CommandRun | None:
        """The next early run of this trial. One that broke or timed out may have lacked room, so it is not used."""
        if task := self._next(trial):
            with suppress(GitError, IsolationUnavailable, OSError, TaskFailed):
                return None if (run := await task).timed_out else run
        return None

    async def run_trial(self, trial: Trial) -> CommandRun:
        if not (task := self._next(trial)):
            task = asyncio.create_task(super().run_trial(trial))
            self._started[trial.key].append(task)
        return await asyncio.shield(task)

    def _next(self, trial: Trial) -> asyncio.Task[CommandRun] | None:
        started, index = self._started[trial.key], self._taken[trial.key]
        self._taken[trial.key] += 1
        return started[index] if index < len(started) else None

    async def _plan(self, baseline: Baseline, changes: Sequence[FileChange], checkout: CheckoutCost) -> None:
        try:
            # A first checkout is slow, and must not count as the cost of a trial.
            await checkouts.for_commands(self._context, self._commit, self._base, name=self.workspace)
            is_hopeful, runs = await self.run_experiment(
                predict_runs, self._on_base, baseline, changes, checkout
            )
            self._taken.clear()
            if is_hopeful:
                await self.run_experiment(run_experiments, runs, baseline, changes, checkout)
        except Exception:
            # The real experiments will meet the same fault, if it concerns them.
            log.info("speculation stopped", exc_info=True)
