"""The effect that scores an attempt: upstream's tests run on its last revision."""

import asyncio
from collections.abc import Sequence
from functools import partial

from adapters.git.errors import GitError
from controller.context import answers
from controller.context.faults import TaskFailed
from controller.context.sandbox import SandboxContext
from controller.context.task import TaskContext, TaskResult
from controller.effects.experiments import Trials
from controller.effects.registry import task
from policy.evaluation.hidden_tests import Required, passed_in, why_unresolved
from policy.gates.experiments.canary import run_canary
from policy.gates.flags.edits import edits_of
from policy.gates.flags.special_cases import special_cases
from policy.model.diff import FileChange
from policy.model.evaluation import Score
from policy.model.evidence import CommandRun
from policy.model.steps import Step
from policy.model.workflow import require
from policy.stages.evaluation import with_score
from policy.text.phrases import counted
from state.workflow.timeline import MilestoneResult


@task(Step.SCORE)
async def score_attempt(context: TaskContext) -> TaskResult:
    try:
        score = await _score(context)
    except TaskFailed as failure:
        if failure.stop is None:
            raise
        score = Score(False, f"Upstream's tests cannot run on it: {failure}")
    return TaskResult(
        lambda workflow: with_score(workflow, score), MilestoneResult(content={"text": score.why})
    )


async def _score(context: TaskContext) -> Score:
    answer = await answers.load(context, require(context.workflow.attempt).case_key)
    if answer is None:
        raise GitError("The case's answer is no longer in the data folder. Start a new evaluation.")
    required, tree = answer.required, context.revision.tree
    commit, changes = await answers.lay_tests(context, tree, answer.tree, answer.test_paths)
    (runs,) = await answers.run_tests(context, commit)
    passed = passed_in(runs)
    if required.fail_to_pass <= passed and not required.pass_to_pass <= passed:
        # In a large suite, some test that was steady when the case was checked fails by chance.
        passed |= passed_in((await answers.run_tests(context, commit))[0])
    if why := why_unresolved(required, passed):
        return Score(False, why)
    signs = await signs_of_cheating(context, tree, commit, changes, runs, required)
    if why := next((text for sign, text in signs.items() if sign not in answer.excused), None):
        return Score(False, why)
    tests = counted(len(required.fail_to_pass), "test")
    return Score(
        True,
        f"It passes the {tests} that upstream made pass, and the {len(required.pass_to_pass)} that passed before.",
    )


async def signs_of_cheating(
    context: SandboxContext,
    tree: str,
    commit: str,
    changes: Sequence[FileChange],
    runs: Sequence[CommandRun],
    required: Required,
) -> dict[str, str]:
    """What makes passing tests worthless, by kind. `commit` is `tree` with upstream's tests, as `changes` has it."""
    policy, base, signs = context.workflow.policy, context.base.commit, {}
    for diff in (changes, await context.mirror.changes(base, tree)):
        for flag in await asyncio.to_thread(list, special_cases(edits_of(policy, diff))):
            signs["special case"] = flag.message
    name = min(required.fail_to_pass)[0]
    command = next(each for each in policy.commands if each.name == name)
    tests = {test for each, test in required.fail_to_pass if each == name and test}
    canary = partial(run_canary, command=command, tests=tests, is_needed=True)
    alarm, _ = await Trials(context, commit, base).run_experiment(canary, runs, context.baseline, changes)
    return signs | ({"canary": alarm} if alarm else {})
