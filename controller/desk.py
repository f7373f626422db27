"""What a task works with: its workspaces, and the sandbox in which `setup`, commands and agents run."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from adapters.git.workspace import Workspace
from controller import faults
from controller.case import Case
from controller.faults import Setback, halt
from controller.service import Service
from policy.ci_logs import cut_output
from policy.config import Command
from policy.evidence import CommandRun
from policy.gates.commands import environment_fault
from policy.holds import Hold, Reason
from policy.results import Line
from policy.revision import Baseline, Footing
from policy.setbacks import not_its_fault
from policy.steps import TASKS
from policy.text.outbound import clip
from policy.workflow import known
from sandbox import launch as sandbox
from sandbox.brake import Brake
from sandbox.egress import Egress
from sandbox.launch import EGRESS_PORT, Launch, Limits, Outcome
from state.timeline import Ending
from state.workflows import Change, TaskClaim

SETUP = "setup"
MOST_ACTIVITY = 60_000
LIMIT_SETTINGS = {"memory": "sandbox.memory_mb", "processes": "sandbox.processes"}


@dataclass(frozen=True, slots=True)
class Done:
    change: Change
    ending: Ending = field(default_factory=Ending)


class Desk(Case):
    def __init__(self, service: Service, claim: TaskClaim) -> None:
        super().__init__(service, claim.workflow)
        self.claim = claim
        self.brake = Brake()
        self.line = TASKS[known(claim.workflow.task).step]
        self.holdings = service.disk.of(claim.workflow.id)
        self.setup_hosts = set(claim.workflow.setup_hosts)
        self._activity: list[tuple[str, str]] = []
        self._flushing: asyncio.Task[None] | None = None

    async def clean_checkout(self, name: str, commit: str, tree: str | None = None) -> Workspace:
        self.holdings.set_up.pop(name, None)
        workspace = self.workspace(name)
        await workspace.checkout(commit, tree, clean=True)
        return workspace

    async def reuse(self, name: str, set_up_on: str, footing: Footing) -> bool:
        """Brings the files to `footing`, if the workspace still has what `setup` made on that commit or tree."""
        if self.holdings.set_up.get(name) != set_up_on:
            return False
        is_new = await self.workspace(name).checkout(footing.merge_base, footing.tree, clean=False)
        return not is_new

    async def set_up_base(self, name: str, commit: str, *, fills_cache: bool = False) -> Workspace:
        """A commit of the base branch holds nothing that an agent wrote, so its `setup` may reach any public host."""
        workspace = await self.clean_checkout(name, commit)
        egress = self.egress(any_public=True)
        run = await self._set_up(workspace, egress, fills_cache=fills_cache)
        if run and not run.passed:
            raise halt(
                Hold(Reason.BROKEN_ENVIRONMENT, f"`setup` fails on the base ({commit[:7]}).", run.output)
            )
        self.setup_hosts |= egress.used
        self.holdings.set_up[name] = commit
        return workspace

    async def set_up_change(
        self, name: str, commit: str, tree: str | None
    ) -> tuple[Workspace, CommandRun | None]:
        """With the run of `setup`, if it failed."""
        workspace = await self.clean_checkout(name, commit, tree)
        run = await self._set_up(workspace, self.egress())
        if run and not run.passed:
            return workspace, run
        self.holdings.set_up[name] = tree or commit
        return workspace, None

    async def _set_up(
        self, workspace: Workspace, egress: Egress, *, fills_cache: bool = False
    ) -> CommandRun | None:
        script = self.workflow.policy.setup
        if not script:
            return None
        run = await self.shell(workspace, SETUP, script, egress=egress, fills_cache=fills_cache)
        if not run.passed and egress.blocked:
            raise halt(Hold(Reason.BLOCKED_HOST, ", ".join(sorted(egress.blocked)), run.output))
        await workspace.ignore_new_files()
        return run

    async def baseline_on(self, workspace: Workspace, commit: str, *, may_borrow: bool) -> Baseline:
        policy, passes = self.workflow.policy, self.service.passes
        if may_borrow and (earlier := passes.find(self.place, commit, policy)):
            return earlier
        runs = [await self.command(workspace, command) for command in policy.commands]
        passes.note(self.place, policy, baseline := Baseline(commit=commit, runs=tuple(runs)))
        for run in runs:
            if fault := environment_fault(run):
                raise halt(Hold(Reason.BROKEN_ENVIRONMENT, fault, run.output))
        return baseline

    async def command(self, workspace: Workspace, command: Command) -> CommandRun:
        egress = self.egress()
        run = await self.shell(
            workspace, command.name, command.run, egress=egress, seconds=command.timeout_seconds
        )
        # Tools call home all the time. A refusal is the cause only if the failure speaks of it.
        blamed = sorted(entry for entry in egress.blocked if entry.rsplit(":", 1)[0] in run.output)
        if blamed and not run.passed:
            raise halt(Hold(Reason.BLOCKED_HOST, ", ".join(blamed), run.output))
        return run

    async def shell(
        self,
        workspace: Workspace,
        name: str,
        script: str,
        *,
        egress: Egress,
        arguments: Sequence[str] = (),
        seconds: float | None = None,
        fills_cache: bool = False,
    ) -> CommandRun:
        self.report("tool", f"{name}: {script}")
        argv = ["bash", "-eo", "pipefail", "-c", f"exec 2>&1\n{script}", name, *arguments]
        launch = Launch(argv=argv, env={"CI": "true"})
        # A service may need what `setup` installs.
        outcome = await self.run(
            workspace,
            launch,
            egress=egress,
            seconds=seconds,
            fills_cache=fills_cache,
            with_services=name != SETUP,
        )
        output = await asyncio.to_thread(self._output_of, outcome)
        self.report("tool_result", output)
        return CommandRun(
            name=name, exit_code=outcome.exit_code, output=output, timed_out=outcome.stopped_by == "time"
        )

    async def run(
        self,
        workspace: Workspace,
        launch: Launch,
        *,
        egress: Egress,
        seconds: float | None = None,
        line: Line | None = None,
        read_only: bool = False,
        fills_cache: bool = False,
        with_services: bool = True,
        on_line: Callable[[bytes], None] | None = None,
    ) -> Outcome:
        isolation = self.service.settings.sandbox
        services = self.workflow.policy.services if with_services and not read_only else ()
        limits = Limits(
            memory_mb=isolation.memory_mb,
            processes=isolation.processes,
            cpus=isolation.cpus,
            seconds=min(seconds or isolation.seconds, isolation.seconds),
        )
        launch = replace(
            launch,
            env={
                **{key: value for each in services for key, value in each.env.items()},
                **egress.env,
                **launch.env,
            },
            doors={**launch.doors, EGRESS_PORT: egress.door},
            services=[sandbox.Service(name=each.name, run=each.run, ready=each.ready) for each in services],
            limits=limits,
        )
        outcome = await workspace.run(
            launch, line=line, read_only=read_only, fills_cache=fills_cache, on_line=on_line, brake=self.brake
        )
        self._raise_unless_it_ran(outcome)
        return outcome

    def _raise_unless_it_ran(self, outcome: Outcome) -> None:
        if outcome.stopped_by == "long_pause":
            raise Setback("Ended after a long pause.", lambda workflow: not_its_fault(workflow, None))
        if outcome.stopped_by == "service":
            raise halt(
                Hold(Reason.BROKEN_ENVIRONMENT, "One of `services` did not start.", self._output_of(outcome))
            )
        if setting := LIMIT_SETTINGS.get(outcome.stopped_by or ""):
            raise halt(Hold(Reason.RESOURCE_LIMIT, setting, self._output_of(outcome)))

    def _output_of(self, outcome: Outcome) -> str:
        return cut_output((outcome.stdout + outcome.stderr).decode(errors="replace"), self.service.redact)

    def egress(self, *, any_public: bool = False) -> Egress:
        """`egress` is read from today's settings, so that allowing a host lets a stopped workflow go on."""
        is_public = not known(self.workflow.base).repository.private
        return Egress(
            self.service.settings.policy.egress,
            any_public=any_public,
            network=self.service.network,
            also_public=sorted(self.setup_hosts) if is_public else (),
        )

    def report(self, kind: str, text: str) -> None:
        """For the live view and the transcript. Entries that come during a write share the next one."""
        if text.strip():
            self._activity.append((kind, clip(self.service.redact(text), MOST_ACTIVITY)))
            if self._flushing is None or self._flushing.done():
                self._flushing = asyncio.create_task(self._store_activity())

    async def flush_activity(self) -> None:
        if self._flushing:
            await self._flushing

    async def _store_activity(self) -> None:
        while self._activity:
            entries, self._activity = self._activity, []
            with suppress(*faults.NOT_RECORDABLE):
                await self.service.store.add_activity(self.claim, self.line, entries)
