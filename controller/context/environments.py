"""Finds or prepares the environment in which a commit's commands and agents run, and the base's results in it."""

import asyncio
import hashlib
import json
import secrets
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

from adapters.git.workspaces.environments import Environment
from adapters.git.workspaces.workspace import Workspace
from controller.context.faults import halt
from controller.context.sandbox import SETUP, SandboxContext
from policy.caches.environments import EnvironmentManifest, changed_inputs, is_cache_reusable, is_current
from policy.gates.environment_faults import base_fault, hosts_named, setup_fault
from policy.model.evidence import CommandRun
from policy.model.holds import Hold, Reason
from policy.model.revision import Baseline
from sandbox.proxy.egress import Egress

PAUSE_POLL_SECONDS = 1


async def for_change(
    context: SandboxContext, workspace: Workspace, commit: str, base: str
) -> tuple[Environment | None, CommandRun | None]:
    """The environment for a commit that agents wrote, and the run of its `setup` if that failed."""
    shared, _ = await for_base(context, workspace, base)
    if shared is None or await _is_valid_for(context, shared, commit):
        return shared, None
    # An agent's `setup` could hide what it reads, so its environment is valid for that one commit only.
    for own in await workspace.environments(own=True):
        if (own.manifest.key, own.manifest.commit) == (shared.id, commit):
            return replace(own, base=shared), None
    manifest = _new_manifest(context, shared.id, commit)
    await workspace.begin_setup(manifest, context.base_at(base), on=shared)
    if failed := await _run_setup(context, workspace, context.egress()):
        return shared, failed
    await workspace.end_setup()
    return await workspace.seal(manifest), None


async def baseline(
    context: SandboxContext, workspace: Workspace, commit: str, *, since: float = 0
) -> Baseline:
    """The commands' results on a commit of the base. Cached results count if they are not older than `since`."""
    environment, fresh = await for_base(context, workspace, commit)
    if fresh or environment is None:
        return fresh or Baseline(commit=commit, runs=(), ran_at=context.now)
    stored = await context.runtime.store.baselines.find(_results_key(context, environment, commit))
    if stored and stored.ran_at >= since:
        return stored
    await workspace.checkout(
        commit, clean=True, base=context.base_at(commit), environment=environment, with_edits=True
    )
    results = await _run_commands(context, workspace, commit)
    await cache_results(context, environment, results)
    if await _environment_fault(context, results):
        # The environment may have gone stale, as when the host's Python changes, so prepare one from nothing.
        return (await _prepare(context, workspace, commit, None))[1]
    return results


async def cache_results(context: SandboxContext, environment: Environment | None, results: Baseline) -> None:
    """Cache only green results: a flaky failure would excuse the same failure in every later change."""
    if environment and not environment.base:
        store, key = context.runtime.store.baselines, _results_key(context, environment, results.commit)
        if results.passes_all(context.workflow.policy):
            await store.save(key, results)
        elif not all(run.passed for run in results.runs):
            await store.forget(key)


async def for_base(
    context: SandboxContext, workspace: Workspace, commit: str
) -> tuple[Environment | None, Baseline | None]:
    """The environment for a commit of the base, or None if nothing is to run. A new one comes with its results."""
    policy = context.workflow.policy
    if not (policy.setup or policy.commands):
        return None, None
    found = await _first_valid(context, [context.environment] if context.environment else [], commit)
    if found := found or await _first_valid(context, await workspace.environments(), commit):
        return found, None
    async with _preparation_lock(context):
        listed = await workspace.environments()
        if found := await _first_valid(context, listed, commit):
            return found, None
        earlier = listed[0] if listed and is_cache_reusable(listed[0].manifest, context.now) else None
        return await _prepare(context, workspace, commit, earlier)


async def _first_valid(
    context: SandboxContext, environments: Sequence[Environment], commit: str
) -> Environment | None:
    key = _key(context)
    for each in environments:
        if is_current(each.manifest, key, context.now) and await _is_valid_for(context, each, commit):
            context.setup_hosts.update(each.manifest.hosts)
            context.environment = each
            return each
    return None


async def _is_valid_for(context: SandboxContext, environment: Environment, commit: str) -> bool:
    made_on, inputs = environment.manifest.commit, environment.manifest.inputs
    if made_on == commit or inputs is None:
        return True
    if inputs.is_whole_commit or not await context.mirror.has(made_on):
        return False
    changes = await context.mirror.changes(made_on, commit)
    return not any(changed_inputs(inputs, changes, context.workflow.policy.test_paths))


