"""Chooses what a review of a pull request says. People stop reading a reviewer that is often wrong, or repeats."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from hashlib import sha256

from policy.config.gate_names import GateName
from policy.config.keys import RESERVED_NAMES
from policy.forge_state.markers import marker_of
from policy.gates.findings import flag
from policy.gates.outcome import answered_flags
from policy.model.evidence import GateResult, GateState, ReproductionMark
from policy.model.forge import Person, ReviewThread
from policy.model.pull_review import Remark, ReviewOutcome
from policy.model.results import Finding, cited_path
from policy.model.revision import Revision
from policy.model.workflow import Workflow, require
from policy.text.diff_lines import DiffLines
from policy.text.inbound import visible_text

MAX_REMARKS = 8
MAX_NOTES = 5
"""How many of those may be other than blockers."""
MAX_SAID = 200
MAX_MESSAGE = 1500
MAX_SUGGESTED_LINES = 10
SAME_WORDS = 0.8
LIMITS_ON_AGENTS = (
    GateName.NON_EMPTY,
    GateName.FORBIDDEN_PATHS,
    GateName.SIZE,
    GateName.ESCAPE,
    GateName.APPROVAL,
)
"""The gates that bound what an agent may do unasked. A person may do all that, so a review only mentions them."""
_MARKER = "finding:"


def choose(workflow: Workflow, lines: DiffLines, changed: DiffLines | None) -> ReviewOutcome:
    """`lines` are those of the whole diff, and `changed` those of the diff since our last review, if there was one."""
    revision, said = require(workflow.revision), require(workflow.pull_review.earlier).said
    candidates = [*_from_gates(workflow, lines), *_from_reviewer(revision, lines)]
    new: list[Remark] = []
    standing, dismissed, left_out = [], 0, len(_refuted(revision))
    for each in _distinct(candidates):
        if earlier := [old for old in said if _repeats(each, old)]:
            if each.is_blocker and any(old.is_dismissed for old in earlier):
                dismissed += not each.gate
            elif each.is_blocker:
                standing.append(each)
        elif _deserves_saying(each, changed) and _has_room(each, new):
            new.append(each)
        elif not each.gate:
            left_out += 1
    return ReviewOutcome(
        remarks=tuple(new),
        standing=tuple(standing),
        failed_gates=tuple(gate.name for gate in revision.gates or () if is_blocking(gate)),
        has_run_commands=any(
            gate.name not in RESERVED_NAMES or gate.name == GateName.SETUP for gate in revision.gates or ()
        ),
        dismissed_blockers=dismissed,
        left_out=left_out,
    )


def is_blocking(gate: GateResult) -> bool:
    """Whether a gate counts as a blocker. Proof does not, since only the title says that the change is a fix."""
    return gate.state is GateState.FAILED and gate.name not in (*LIMITS_ON_AGENTS, GateName.PROOF)


def _from_gates(workflow: Workflow, lines: DiffLines) -> Iterator[Remark]:
    """The summary has each gate that spoke. A finding also gets a comment, unless the reviewer has accepted it."""
    accepted = [each for each, answer in answered_flags(workflow) if answer and answer.verdict == "met"]
    for gate in require(workflow.revision).gates or ():
        has_spoken = not gate.passed and gate.name not in LIMITS_ON_AGENTS
        for each in gate.findings if has_spoken else gate.flags:
            if each not in accepted and (place := _place(lines, each.path, each.line)):
                finding = _with_severity(each, is_blocking(gate) and each.severity == "blocker")
                yield Remark(finding=finding, gate=gate.name, place=place)


def _from_reviewer(revision: Revision, lines: DiffLines) -> Iterator[Remark]:
    """A blocker is one whose command fails with the change and passes without it."""
    runs = {each.finding: each for each in revision.reproductions if not each.is_earlier}
    for each in revision.reviewer.findings if revision.reviewer else ():
        if each not in _refuted(revision):
            run = runs.get(each)
            is_reproduced = run is not None and run.mark is ReproductionMark.REPRODUCED
            finding = _on_diff(_with_severity(each, is_reproduced and each.severity == "blocker"), lines)
            yield Remark(
                finding=finding if is_reproduced else finding.model_copy(update={"command": None}),
                place=_place(lines, finding.path, finding.end_line or finding.line),
                evidence=run.output if run and is_reproduced else "",
            )
    for run in revision.reproductions:
        if run.is_earlier and run.mark is ReproductionMark.REPRODUCED:
            yield Remark(finding=run.finding.model_copy(update={"line": None}), evidence=run.output)


def _refuted(revision: Revision) -> list[Finding]:
    runs = (each for each in revision.reproductions if not each.is_earlier)
    return [each.finding for each in runs if each.mark is ReproductionMark.NOT_REPRODUCED]


def _with_severity(finding: Finding, is_blocker: bool) -> Finding:
    severity = "blocker" if is_blocker else "minor"
    return finding.model_copy(update={"severity": severity, "message": finding.message[:MAX_MESSAGE]})


def _on_diff(finding: Finding, lines: DiffLines) -> Finding:
    """Keep a suggestion only if it is small, changes something, and replaces lines that the diff shows."""
    path, first = cited_path(finding), finding.line or 0
    numbers = range(first, (finding.end_line or first) + 1)[: MAX_SUGGESTED_LINES + 1]
    old = [lines[path, number].text for number in numbers if (path, number) in lines]
    text = finding.suggestion and finding.suggestion.replace("\r\n", "\n").removesuffix("\n")
    is_small = 0 < len(old) == len(numbers) <= MAX_SUGGESTED_LINES
    is_short = text and text.count("\n") < MAX_SUGGESTED_LINES and len(text) <= MAX_MESSAGE
    if is_small and is_short and text != "\n".join(old):
        return finding.model_copy(update={"path": path, "suggestion": text})
    return finding.model_copy(update={"path": path or None, "suggestion": None, "end_line": None})


def _place(lines: DiffLines, path: str | None, number: int | None) -> str | None:
    """Hash a line of the diff, with the one above it, since lines such as `return None` are many."""
    if path is None or number is None or (path, number) not in lines:
        return None
    return _digest(
        path, *(lines[path, each].text.strip() for each in (number - 1, number) if (path, each) in lines)
    )


def _deserves_saying(remark: Remark, changed: DiffLines | None) -> bool:
    """Whether to post a remark. A note must be on a changed line, but a change can cause a blocker anywhere."""
    finding = remark.finding
    is_in_news = changed is None or (finding.path, finding.line) in changed
    return remark.is_blocker or (remark.place is not None and is_in_news)


def _has_room(remark: Remark, chosen: Sequence[Remark]) -> bool:
    """Whether the limits allow one more remark. A reproduced blocker always fits, since there are few."""
    if remark.is_blocker and not remark.gate:
        return True
    return len(chosen) < MAX_REMARKS and (
        remark.is_blocker or sum(not each.is_blocker for each in chosen) < MAX_NOTES
    )


def _distinct(remarks: Sequence[Remark]) -> Iterator[Remark]:
    """One review says each thing once, and has one note on a line."""
    seen: set[object] = set()
    for each in sorted(remarks, key=lambda each: (not each.is_blocker, each.gate is not None)):
        finding = each.finding
        keys = {finding.command, finding.message, None if each.is_blocker else each.place} - {None}
        if seen.isdisjoint(keys):
            yield each
            seen |= {*keys, each.place}


def _repeats(new: Remark, old: Remark) -> bool:
    """Whether a remark was made before. A model rewords, so for a note the same line is enough."""
    if new.finding.command and new.finding.command == old.finding.command:
        return True
    if new.finding.path != old.finding.path:
        return False
    is_on_same_line = new.place is not None and new.place == old.place
    if is_on_same_line and (not new.is_blocker or (old.is_blocker and old.is_dismissed)):
        return True
    words = [re.findall(r"\w+", each.finding.message.casefold()) for each in (new, old)]
    return SequenceMatcher(None, words[0], words[1], autojunk=False).ratio() >= SAME_WORDS


def marker_for(remark: Remark) -> str:
    return f"{_MARKER}{remark.place}:{_digest(remark.finding.message)}"


def said_before(
    stored: Sequence[Remark],
    threads: Sequence[ReviewThread],
    trusted: Collection[Person],
    lines: DiffLines,
    redact: Callable[[str], str],
) -> tuple[Remark, ...]:
    """Our stored remarks, and the threads of ours and of trusted people.

    One that is deleted, or that a trusted person has resolved, is dismissed. An author can resolve threads too.
    """
    threads = [each for each in threads if each.comments]
    dismissed = [each for each in threads if each.resolved and each.resolved_by in trusted]
    # Gitea makes one thread of a review's comments on one line.
    open_markers = {
        marker_of(comment) for each in threads if each not in dismissed for comment in each.comments
    }
    said = [
        replace(
            each, evidence="", is_dismissed=each.place is not None and marker_for(each) not in open_markers
        )
        for each in stored
    ]
    known = set(map(marker_for, stored))
    for thread in threads:
        first, marker = thread.comments[0], marker_of(thread.comments[0]) or ""
        is_ours = marker.startswith(_MARKER)
        text = redact(visible_text(first.body)).strip()[:MAX_MESSAGE]
        if text and marker not in known and (is_ours or first.author in trusted):
            place = marker.split(":")[1] if is_ours else _place(lines, thread.path, thread.line)
            finding = _with_severity(flag(text, thread.path, thread.line), text.startswith("**Blocker"))
            said.append(Remark(finding=finding, place=place, is_dismissed=is_ours and thread in dismissed))
    return tuple(said[-MAX_SAID:])


def _digest(*parts: str) -> str:
    return sha256("\n".join(parts).encode(errors="replace")).hexdigest()[:12]
