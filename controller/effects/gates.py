"""The effect of the `gates` stage. The controller computes the diff and runs the commands itself."""

import asyncio
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial

from adapters.secret_scan import SecretScanner
from controller.context import baselines, checkouts, environments
from controller.context.sandbox import SandboxContext
from controller.context.task import TaskContext, TaskResult
from controller.effects.experiments import Trials, issue_text
from controller.effects.given_pull import Shares, shares_of
from controller.effects.registry import task
from controller.effects.speculation import Speculation
from policy.config.gate_names import GateName
from policy.config.keys import GateCommand
from policy.gates.authors_tests import may_have_lost_tests, run_to_count_against
from policy.gates.commands import commands_for
from policy.gates.experiments.parts import split
from policy.gates.experiments.plan import run_experiments
from policy.gates.experiments.trials import CheckoutCost
from policy.gates.flags.gate import judge_diff
from policy.gates.flags.paths import new_paths
from policy.gates.integrity import with_test_counts
from policy.gates.kept import judge_kept
from policy.gates.static import conflict_gate, judge_changes
from policy.model.diff import SYMLINK, FileChange
from policy.model.evidence import CommandRun, GateResult, GateState
from policy.model.pipeline_names import REVIEW, UPDATE
from policy.model.revision import Baseline
from policy.model.steps import Step
from policy.model.workflow import compose
from policy.stages.implement import add_evidence
from state.workflow.timeline import MilestoneResult

FRESH_SECONDS = 3600
"""A change is blamed for a failure only against a baseline this young, since dates pass and certificates expire."""


@task(Step.RUN_GATES)
async def run_gates(context: TaskContext) -> TaskResult:
    revision = context.revision
    gates, baseline = await judge_revision(context)
    baseline = await baselines.without_reports(context, baseline)
    update = compose(
        lambda workflow: workflow.with_preparation(baseline=baseline),
        add_evidence(revision, lambda revision: replace(revision, gates=tuple(gates))),
    )
    return TaskResult(update, gates_milestone(gates))


async def judge_revision(context: SandboxContext) -> tuple[list[GateResult], Baseline]:
    """Judge the workflow's revision with every gate that needs no agent. Also returns the baseline that it used."""
    base, tree = context.revision.tree_ref.merge_base, context.revision.tree
    changes = await context.mirror.changes(base, tree)
    shares = await shares_of(context) if context.workflow.is_fix else Shares([], changes, base)
    gates = await static_gates(context, shares.ours)
    if context.workflow.is_fix:
        kept = judge_kept(shares.theirs, changes, is_update=context.request.pipeline == UPDATE)
        gates = [*(gate for gate in gates if gate.name != GateName.NON_EMPTY), kept]
    # An agent mends these before anything is run. A review has one turn to say all that there is.
    is_review = context.request.pipeline == REVIEW
    if any(
        gate.state is GateState.FAILED and (not is_review or gate.name == GateName.ESCAPE) for gate in gates
    ):
        return gates, context.baseline
    commit = await checkouts.commit_of(context, base, tree)
    start, their_tests = None, split(context.workflow.policy, shares.theirs).tests
    if their_tests:
        # The author's edits to tests count as the base's, so that the experiments blame us only for ours.
        merged = [each for each in their_tests if each.path not in shares.conflicts]
        start = await checkouts.commit_of(context, base, await context.mirror.overlay(base, merged))
        changes = await context.mirror.changes(start, tree)
    commands, began = _commands_of_change(context), context.freezer.clock()
    workspace, environment, failed_setup = await checkouts.for_commands(context, commit, base)
    cost = CheckoutCost(context.freezer.clock() - began, has_run_setup=bool(environment and environment.base))
    speculation = Speculation(context, commit, base, start=start)
    async with speculation.beside(() if failed_setup else commands, changes, cost):
        runs = (
            [failed_setup] if failed_setup else [await context.command(workspace, each) for each in commands]
        )
        await speculation.hand_over(runs)
        baseline = await baseline_for(context, runs, base)
        trials = Trials(context, commit, base, start=start, run_early=speculation.take)
        judged, runs = await trials.run_experiment(run_experiments, runs, baseline, changes, cost)
    pairs = [(run, baseline.run_of(run.name)) for run in runs]
    if their_tests and any(may_have_lost_tests(*pair) for pair in pairs):
        given = await checkouts.commit_of(context, base, shares.given)
        theirs = {
            run.name: run for run in (await run_commands(context, given, base) if shares.ours else runs)
        }
        pairs = [(run, run_to_count_against(theirs.get(run.name), old, their_tests)) for run, old in pairs]
    gates = [
        with_test_counts(gate, pairs) if gate.name == GateName.TEST_INTEGRITY else gate for gate in gates
    ]
    return [*gates, *judged], baseline