async def rehearse(context: SandboxContext, workspace: Workspace, commit: str) -> Baseline:
    """Run a `setup` that no person has merged, and the commands. It starts from nothing, and nothing of it is kept."""
    return (await _draft(context, workspace, commit, None))[1]


async def _prepare(
    context: SandboxContext, workspace: Workspace, commit: str, earlier: Environment | None
) -> tuple[Environment, Baseline]:
    """Build and store a new environment for a commit of the base.

    The commands run before the environment is sealed: they show that it works, and fill its build caches.
    """
    manifest, results = await _draft(context, workspace, commit, earlier)
    environment = context.environment = await workspace.seal(manifest)
    await cache_results(context, environment, results)
    return environment, results


async def _draft(
    context: SandboxContext, workspace: Workspace, commit: str, earlier: Environment | None
) -> tuple[EnvironmentManifest, Baseline]:
    """Run `setup` and the commands on a commit of the base. No issue bears on that, so any public host is open."""
    manifest, egress = _new_manifest(context, _key(context), commit), context.egress(any_public=True)
    await workspace.begin_setup(manifest, context.base_at(commit), cache_from=earlier)
    if failed := await _run_setup(context, workspace, egress):
        cause = setup_fault(failed, egress.unreached - egress.used)
        text = f"`setup` fails on the base ({commit[:7]}){f': {cause}' if cause else ''}."
        raise halt(Hold(Reason.BROKEN_ENVIRONMENT, text, failed.output))
    inputs = await workspace.end_setup()
    # What came from the cache was downloaded by an earlier `setup`.
    context.setup_hosts.update(egress.used, earlier.manifest.hosts if earlier else ())
    results = await _run_commands(context, workspace, commit)
    if hold := await _environment_fault(context, results):
        raise halt(hold)
    return replace(
        manifest,
        cache_since=earlier.manifest.cache_since if earlier else manifest.created_at,
        hosts=tuple(sorted(context.setup_hosts)),
        inputs=inputs if context.workflow.policy.setup else None,
    ), results


async def _run_setup(context: SandboxContext, workspace: Workspace, egress: Egress) -> CommandRun | None:
    """Run `setup`, and return the run if it failed."""
    script = context.workflow.policy.setup
    if not script or (run := await context.shell(workspace, SETUP, script, egress=egress)).passed:
        return None
    # A change's `setup` is refused much that it can do without, and its own faults are for the agent to repair.
    if blamed := sorted(egress.blocked) if egress.any_public else hosts_named(run, egress.blocked):
        raise halt(Hold(Reason.BLOCKED_HOST, ", ".join(blamed), run.output))
    return run


async def _run_commands(context: SandboxContext, workspace: Workspace, commit: str) -> Baseline:
    runs = [await context.command(workspace, command) for command in context.workflow.policy.commands]
    return Baseline(commit=commit, runs=tuple(runs), ran_at=context.now)


async def _environment_fault(context: SandboxContext, results: Baseline) -> Hold | None:
    policy, paths = context.workflow.policy, await context.mirror.paths(results.commit)
    faults = ((base_fault(policy, run, paths), run.output) for run in results.runs)
    return next((Hold(Reason.BROKEN_ENVIRONMENT, fault, output) for fault, output in faults if fault), None)


@asynccontextmanager
async def _preparation_lock(context: SandboxContext) -> AsyncIterator[None]:
    """Let a repository's workflows share one run of `setup`, but do not wait for one that a person has paused."""
    preparing = context.runtime.disk.preparing
    while (other := preparing.get(context.storage_key)) and not other[0].is_frozen:
        with suppress(TimeoutError):
            await asyncio.wait_for(other[1].wait(), PAUSE_POLL_SECONDS)
    lock = preparing[context.storage_key] = context.freezer, asyncio.Event()
    try:
        yield
    finally:
        if preparing.get(context.storage_key) is lock:
            del preparing[context.storage_key]
        lock[1].set()


def _new_manifest(context: SandboxContext, key: str, commit: str) -> EnvironmentManifest:
    return EnvironmentManifest(id=secrets.token_hex(8), key=key, commit=commit, created_at=context.now)


def _key(context: SandboxContext) -> str:
    runtime = context.runtime
    return _digest(
        context.workflow.policy.setup, context.settings.sandbox.env, runtime.workspaces.fingerprint()
    )


def _results_key(context: SandboxContext, environment: Environment, commit: str) -> str:
    settings = context.settings
    commands = context.workflow.policy.model_dump_json(include={"services", "commands"})
    return _digest(
        environment.id, commit, commands, settings.sandbox.model_dump_json(), settings.policy.egress
    )


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
