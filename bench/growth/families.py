"""Fills the store with a family of parts and with an evaluation, as their stages would leave them."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random

from bench.growth import texts
from bench.growth.filling import Filler, stopped
from controller.admission.starting import new_id
from policy.model.evaluation import Attempt, Case, Entrant, Evaluation, Score
from policy.model.family import Child, ChildRelation
from policy.model.holds import Reason
from policy.model.pipeline_names import CASE, EVAL
from policy.model.request import Cutoff, Parent
from policy.model.workflow import Workflow
from policy.stages.evaluation import attempts_of

ENTRANTS = ("cheap", "strong")
STEPS_A_CHILD, REQUESTS_A_STEP = 6, 5


def _save(fill: Filler, root: Workflow, relation: ChildRelation, children: Sequence[Workflow]) -> str:
    summaries = []
    for position, child in enumerate(children):
        id, key = f"{root.id}-{position + 1}", str(position + 1)
        told = Child(
            id=id,
            relation=relation,
            key=key,
            title=child.request.title,
            state="completed",
            reason=child.reason,
        )
        saved = fill.save(replace(child, id=id, parent=Parent(relation, root.id, position, key)))
        fill.timeline(saved, STEPS_A_CHILD, entries=0, requests=REQUESTS_A_STEP, checkpoints=False)
        summaries.append(told)
    return fill.save(root.with_family(children=tuple(summaries))).id


def with_parts(fill: Filler, count: int) -> str:
    """The id of a new workflow that was split into so many parts."""
    return _save(fill, fill.draft(Reason.DONE), "part", [fill.draft(Reason.DONE) for _ in range(count)])


def evaluation(fill: Filler, random: Random, root: Workflow, count: int) -> str:
    """Makes `root` an evaluation, in which each entrant has attempted so many cases, and gives its id."""
    root = stopped(root, Reason.EVALUATED)
    cases = tuple(_case(random) for _ in range(count))
    entrants = tuple(Entrant(name=name, agents=root.request.agents) for name in ENTRANTS)
    ids = tuple(f"{root.id}-{number + 1}" for number in range(count * len(entrants)))
    state = Evaluation(cases=cases, entrants=entrants, stopped=ids)
    root = replace(root, request=replace(root.request, pipeline=EVAL), evaluation=state)
    return _save(fill, root, "case", [_attempt(fill, random, root, case) for case, _ in attempts_of(root)])


def _case(random: Random) -> Case:
    return Case(
        id=new_id(),
        key=new_id(),
        title=texts.title(random),
        text=texts.prose(random, 1500),
        cutoff=Cutoff(commit=random.randbytes(20).hex()),
        fail_to_pass=1,
        pass_to_pass=100,
        budget_usd=10,
    )


def _attempt(fill: Filler, random: Random, root: Workflow, case: Case) -> Workflow:
    score = Score(random.random() < 0.6, texts.title(random))
    child = fill.draft(Reason.RESOLVED if score.is_resolved else Reason.UNRESOLVED)
    attempt = Attempt(case_key=case.key, stop=Reason.PATCH_READY, seconds=600 * random.random(), score=score)
    return replace(
        child, request=replace(child.request, pipeline=CASE), subject=root.subject, attempt=attempt
    )
