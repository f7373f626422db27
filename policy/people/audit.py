"""Chooses what the audit log keeps of a change to a workflow: who did what, but none of the work's text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from policy.model.workflow import Note, Workflow
from policy.text.outbound import clip

US = "mergewright"
MAX_DETAIL = 500


@dataclass(frozen=True, slots=True, kw_only=True)
class Act:
    """Something that a person did to a workflow, or a merge."""

    actor: str
    action: str
    by_operator: bool = False
    """The actor held the admin token or used the command line, and so is no account on the forge."""
    detail: str = ""


def acts_in(before: Workflow | None, after: Workflow, notes: Sequence[Note]) -> Iterator[Act]:
    request = after.request
    if before is None and not after.forked_from:
        mode = request.mode.value if request.mode else ""
        detail = f"For {after.parent.id}" if after.parent and after.is_child else mode
        # Where the policy starts work, the request names the pull request's author, who asked for nothing.
        actor = US if request.by_policy else request.actor
        yield Act(actor=actor, action="start", by_operator=request.by_operator, detail=detail)
    for note in notes:
        if note.by and note.kind in ("control", "feedback") and not note.is_passed_on:
            is_control = note.kind == "control"
            yield Act(
                actor=note.by,
                action=note.title.replace(" ", "_") if is_control else "feedback",
                by_operator=note.by_operator,
                detail=clip(note.text, MAX_DETAIL) if is_control else "",
            )
    if before and after.is_merged and not before.is_merged and after.publication.pushed:
        merger = after.pull and after.pull.merged_by
        yield Act(actor=merger or US, action="merged", detail=after.merging.merge_commit or "")
