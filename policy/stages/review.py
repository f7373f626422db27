"""The `review` stage: a third agent judges the revision against the criteria, for up to `review_rounds`."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from policy.config.gate_names import GateName
from policy.gates.outcome import flags_to_review, gates_of
from policy.model.evidence import Judge, Reproduction, ReproductionMark
from policy.model.results import Finding, ReviewResult, cited_path
from policy.model.revision import Cause, JudgedTree, Revision
from policy.model.steps import Step
from policy.model.workflow import Decision, Stage, Workflow, require
from policy.stages.implement import is_repair_worthwhile, request_work


def decide(workflow: Workflow, now: float) -> Decision | None:
    """Objections that outlast the rounds need a person's approval before the revision is published."""
    revision = require(workflow.revision)
    if revision.reviewer is None or len(flags_to_review(revision)) > len(revision.reviewed_flags):
        return Step.REVIEW
    gate = next(gate for gate in gates_of(workflow) if gate.name == GateName.REVIEW)
    rounds = workflow.counters.review_rounds + 1
    if gate.passed or rounds >= workflow.policy.review_rounds or not is_repair_worthwhile(workflow):
        return None
    return request_work(workflow.with_counters(review_rounds=rounds), Cause.REVIEW, [gate])


STAGE = Stage(decide)


def with_judgement(
    revision: Revision,
    by: Judge,
    result: ReviewResult,
    reproductions: Sequence[Reproduction] = (),
    changed_paths: Collection[str] | None = None,
) -> Revision:
    """Record a judge's result and the runs of its commands, in place of any that it gave before.

    `changed_paths` have changed since this judge's last round. It is None if there is none to compare with.
    """
    last, ref = revision.last_round(by), revision.tree_ref
    this = JudgedTree(by=by, tree=ref.tree, merge_base=ref.merge_base, blockers=tuple(result.blockers))
    rounds = (*(each for each in revision.last_rounds if each.by != by), this)
    others = (each for each in revision.reproductions if each.is_earlier or each.by != by)
    revision = replace(revision, reproductions=(*others, *reproductions), last_rounds=rounds)
    if by == "tester":
        return replace(revision, tester=result)
    late = _late_blockers(result, reproductions, last, changed_paths)
    result = result.model_copy(
        update={"findings": tuple(each for each in result.findings if each not in late)}
    )
    return replace(revision, reviewer=result, reviewed_flags=flags_to_review(revision), late_blockers=late)


def _late_blockers(
    result: ReviewResult,
    reproductions: Sequence[Reproduction],
    last: JudgedTree | None,
    changed_paths: Collection[str] | None,
) -> tuple[Finding, ...]:
    """The blockers that cost no repair, since a reviewer that may object to anything in each round never ends."""
    if last is None or changed_paths is None:
        return ()
    still_open = {"", *changed_paths, *map(cited_path, last.blockers)}
    ran = [each.finding for each in reproductions if each.mark is not ReproductionMark.NOT_RUN]
    return tuple(each for each in result.blockers if cited_path(each) not in still_open and each not in ran)