def gates_milestone(gates: Sequence[GateResult]) -> MilestoneResult:
    return MilestoneResult(content={"gates": [as_json(gate) for gate in gates]})


def as_json(gate: GateResult) -> dict[str, object]:
    findings = [finding.model_dump(mode="json") for finding in gate.findings]
    return {**asdict(replace(gate, findings=())), "findings": findings, "passed": gate.passed}


async def static_gates(context: SandboxContext, changes: Sequence[FileChange]) -> list[GateResult]:
    workflow, revision = context.workflow, context.revision
    touches_link = any(side and side.mode == SYMLINK for each in changes for side in (each.old, each.new))
    symlinks = await context.mirror.symlinks(revision.tree) if touches_link else {}
    will_push = workflow.should_push and not workflow.is_published
    secrets = context.runtime.secrets()

    def judge() -> tuple[GateResult, ...]:
        return judge_changes(
            workflow.policy,
            changes,
            left_out=revision.left_out,
            symlinks=symlinks,
            find_secrets=partial(SecretScanner(lambda: secrets).find, among=changes),
            from_stranger=context.workflow.is_untrusted and will_push,
        )

    gates = list(await asyncio.to_thread(judge))
    neighbours = await context.mirror.neighbours(revision.tree, new_paths(changes))
    kind, issue = context.brief.kind, issue_text(context)
    gates.append(await asyncio.to_thread(judge_diff, workflow.policy, kind, changes, neighbours, issue))
    if conflict := revision.conflict:
        by_resolver = await context.mirror.changes(conflict.marked_tree, revision.tree)
        as_git_left_them = await context.mirror.read(conflict.marked_tree, conflict.paths)
        gates.append(conflict_gate(by_resolver, conflict.paths, as_git_left_them))
    return gates


async def run_commands(
    context: SandboxContext,
    commit: str,
    base: str,
    *,
    is_merged: bool = False,
    whatever_the_paths: bool = False,
) -> list[CommandRun]:
    """Run the commands in a clean checkout, so that nothing outside the tree can make one pass."""
    commands = context.workflow.policy.commands if whatever_the_paths else _commands_of_change(context)
    workspace, environment, failed_setup = await checkouts.for_commands(
        context, commit, base, is_merged=is_merged
    )
    if failed_setup:
        return [failed_setup]
    runs = [await context.command(workspace, command) for command in commands]
    if is_merged:
        results = Baseline(commit=commit, runs=tuple(runs), ran_at=context.now)
        await environments.cache_results(context, environment, results)
    return runs


def _commands_of_change(context: SandboxContext) -> tuple[GateCommand, ...]:
    workflow = context.workflow
    paths = workflow.revision.patch.paths if workflow.revision else ()
    return commands_for(workflow.policy, context.brief.paths, paths)


async def baseline_for(context: SandboxContext, runs: Sequence[CommandRun], commit: str) -> Baseline:
    """The results on the base that these runs are compared with."""
    since = 0 if all(run.passed for run in runs) else context.now - FRESH_SECONDS
    is_current = context.baseline.commit == commit and context.baseline.ran_at >= since
    if is_current and (baseline := await baselines.with_reports(context)):
        return baseline
    return await environments.baseline(context, context.workspace("scratch"), commit, since=since)
