"""The gate results of a workflow's current revision, with the review counted as a gate and waivers applied."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest

from policy.config.gate_names import GateName
from policy.gates.findings import flag
from policy.gates.reproductions import unconfirmed, unmended
from policy.gates.review import judge_review, outside_plan
from policy.model.evidence import GateResult, GateState
from policy.model.results import CriterionVerdict, Finding
from policy.model.revision import Revision
from policy.model.workflow import Workflow, require

MAX_PATHS_NAMED = 60
MAX_FLAG_CRITERIA = 20
_OPENING_NAME = re.compile(r"`(?:[^`\[]*(?:::| > ))?([^`\[]+)")
"""The name with which a flag begins, without a test's classes and parameters."""
AMENDMENT_CRITERION = "What a maintainer said calls for this change of the criteria"


def review_criteria(workflow: Workflow) -> dict[int, str]:
    """The brief's criteria, one more for unplanned paths and one for amendments, and the flags."""
    brief = require(workflow.brief)
    criteria = brief.numbered_criteria
    if beyond := outside_plan(brief.paths, require(workflow.revision).patch.paths):
        listed = ", ".join(beyond[:MAX_PATHS_NAMED])
        criteria[len(criteria) + 1] = f"The work needs its changes to these paths outside the plan: {listed}"
    if replaced := [each for each in brief.changes if each.part == "criterion" and each.was]:
        listed = "; ".join(
            f'"{each.was}" ' + (f'became "{each.now}"' if each.now else "was dropped") for each in replaced
        )
        criteria[len(criteria) + 1] = f"{AMENDMENT_CRITERION}: {listed}"
    return criteria | dict(enumerate(flag_criteria(require(workflow.revision)), len(criteria) + 1))


def is_amendment_disputed(workflow: Workflow) -> bool:
    """Whether the reviewer has not confirmed that a person asked for the change of the criteria."""
    if not (workflow.revision and (review := workflow.revision.reviewer)):
        return False
    met = {each.id for each in review.criteria if each.verdict == "met"}
    criteria = review_criteria(workflow).items()
    return any(text.startswith(AMENDMENT_CRITERION) and id not in met for id, text in criteria)


def flag_criteria(revision: Revision) -> list[str]:
    flags, texts = flags_to_review(revision), defaultdict[int, list[str]](list)
    for each, place in zip(flags, _criterion_places(flags), strict=True):
        texts[place].append(flag_text(each))
    asked = "The issue calls for what is flagged here, or it does no harm"
    return [f"{asked}: {' '.join(each)}" for each in texts.values()]


def _criterion_places(flags: Sequence[Finding]) -> list[int]:
    """Which criterion asks about each flag. Those about one test share one, and so do all past the limit."""
    subjects = [
        (each.path, named[1]) if each.path and (named := _OPENING_NAME.match(each.message)) else at
        for at, each in enumerate(flags)
    ]
    places = {subject: place for place, subject in enumerate(dict.fromkeys(subjects))}
    return [min(places[each], MAX_FLAG_CRITERIA - 1) for each in subjects]


def flag_text(flag: Finding) -> str:
    return f"{flag.path}: {flag.message}" if flag.path else flag.message


def flags_to_review(revision: Revision) -> tuple[Finding, ...]:
    """Those already answered come first, so that each keeps its criterion's number. A sync may move a flag's line."""
    raised = [
        *(each for gate in revision.gates or () for each in gate.flags),
        *unmended(revision.reproductions),
    ]
    return tuple({flag_text(each): each for each in (*revision.reviewed_flags, *raised)}.values())


def flags_of(workflow: Workflow) -> tuple[Finding, ...]:
    """Every flag of the current revision. No approval takes one away."""
    revision = workflow.revision
    if revision is None:
        return ()
    late = (
        flag(f"The reviewer now objects to a file that it had passed: {each.message}", each.path, each.line)
        for each in revision.late_blockers
    )
    return (*flags_to_review(revision), *unconfirmed(revision.reproductions), *late)


def answered_flags(workflow: Workflow) -> list[tuple[Finding, CriterionVerdict | None]]:
    """Each flag with the reviewer's verdict on it, if there is one."""
    revision = workflow.revision
    if revision is None or revision.reviewer is None:
        return [(each, None) for each in flags_of(workflow)]
    ids = list(review_criteria(workflow))[-len(flag_criteria(revision)) :]
    verdicts = {each.id: each for each in revision.reviewer.criteria}
    answers = [verdicts.get(ids[place]) for place in _criterion_places(revision.reviewed_flags)]
    return list(zip_longest(flags_of(workflow), answers))


def is_held_by_flags(workflow: Workflow) -> bool:
    """Whether the revision is flagged, and no person has asked to merge this very patch."""
    return bool(flags_of(workflow)) and not workflow.is_merge_requested


def gates_of(workflow: Workflow) -> tuple[GateResult, ...]:
    """Every gate that has a result, except `ci`."""
    revision = workflow.revision
    if revision is None or revision.gates is None:
        return ()
    gates = tuple(_with_trust(workflow, gate) for gate in revision.gates)
    if revision.reviewer:
        gates += (
            judge_review(
                review_criteria(workflow), revision.tester, revision.reviewer, revision.reproductions
            ),
        )
    return with_waivers(revision, gates)


def _with_trust(workflow: Workflow, gate: GateResult) -> GateResult:
    """`trust` can come after the gates have run. A gate that names no path objects only to the issue's author."""
    is_trusted = workflow.request.from_stranger and not workflow.is_untrusted
    if (
        is_trusted
        and gate.name == GateName.APPROVAL
        and not (gate.passed or any(each.path for each in gate.findings))
    ):
        return replace(gate, state=GateState.PASSED, summary="A maintainer has vouched for the issue.")
    return gate


def with_waivers(revision: Revision, gates: Sequence[GateResult]) -> tuple[GateResult, ...]:
    waived = revision.approval.gates if revision.approval else ()
    return tuple(
        replace(gate, state=GateState.WAIVED) if gate.name in waived and not gate.passed else gate
        for gate in gates
    )


def unmet_gates(workflow: Workflow) -> tuple[str, ...]:
    return tuple(gate.name for gate in _unmet(workflow))


def has_passed_gates(workflow: Workflow) -> bool:
    return bool(gates_of(workflow)) and not _unmet(workflow)


def paths_objected_to(workflow: Workflow) -> set[str]:
    return {finding.path for gate in _unmet(workflow) for finding in gate.findings if finding.path}


def paths_to_approve(workflow: Workflow) -> list[str]:
    """The paths whose diff an approver must read. An empty list stands for the whole change."""
    unmet = _unmet(workflow)
    if workflow.is_untrusted or any(gate.name in (GateName.PROOF, GateName.REVIEW) for gate in unmet):
        return []
    all_have_paths = all(finding.path for gate in unmet for finding in gate.findings)
    return sorted(paths_objected_to(workflow)) if all_have_paths else []


def _unmet(workflow: Workflow) -> list[GateResult]:
    return [gate for gate in gates_of(workflow) if not gate.passed]
