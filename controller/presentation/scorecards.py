"""Reads an evaluation's attempts from the store, for the command line and the page."""

from collections.abc import Iterable

from controller.process.runtime import Runtime
from policy.evaluation.scorecard import AttemptResult, Scorecard, attempt_result, scorecard
from policy.model.workflow import Workflow
from policy.stages.evaluation import attempts_of
from state.errors import Missing


async def attempt_at(runtime: Runtime, root: Workflow, position: int) -> AttemptResult:
    (attempt,) = await _attempts(runtime, root, root.children[position].id, [position])
    return attempt


async def scorecard_of(runtime: Runtime, root: Workflow) -> Scorecard:
    return scorecard(root, await _attempts(runtime, root, root.id, range(len(root.children))))


async def _attempts(
    runtime: Runtime, root: Workflow, top: str, positions: Iterable[int]
) -> list[AttemptResult]:
    """Read the attempts at these positions, with their candidates. Each is `top` or a descendant of it."""
    family, usd = await runtime.store.workflows.family(top), await runtime.store.ledger.usd_by_member(top)
    if top not in family:
        raise Missing(top)
    planned = attempts_of(root)

    def cost_of(id: str) -> float:
        return usd.get(id, 0) + sum(cost_of(each.id) for each in family[id].children)

    def result(position: int) -> AttemptResult:
        child = family[root.children[position].id]
        candidates = [family[each.id] for each in child.children]
        return attempt_result(*planned[position], child, candidates, cost_of(child.id))

    return [result(position) for position in positions]
