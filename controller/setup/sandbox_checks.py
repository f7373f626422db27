"""Doctor's checks of the sandbox, its limits, and each agent in it."""

import secrets
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from dataclasses import replace
from pathlib import Path

from adapters.agents.agent import Agent
from adapters.agents.protocol import AgentCall, AgentReply, RunLaunch
from adapters.forges.onboarding import Diagnostic
from adapters.git.workspaces.workspace import WORK
from controller.process.readiness import served_limits
from controller.process.runtime import open_sandbox
from controller.settings import Settings
from policy.model.results import Plan
from sandbox.gateway.meter import Spend
from sandbox.gateway.prices import FALLBACK_RATES
from sandbox.launch import HOME, IsolationUnavailable, Launch, LaunchResult, Mount, ResourceLimits
from sandbox.runner import Sandbox

START_SECONDS = 60
SERVICE_UNIT = Path(sys.prefix, "share/mergewright/systemd/mergewright.service")

_CALL = AgentCall(
    step="plan",
    instructions="This is a test.",
    prompt="Plan to change nothing.",
    schema=Plan.model_json_schema(),
)
_ACCOUNTS = {
    "root": "an account of its own",
    "subuid": "a subordinate id",
    "sudo": "sandbox.user, through sudo",
}
_NO_AGENT = Diagnostic(
    "FAIL", "None was found. `mergewright init --forge none` says how to install one, and adds it."
)
_NO_PRICE = Diagnostic(
    "note",
    f"Its model has no listed price, so it is charged an estimated ${FALLBACK_RATES.input:g} for a million "
    f"input tokens and ${FALLBACK_RATES.output:g} for output. Give the agent its real `prices`, such as "
    "`prices = { input = 0, output = 0 }` for a local model.",
)
_WEAK_LIMITS = (
    "has no cgroup of its own, so CPU is not limited, and memory and pauses only weakly. Use "
    f"{SERVICE_UNIT}, or `systemd-run --user --scope -p Delegate=yes mergewright serve`."
)


async def checks(
    settings: Settings, stack: AsyncExitStack, is_serving: bool
) -> dict[str, AsyncIterator[Diagnostic] | Diagnostic]:
    found: dict[str, AsyncIterator[Diagnostic] | Diagnostic] = {}
    sandbox = None
    try:
        sandbox = await open_sandbox(settings)
    except (IsolationUnavailable, OSError) as error:
        found["sandbox"] = Diagnostic("FAIL", str(error))
    else:
        stack.push_async_callback(sandbox.aclose)
        found["sandbox"] = Diagnostic("ok", f"bubblewrap isolates commands, under {_ACCOUNTS[sandbox.how]}.")
        found["limits"] = _check_limits(settings, sandbox, is_serving)
    for name, agent in settings.agents.items():
        found[f"agents.{name}"] = _check_agent(Agent(agent, settings.network.resolved()), sandbox, settings)
    return found if settings.agents else {**found, "agents": _NO_AGENT}


def _check_limits(settings: Settings, sandbox: Sandbox, is_serving: bool) -> Diagnostic:
    served = served_limits(settings.data_dir) if is_serving else None
    who, limits_by = ("The server", served) if served else ("This process", sandbox.limits_by)
    if limits_by == "rlimit":
        return Diagnostic("note", f"{who} {_WEAK_LIMITS}")
    caps = settings.sandbox
    return Diagnostic(
        "ok",
        f"{limits_by} holds a task to {caps.memory_mb} MB, {caps.processes} processes and {caps.cpus:g} CPUs.",
    )


class _NoBudget:
    """A meter that refuses the agent's first model request, so that starting the agent costs nothing."""

    asked: Spend | None = None

    async def reserve(self, likely: Spend) -> None:
        self.asked = likely

    async def settle(self, ticket: int, actual: Spend) -> None:
        """Nothing is ever reserved."""


async def _check_agent(
    agent: Agent, sandbox: Sandbox | None, settings: Settings
) -> AsyncIterator[Diagnostic]:
    if problem := agent.problem():
        yield Diagnostic("FAIL", problem)
        return
    async with aclosing(agent):
        model, chosen = agent.settings.model, None
        if sandbox:
            meter = _NoBudget()
            try:
                async with _empty_workspace(sandbox, settings) as run:
                    reply = await agent.call(_CALL, run=run, meter=meter, on_activity=lambda activity: None)
                    version = await agent.version(run) if agent.tested_version else None
            except IsolationUnavailable as error:
                yield Diagnostic("FAIL", str(error))
            else:
                chosen = reply.model
                yield _check_start(agent, reply, meter)
                if version != agent.tested_version:
                    yield _other_version(agent, version)
            if meter.asked and meter.asked.is_estimate:
                yield _NO_PRICE
        if provider := agent.settings.upstream:
            problem = await agent.probe(chosen)
            served = f"serves {chosen or model}" if chosen or model else "answers, but no model is set to try"
            yield (
                Diagnostic("FAIL", problem) if problem else Diagnostic("ok", f"{provider.base_url} {served}.")
            )


def _other_version(agent: Agent, version: str | None) -> Diagnostic:
    return Diagnostic(
        "note",
        f"Its version is {version or 'unknown'}, and Mergewright was tested with {agent.tested_version}. "
        "If it misbehaves, install that one.",
    )


def _check_start(agent: Agent, reply: AgentReply, meter: _NoBudget) -> Diagnostic:
    program = agent.settings.argv[0]
    if meter.asked:
        return Diagnostic("ok", f"{program} starts in the sandbox and reaches the model gateway.")
    if reply.result is not None:
        return Diagnostic("ok", f"{program} starts in the sandbox and answers.")
    return Diagnostic(
        "FAIL",
        f"{program} does not work in the sandbox. {reply.detail or 'Its last line of output is not JSON.'} "
        "Check its version and `command`, add the folders that it needs to `mounts`, and let every account read them.",
    )


@asynccontextmanager
async def _empty_workspace(sandbox: Sandbox, settings: Settings) -> AsyncIterator[RunLaunch]:
    folder, caps = sandbox.area / f"doctor-{secrets.token_hex(4)}", settings.sandbox
    own = [Mount(folder / "work", WORK, writable=True), Mount(folder / "home", HOME, writable=True)]
    limits = ResourceLimits(
        memory_mb=caps.memory_mb, processes=caps.processes, cpus=caps.cpus, seconds=START_SECONDS
    )

    async def run(launch: Launch, on_line: Callable[[bytes], None]) -> LaunchResult:
        return await sandbox.run(
            replace(launch, mounts=[*launch.mounts, *own], limits=limits), on_line=on_line
        )

    await sandbox.make_folders(*(mount.source for mount in own))
    try:
        yield run
    finally:
        await sandbox.remove(folder)
