"""The `review` gate: the tester and the reviewer must not object to a revision."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from policy.config.gate_names import GateName
from policy.gates.findings import blocker, gate_result
from policy.gates.reproductions import transcript, unconfirmed, unmended, weighed
from policy.model.evidence import GateResult, GateState, Reproduction
from policy.model.results import Finding, ReviewResult
from policy.path_patterns import matches, usable_patterns
from policy.text.phrases import counted


def missing_verdicts(review: ReviewResult, criteria: Mapping[int, str]) -> str | None:
    """Describe how a review fails to give one verdict for each criterion, or return None."""
    given = Counter(verdict.id for verdict in review.criteria)
    faults = {
        "No verdict for": [number for number in criteria if number not in given],
        "More than one verdict for": [number for number in criteria if given[number] > 1],
        "There is no criterion": [number for number in given if number not in criteria],
        "No evidence for": [each.id for each in review.criteria if not each.evidence.strip()],
    }
    problems = [f"{fault}: {_listed(numbers)}." for fault, numbers in faults.items() if numbers]
    if not problems:
        return None
    if not criteria:
        return " ".join([*problems, "Leave `criteria` empty."])
    return " ".join(
        [*problems, f"Give exactly one verdict, with evidence, for each of: {_listed(criteria)}."]
    )


def judge_review(
    criteria: Mapping[int, str],
    tester: ReviewResult | None,
    reviewer: ReviewResult | None,
    reproductions: Sequence[Reproduction] = (),
) -> GateResult:
    findings = [
        *weighed("tester", _objections("tester", tester, criteria, against=("unmet",)), reproductions),
        *weighed(
            "reviewer",
            _objections("reviewer", reviewer, criteria, against=("unmet", "unknown")),
            reproductions,
        ),
    ]
    if reviewer and (fault := missing_verdicts(reviewer, criteria)):
        findings.append(blocker(f"The review is incomplete. {fault}"))
    findings = list(dict.fromkeys(findings))
    if blockers := sum(finding.severity == "blocker" for finding in findings):
        state, summary = GateState.FAILED, f"{counted(blockers, 'objection')} to this revision."
    elif reviewer is None:
        state, summary = GateState.FAILED, "This revision has not been reviewed."
    elif flags := unconfirmed(reproductions) + unmended(reproductions):
        state, summary, findings = GateState.FLAGGED, "A blocker is neither confirmed nor settled.", flags
    else:
        state, summary = GateState.PASSED, "Every criterion is met, and nobody found a blocker."
    return gate_result(GateName.REVIEW, state, summary, findings, transcript(reproductions))


def outside_plan(planned_globs: Sequence[str], changed_paths: Iterable[str]) -> list[str]:
    """List the changed paths that the plan does not cover."""
    patterns = usable_patterns(planned_globs)
    # A name such as app/[id].tsx is planned as it is spelled, though it reads as a pattern.
    spelled = {glob.strip().removeprefix("./") for glob in planned_globs}
    return [
        path for path in dict.fromkeys(changed_paths) if path not in spelled and not matches(patterns, path)
    ]


def _objections(
    who: str, review: ReviewResult | None, criteria: Mapping[int, str], *, against: Sequence[str]
) -> list[Finding]:
    if review is None:
        return []
    verbs = {"unmet": "rejects", "unknown": "could not confirm"}
    return [
        *review.findings,
        *(
            blocker(
                f"The {who} {verbs[each.verdict]} criterion {each.id} "
                f"({criteria.get(each.id, 'not in the plan')}): {each.evidence}",
                each.path,
                each.line,
            )
            for each in review.criteria
            if each.verdict in against
        ),
    ]


def _listed(numbers: Iterable[int]) -> str:
    return ", ".join(map(str, sorted(set(numbers))))
