"""Leftovers: duplicates that a worker writes after losing its claim, since a forge checks no fencing token.

Not cleared up are a repeated reply in a review thread, a repeated comment where no workflow exists, an out-of-date
report or check, and anything from a worker that dies between its late write and its next word with the database.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from policy.forge_state.markers import marker_of
from policy.forge_state.routing import branch_key, job_key
from policy.model.forge import Comment, Pull
from policy.model.workflow import Workflow


def duplicate_comments(workflow: Workflow, comments: Sequence[Comment]) -> list[int]:
    """The ids of this workflow's surplus comments. For each marker the recorded one stays, or else the first."""
    reported = workflow.reported
    recorded = (reported.status_comment, reported.notice and reported.notice.comment)
    by_marker = defaultdict(list)
    for comment in sorted(comments, key=lambda each: (each.id not in recorded, each.id)):
        if (marker := marker_of(comment)) and marker.startswith((f"{workflow.id}:", "reply:")):
            by_marker[marker].append(comment.id)
    return [id for ids in by_marker.values() for id in ids[1:]]


def is_duplicate_pull(workflow: Workflow, pull: Pull) -> bool:
    """Whether a pull request from the task branch is surplus. An older one may have been reopened on purpose."""
    return workflow.pull is not None and pull.number > workflow.pull.number


def is_superseded(workflow: Workflow, others: Iterable[Workflow]) -> bool:
    """Whether the label, the branch and its pull request now belong to another workflow."""
    branch, job = branch_key(workflow), job_key(workflow)
    return workflow.ended and any(
        branch_key(other) == branch or (job and job_key(other) == job) for other in others
    )
