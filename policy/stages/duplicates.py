"""The `duplicates` stages: before planning and before the first push, look for other work that closes the issue."""

import re
from collections.abc import Sequence

from policy.days import DAY
from policy.gates.outcome import has_passed_gates
from policy.model.forge import Duplicate
from policy.model.holds import Hold, Reason
from policy.model.steps import Step
from policy.model.workflow import Decision, Stage, Workflow

SEARCHED_SECONDS = 365 * DAY
"""Older commits take long to search, and their numbers may be those of another tracker."""
_KEYWORD = r"\b(?:clos(?:e[sd]?|ing)|fix(?:e[sd]|ing)?|resolv(?:e[sd]?|ing)):?\s+(?:issues?\s+)?"


def before_planning(workflow: Workflow, now: float) -> Decision | None:
    return _search(workflow) if workflow.brief is None and workflow.planning.plan is None else None


def before_pushing(workflow: Workflow, now: float) -> Decision | None:
    return _search(workflow) if workflow.should_push and has_passed_gates(workflow) else None


BEFORE_PLAN, BEFORE_PUSH = Stage(before_planning), Stage(before_pushing)


def _search(workflow: Workflow) -> Step | None:
    """Search once for each revision, but not once work of ours is pushed or merged, which the search would find."""
    if not workflow.cited_issue or workflow.publication.pushed or workflow.subject.is_follow_up:
        return None
    return Step.FIND_DUPLICATES if workflow.duplicates.searched_at != workflow.engine.revisions_made else None


def closes(message: str, issue: int, issue_url: str | None) -> bool:
    """Whether a commit message says that it closes the issue. A revert only quotes that."""
    names = "|".join(map(re.escape, filter(None, (f"#{issue}", issue_url))))
    found = re.search(rf"{_KEYWORD}(?:#\d+(?:,|,? and) +)*(?:{names})\b", message, re.IGNORECASE)
    return found is not None and not message.startswith("Revert ")


def with_duplicates(workflow: Workflow, found: Sequence[Duplicate], *, was_refused: bool = False) -> Workflow:
    """A person is asked about each only once."""
    known = workflow.duplicates.known
    new = tuple(each for each in found if each.id not in known)
    workflow = workflow.with_duplicates(
        searched_at=workflow.engine.revisions_made,
        new=new,
        known=(*known, *(each.id for each in new)),
        was_refused=was_refused,
    )
    return workflow.stopped_by(Hold(Reason.DUPLICATE)) if new else workflow
