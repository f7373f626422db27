"""The pipelines: for each kind of job, its stages in order."""

from policy.model.pipeline_names import (
    BACKPORT,
    BARE,
    CASE,
    CHERRY_PICK,
    EVAL,
    FIX,
    ISSUE,
    REVIEW,
    SETUP,
    UPDATE,
)
from policy.model.workflow import Stage, Workflow
from policy.stages import (
    accept,
    adopt,
    await_ci,
    backport,
    candidates,
    checkout,
    cherry_pick,
    duplicates,
    environment,
    evaluation,
    fix,
    gates,
    implement,
    merge,
    plan,
    prepare,
    publish,
    pull_review,
    review,
    split,
    sync,
    test,
)

CHANGE = (adopt.STAGE, sync.STAGE, implement.STAGE, gates.STAGE)
SHIP = (publish.STAGE, await_ci.STAGE, merge.STAGE)
SOLVE = (
    prepare.STAGE,
    duplicates.BEFORE_PLAN,
    plan.STAGE,
    split.STAGE,
    candidates.STAGE,
    *CHANGE,
    test.STAGE,
    review.STAGE,
    duplicates.BEFORE_PUSH,
    *SHIP,
    accept.STAGE,
)
REPAIR = (
    prepare.STAGE,
    checkout.STAGE,
    adopt.STAGE,
    sync.STAGE,
    fix.READ_CI_FIRST,
    implement.STAGE,
    gates.STAGE,
    publish.STAGE,
    await_ci.STAGE,
    fix.FINISH,
    checkout.AFTER_MERGE,
)
"""A dependency update differs from a fix in that it may be merged, and in one gate."""

PIPELINES: dict[str, tuple[Stage, ...]] = {
    ISSUE: SOLVE,
    EVAL: (evaluation.STAGE,),
    CASE: (evaluation.SCORE, *SOLVE),
    BARE: (evaluation.SCORE, prepare.STAGE, implement.STAGE, evaluation.FINISH_BARE),
    FIX: REPAIR,
    UPDATE: REPAIR,
    BACKPORT: (backport.STAGE,),
    CHERRY_PICK: (prepare.STAGE, cherry_pick.STAGE, *CHANGE, cherry_pick.REVIEW, *SHIP, cherry_pick.FINISH),
    REVIEW: (prepare.STAGE, checkout.STAGE, pull_review.STAGE, checkout.AFTER_MERGE),
    SETUP: (
        environment.FETCH,
        adopt.STAGE,
        sync.STAGE,
        environment.PROPOSE,
        environment.REHEARSE,
        publish.STAGE,
        environment.OFFER,
        checkout.AFTER_MERGE,
    ),
}


def stages_of(workflow: Workflow) -> tuple[Stage, ...]:
    return PIPELINES[workflow.request.pipeline]
