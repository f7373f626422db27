"""The stages of an evaluation: the root spawns a child for each case and agent, and each child scores its work.

Nobody answers a child. Whatever stops its agents ends the attempt, unless the cause is no fault of theirs.
"""

from collections.abc import Sequence
from dataclasses import replace

from policy.config.keys import Mode
from policy.model.engine_state import Counters
from policy.model.evaluation import Attempt, Case, Entrant, Evaluation, Score
from policy.model.family import Child
from policy.model.holds import End, Hold, Reason
from policy.model.pipeline_names import BARE, CASE
from policy.model.stage_state import Brief
from policy.model.steps import Step
from policy.model.workflow import Decision, Stage, Workflow, require
from policy.stages.children import new_child, send_to_child, spawn

BRANCH = "main"
"""The only branch that a case's repository has."""
INTERRUPTIONS = (
    *(Reason.EVAL_BUDGET, Reason.DAILY_BUDGET, Reason.INTERRUPTED, Reason.DISK_FULL),
    *(Reason.AGENT_UNAVAILABLE, Reason.MODEL_UNAVAILABLE, Reason.MODEL_QUOTA, Reason.MODEL_KEY),
    Reason.MODEL_REJECTED,
)
"""Every later attempt would meet these too. The evaluation ends, and the attempts go on when it is reopened."""
UNSCORED = (
    *(Reason.ISOLATION, Reason.INTERNAL_ERROR, Reason.FORGE_ERROR),
    *(Reason.STOPPED, Reason.MODEL_REJECTED),
)
"""An attempt that ends so says nothing about its agent."""
ATTEMPT_ENDS = (Reason.RESOLVED, Reason.UNRESOLVED, Reason.NOT_SCORED)


def decide(workflow: Workflow, now: float) -> Decision | None:
    state, children = require(workflow.evaluation), workflow.children
    working = sum(child.state == "working" for child in children)
    interrupted = [child for child in children if _is_interrupted(state, child)]
    for child in children:
        if child.state != "working" and child not in interrupted and child.id not in state.stopped:
            return _move_on(workflow, child)
    if interrupted:
        return Hold(Reason.CHILDREN_WORKING) if working else _interrupt(workflow, interrupted)
    if len(children) < len(attempts := attempts_of(workflow)) and working < state.jobs:
        return spawn(workflow, _new_attempt(workflow, *attempts[len(children)], now))
    return Hold(Reason.CHILDREN_WORKING) if working else End(Reason.EVALUATED)


def decide_score(workflow: Workflow, now: float) -> Decision | None:
    """It comes first in a case's pipeline, so that no agent runs once the hidden tests have."""
    attempt = workflow.attempt
    if attempt is None:
        return None
    if attempt.stop is None:
        # What interrupts a second candidate interrupts the attempt, and is no question for a person.
        return next((Hold(each.reason) for each in workflow.children if each.reason in INTERRUPTIONS), None)
    if attempt.score:
        return End(Reason.RESOLVED if attempt.score.is_resolved else Reason.UNRESOLVED, attempt.score.why)
    if attempt.stop in UNSCORED or workflow.preparation.baseline is None:
        return End(Reason.NOT_SCORED, attempt.stop.value)
    if workflow.revision is None or not workflow.revision.patch.paths:
        return with_score(workflow, Score(False, "It made no change."))
    return Step.SCORE


STAGE, SCORE = Stage(decide), Stage(decide_score)
FINISH_BARE = Stage(lambda workflow, now: End(Reason.PATCH_READY))


def attempts_of(workflow: Workflow) -> list[tuple[Case, Entrant]]:
    """In the order of the children: case by case, so that an evaluation which ends early still compares alike."""
    state = require(workflow.evaluation)
    return [(case, entrant) for case in state.cases for entrant in state.entrants]


def with_score(workflow: Workflow, score: Score) -> Workflow:
    return replace(workflow, attempt=replace(require(workflow.attempt), score=score))


def is_claimed(workflow: Workflow) -> bool:
    """Whether the attempt offered a change as done, with no person asked."""
    is_ready = require(workflow.attempt).stop is Reason.PATCH_READY
    return is_ready and bool(require(workflow.revision).patch.paths)


def _is_interrupted(state: Evaluation, child: Child) -> bool:
    """A provider may reject one task for good. So the second time, the evaluation goes on without that attempt."""
    is_rejected_again = child.reason is Reason.MODEL_REJECTED and child.id in state.rejected
    return child.reason in INTERRUPTIONS and not is_rejected_again


def _interrupt(workflow: Workflow, children: Sequence[Child]) -> Workflow:
    state = require(workflow.evaluation)
    rejected = (child.id for child in children if child.reason is Reason.MODEL_REJECTED)
    workflow = replace(workflow, evaluation=replace(state, rejected=(*state.rejected, *rejected)))
    return workflow.stopped_by(End(Reason.EVAL_INTERRUPTED, require(children[0].reason).value))


def _move_on(workflow: Workflow, child: Child) -> Workflow:
    state = require(workflow.evaluation)
    workflow = replace(workflow, evaluation=replace(state, stopped=(*state.stopped, child.id)))
    return send_to_child(workflow, child, _stop_agents)


def _stop_agents(child: Workflow) -> Workflow:
    attempt = replace(require(child.attempt), stop=child.reason, seconds=child.engine.active_seconds)
    child = replace(child, attempt=attempt, counters=Counters()).without_hold_or_end()
    return child.with_engine(active_seconds=0, task=None, retry_at=None)


def _new_attempt(parent: Workflow, case: Case, entrant: Entrant, now: float) -> Workflow:
    """The case's id stays out of all that an agent sees, since it names the commit or the pull request."""
    child = new_child(parent, "case", str(len(parent.children) + 1), now)
    request = replace(
        child.request,
        pipeline=BARE if entrant.is_bare else CASE,
        title=case.title,
        text=case.text,
        agents=entrant.agents,
        fallback=entrant.fallback,
    )
    subject = replace(
        child.subject, cutoff=case.cutoff, storage_key=storage_key(case.key), base_branch=BRANCH
    )
    brief = Brief(title=case.title, kind="feature", summary="", criteria=()) if entrant.is_bare else None
    child = replace(child, request=request, subject=subject, brief=brief, attempt=Attempt(case_key=case.key))
    child = replace(child, parent=replace(require(child.parent), key=entrant.name))
    return child.with_controls(mode=Mode.NO_PUSH, budget_usd=case.budget_usd)


def storage_key(case_key: str) -> str:
    """Each case has a mirror and environments of its own, since another case's base may hold its answer."""
    return f"case:{case_key}"
