"""Runs the gates on a revision. The controller computes the diff and runs the commands itself."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial

from adapters.git.errors import GitError
from controller.desk import Desk, Done
from policy import development
from policy.changes import SYMLINK, Change
from policy.evidence import CommandRun, GateResult, GateState
from policy.gates.commands import commands_for, judge_command
from policy.gates.integrity import with_test_counts
from policy.gates.proof import judge_proof, proof_command, tests_to_overlay
from policy.gates.static import conflict_gate, judge_changes
from policy.planning import kind_of
from policy.revision import Baseline
from policy.workflow import Workflow, known
from sandbox.launch import IsolationUnavailable
from state.timeline import Ending


async def clear_the_way(desk: Desk) -> None:
    """While the writer works, when a first checkout and a copy of the cache cost no time. The gates check again."""
    footing = known(desk.workflow.order).footing
    names = {"scratch": footing.tree}
    if proof_command(desk.workflow.policy):
        names.setdefault(_for_the_base(desk), footing.merge_base)
    with suppress(GitError, IsolationUnavailable, OSError):
        for name, tree in names.items():
            await (await desk.clean_checkout(name, footing.merge_base, tree)).copy_cache()


async def run_gates(desk: Desk) -> Done:
    revision, baseline = known(desk.workflow.revision), known(desk.workflow.baseline)
    changes = await desk.mirror.changes(revision.footing.merge_base, revision.tree)
    gates = await _static_gates(desk, changes)
    if _none_failed(gates):
        base, static = revision.footing.merge_base, gates
        runs = await run_commands(desk, base, revision.tree)
        baseline = await baseline_at(desk, base, may_borrow=all(run.passed for run in runs))
        gates = await _beside_the_base(desk, changes, static, runs, baseline)
        if baseline.is_borrowed and any(not gate.passed and gate not in static for gate in gates):
            baseline = await baseline_at(desk, base, may_borrow=False)
            gates = await _beside_the_base(desk, changes, static, runs, baseline)

    def change(workflow: Workflow) -> Workflow:
        return development.with_evidence(replace(workflow, baseline=baseline), revision, gates=tuple(gates))

    return Done(change, Ending(content={"gates": [as_json(gate) for gate in gates]}))


async def _beside_the_base(
    desk: Desk,
    changes: Sequence[Change],
    static: Sequence[GateResult],
    runs: Sequence[CommandRun],
    baseline: Baseline,
) -> list[GateResult]:
    pairs = [(run, baseline.run_of(run.name)) for run in runs]
    gates = [with_test_counts(gate, pairs) if gate.name == "test-integrity" else gate for gate in static]
    gates += judge_commands(runs, baseline)
    return [*gates, await _proof(desk, changes, runs, baseline)] if _none_failed(gates) else gates


def as_json(gate: GateResult) -> dict[str, object]:
    findings = [finding.model_dump(mode="json") for finding in gate.findings]
    return {**asdict(replace(gate, findings=())), "findings": findings, "passed": gate.passed}


def _none_failed(gates: Sequence[GateResult]) -> bool:
    return all(gate.state is not GateState.FAILED for gate in gates)


async def _static_gates(desk: Desk, changes: Sequence[Change]) -> list[GateResult]:
    workflow, revision = desk.workflow, known(desk.workflow.revision)
    touches_link = any(side and side.mode == SYMLINK for each in changes for side in (each.old, each.new))
    symlinks = await desk.mirror.symlinks(revision.tree) if touches_link else {}
    will_push = workflow.is_to_push and not workflow.is_published
    secrets = desk.service.secrets()

    def judge() -> tuple[GateResult, ...]:
        from adapters.secret_scan import SecretScanner  # Slow to import.

        return judge_changes(
            workflow.policy,
            changes,
            left_out=revision.left_out,
            symlinks=symlinks,
            find_secrets=partial(SecretScanner(lambda: secrets).find, among=changes),
            from_stranger=desk.definition.from_stranger and will_push,
        )

    gates = list(await asyncio.to_thread(judge))
    if conflict := revision.conflict:
        by_resolver = await desk.mirror.changes(conflict.marked_tree, revision.tree)
        as_git_left_them = await desk.mirror.read(conflict.marked_tree, conflict.paths)
        gates.append(conflict_gate(by_resolver, conflict.paths, as_git_left_them))
    return gates


async def run_commands(desk: Desk, commit: str, tree: str | None) -> list[CommandRun]:
    """In a clean checkout, so that nothing outside the tree can make one pass."""
    workflow = desk.workflow
    paths = workflow.revision.scope.paths if workflow.revision else ()
    commands = commands_for(workflow.policy, known(workflow.planning.plan).paths, paths)
    workspace, failed_setup = await desk.set_up_change("scratch", commit, tree)
    if failed_setup:
        return [failed_setup]
    return [await desk.command(workspace, command) for command in commands]


def judge_commands(runs: Sequence[CommandRun], baseline: Baseline) -> list[GateResult]:
    return [judge_command(run, baseline.run_of(run.name)) for run in runs]


async def baseline_at(desk: Desk, commit: str, *, may_borrow: bool) -> Baseline:
    baseline = known(desk.workflow.baseline)
    serves = baseline.commit == commit and (may_borrow or not baseline.is_borrowed)
    if serves or not desk.workflow.policy.commands:
        return baseline
    workspace = await desk.set_up_base(_for_the_base(desk), commit, fills_cache=True)
    return await desk.baseline_on(workspace, commit, may_borrow=may_borrow)


def _for_the_base(desk: Desk) -> str:
    """A further checkout pays only if it spares the tester another `setup` in the gates' workspace."""
    return "base" if desk.workflow.policy.setup else "scratch"


async def _proof(
    desk: Desk, changes: Sequence[Change], runs: Sequence[CommandRun], baseline: Baseline
) -> GateResult:
    policy, base = desk.workflow.policy, known(desk.workflow.revision).footing.merge_base
    command, tests = proof_command(policy), tests_to_overlay(policy, changes)
    on_revision = next((run for run in runs if command and run.name == command.name), None)
    overlaid = None
    if command and on_revision and tests:
        workspace, failed_setup = await desk.set_up_change(
            _for_the_base(desk), base, await desk.mirror.overlay(base, tests)
        )
        overlaid = None if failed_setup else await desk.command(workspace, command)
    on_base = baseline.run_of(command.name) if command else None
    return judge_proof(
        kind_of(desk.workflow), changes, policy, on_base=on_base, overlaid=overlaid, on_revision=on_revision
    )
