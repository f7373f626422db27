"""Runs `setup`, commands and agents in a workspace, with the workflow's limits, services and egress."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace

from adapters.answer_search.launch import hiding_mounts
from adapters.git.workspaces.environments import Environment
from adapters.git.workspaces.workspace import WORK, BaseBranch, Workspace
from adapters.reports.collection import add_report, reporting_launch
from controller.context.faults import TaskFailed, halt
from controller.context.step import StepContext
from controller.process.runtime import Runtime
from policy.ci.logs import cut_output
from policy.config.keys import GateCommand
from policy.engine.retries import refund_attempt
from policy.gates.environment_faults import hosts_to_blame
from policy.model.evidence import CommandRun
from policy.model.holds import Hold, Reason
from policy.model.results import SessionLine
from policy.model.workflow import Workflow
from sandbox.freezer import Freezer
from sandbox.launch import BackgroundProcess, Launch, LaunchResult, ResourceLimits
from sandbox.proxy.destinations import parse_host_pattern
from sandbox.proxy.egress import Egress
from sandbox.proxy.withheld import Withheld

SETUP = "setup"
_ENV = {"CI": "true"}
LIMIT_SETTINGS = {"memory": "sandbox.memory_mb", "processes": "sandbox.processes", "disk": "sandbox.disk_mb"}


class SandboxContext(StepContext):
    """A step's context that can also run things in a sandbox. Tasks and rehearsals extend it."""

    def __init__(self, runtime: Runtime, workflow: Workflow) -> None:
        super().__init__(runtime, workflow)
        self.freezer = Freezer()
        self.setup_hosts: set[str] = set()
        """The hosts that the base's `setup` used. They are known once its environment has been found."""
        self.environment: Environment | None = None
        """The base's environment that was used last. It is tried first, since listing them starts a sandbox."""

    def log_activity(self, kind: str, text: str) -> None:
        """Tell whoever watches what is being run, and what it printed."""
        raise NotImplementedError

    def base_at(self, commit: str) -> BaseBranch:
        return BaseBranch(self.workflow.base_branch, commit, self.sources)

    async def command(self, workspace: Workspace, command: GateCommand) -> CommandRun:
        egress = self.egress()
        self.log_activity("tool", f"{command.name}: {command.run}")
        launch = replace(reporting_launch(command), env=_ENV)
        outcome = await self.run(workspace, launch, egress=egress, seconds=command.timeout_seconds)
        run = replace(await self._run_of(command.name, outcome), is_test=command.is_test)
        run = await asyncio.to_thread(add_report, run, outcome, WORK, self.runtime.redact)
        if blamed := hosts_to_blame(run, egress.blocked):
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
    ) -> CommandRun:
        self.log_activity("tool", f"{name}: {script}")
        argv = ["bash", "-eo", "pipefail", "-c", f"exec 2>&1\n{script}", name, *arguments]
        launch = Launch(argv=argv, env=_ENV)
        # A service may need what `setup` installs.
        outcome = await self.run(
            workspace, launch, egress=egress, seconds=seconds, with_services=name != SETUP
        )
        return await self._run_of(name, outcome)

    async def _run_of(self, name: str, outcome: LaunchResult) -> CommandRun:
        output = await asyncio.to_thread(self._output_of, outcome)
        self.log_activity("tool_result", output)
        return CommandRun(
            name=name,
            exit_code=outcome.exit_code,
            output=output,
            timed_out=outcome.stopped_by == "time",
            seconds=outcome.seconds,
        )

    async def run(
        self,
        workspace: Workspace,
        launch: Launch,
        *,
        egress: Egress,
        seconds: float | None = None,
        line: SessionLine | None = None,
        read_only: bool = False,
        with_services: bool = True,
        on_line: Callable[[bytes], None] | None = None,
    ) -> LaunchResult:
        isolation = self.settings.sandbox
        services = self.workflow.policy.services if with_services and not read_only else ()
        limits = ResourceLimits(
            **isolation.model_dump(include={"memory_mb", "processes", "cpus", "disk_mb"}),
            seconds=min(seconds or isolation.seconds, isolation.seconds),
        )
        service_env = {key: value for each in services for key, value in each.env.items()}
        if cutoff := self.workflow.subject.cutoff:
            hiding = hiding_mounts(cutoff.hidden_paths, self.runtime.evaluations_folder / "blanks")
            launch = replace(launch, mounts=[*launch.mounts, *hiding])
        launch = replace(
            launch,
            env={**isolation.env, **service_env, **launch.env},
            listeners={**egress.listeners, **launch.listeners},
            services=[BackgroundProcess(name=each.name, run=each.run, ready=each.ready) for each in services],
            limits=limits,
        )
        outcome = await workspace.run(
            launch, line=line, read_only=read_only, on_line=on_line, freezer=self.freezer
        )
        if outcome.stopped_by == "long_pause":
            raise TaskFailed("Ended after a long pause.", refund_attempt)
        if outcome.stopped_by == "service":
            raise halt(
                Hold(Reason.BROKEN_ENVIRONMENT, "One of `services` did not start.", self._output_of(outcome))
            )
        if setting := LIMIT_SETTINGS.get(outcome.stopped_by or ""):
            raise halt(Hold(Reason.RESOURCE_LIMIT, setting, self._output_of(outcome)))
        return outcome

    def _output_of(self, outcome: LaunchResult) -> str:
        return cut_output((outcome.stdout + outcome.stderr).decode(errors="replace"), self.runtime.redact)

    def egress(self, *, any_public: bool = False) -> Egress:
        """The sandbox's network rules. They use the current settings, so allowing a host unblocks a held workflow."""
        settings, cutoff = self.settings, None if any_public else self.subject.cutoff
        return Egress(
            settings.policy.egress,
            any_public=any_public,
            network=self.runtime.network,
            also_public=sorted(self.setup_hosts),
            registries=[each.resolved() for each in settings.registries],
            url_hints=" ".join([*settings.sandbox.env.values(), self.workflow.policy.setup or ""]),
            withheld=Withheld([*map(parse_host_pattern, cutoff.forges)], cutoff.packages) if cutoff else None,
        )
