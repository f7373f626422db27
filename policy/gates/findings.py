"""Helpers that build and word a gate's result."""

from collections import Counter
from collections.abc import Iterable

from policy.model.evidence import GateResult, GateState
from policy.model.results import Finding

MAX_FINDINGS = 100


def blocker(message: str, path: str | None = None, line: int | None = None) -> Finding:
    return Finding(severity="blocker", message=_valid_utf8(message), path=path, line=line)


def flag(message: str, path: str | None = None, line: int | None = None) -> Finding:
    return Finding(severity="minor", message=_valid_utf8(message), path=path, line=line)


def gate_result(
    name: str, state: GateState, summary: str, findings: Iterable[Finding] = (), output: str = ""
) -> GateResult:
    kept = sorted(findings, key=lambda finding: finding.severity != "blocker")
    # Counted by severity, so that many blockers, which a person may waive, do not hide a flag.
    rest = Counter(finding.severity for finding in kept[MAX_FINDINGS:])
    kept[MAX_FINDINGS:] = [Finding(severity=each, message=f"And {rest[each]} more.") for each in rest]
    return GateResult(
        name=name, state=state, summary=_valid_utf8(summary), findings=tuple(kept), output=output
    )


def _valid_utf8(text: str) -> str:
    """Replace surrogates: a file's name need not be UTF-8, but a message must be."""
    return text.encode(errors="replace").decode()
