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

from controller.context import baselines
from controller.context.faults import TaskFailed
from controller.context.sandbox import SandboxContext
from controller.effects import experiments
from controller.effects.experiments import Trials
from policy.config.keys import GateCommand
from policy.gates.experiments.plan import run_experiments
from policy.gates.experiments.prediction import has_room_to_speculate, is_worth_predicting, predict_runs
from policy.gates.experiments.trials import CheckoutCost, Trial
from policy.model.diff import FileChange
from policy.model.evidence import CommandRun
from policy.model.revision import Baseline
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
            runs = [run for _, run in on_base]
            self._planner = asyncio.create_task(self._plan(runs, baseline, changes, checkout))
            try:
                yield
            finally:
                tasks = [self._planner, *(task for each in self._started.values() for task in each)]
                for task in tasks:
                    task.cancel()
                await run_to_completion(asyncio.gather(*tasks, return_exceptions=True))

    def _has_room(self) -> bool:
        runtime, caps = self._context.runtime, self._context.runtime.settings.scheduler
        return has_room_to_speculate(
            other_jobs=runtime.disk.jobs_beside(self._context.workflow.id),
            processors=len(os.sched_getaffinity(0)),
            workflows=min(caps.workflows, caps.per_worker or caps.workflows),
        )

    def hand_over(self) -> None:
        """Start no more trials, since the real results are known. One that has begun goes on."""
        if self._planner:
            self._planner.cancel()
        self._taken.clear()

    async def take(self, trial: Trial) -> CommandRun | None:
        """The next early run of this trial. None if there is none, or the suite may have starved it."""
        if task := self._next(trial):
            with suppress(TaskFailed):
                return None if (run := await task).timed_out else run
        return None

    async def run_trial(self, trial: Trial) -> CommandRun:
        if not (task := self._next(trial)):
            task = asyncio.create_task(super().run_trial(trial))
            self._started[trial.question].append(task)
        return await asyncio.shield(task)

    def _next(self, trial: Trial) -> asyncio.Task[CommandRun] | None:
        started, index = self._started[trial.question], self._taken[trial.question]
        self._taken[trial.question] += 1
        return started[index] if index < len(started) else None

    async def _plan(
        self,
        runs: list[CommandRun],
        baseline: Baseline,
        changes: Sequence[FileChange],
        checkout: CheckoutCost,
    ) -> None:
        try:
            is_predicted, runs = await self.run_experiment(predict_runs, runs, baseline, changes, checkout)
            self._taken.clear()
            if is_predicted:
                await self.run_experiment(run_experiments, runs, baseline, changes, checkout)
        except Exception:
            # The real experiments will meet the same fault, if it concerns them.
            log.info("speculation stopped", exc_info=True)
