"""Reads an evaluation's attempts from the store, for the command line and the page."""

from controller.process.runtime import Runtime
from policy.evaluation.scorecard import AttemptResult, Scorecard, attempt_result, scorecard
from policy.model.workflow import Workflow
from policy.stages.evaluation import attempts_of


async def attempt_at(runtime: Runtime, root: Workflow, position: int) -> AttemptResult:
    id = root.children[position].id
    child, usage = await runtime.store.workflows.get(id), await runtime.store.ledger.total(id)
    candidates = [await runtime.store.workflows.get(each.id) for each in child.children]
    return attempt_result(*attempts_of(root)[position], child, candidates, usage.cost_usd)


async def scorecard_of(runtime: Runtime, root: Workflow) -> Scorecard:
    return scorecard(root, [await attempt_at(runtime, root, at) for at in range(len(root.children))])
