"""Tells our part of a revision from the author's, for the gates of a fix to someone's pull request."""

from dataclasses import dataclass

from controller.context.step import StepContext
from policy.model.diff import FileChange
from policy.model.workflow import require


@dataclass(frozen=True, slots=True)
class Shares:
    """The two parts of a revision's change."""

    theirs: list[FileChange]
    ours: list[FileChange]
    given: str
    """The tree between the two."""
    conflicts: tuple[str, ...] = ()
    """The files that have conflict markers in `given`."""


async def shares_of(context: StepContext) -> Shares:
    """What a merge of the base brought in is neither's, but the resolution of its conflicts is ours."""
    mirror, start, ref = (
        context.mirror,
        require(context.workflow.publication.start),
        context.revision.tree_ref,
    )
    given, conflicts = start.tree, tuple[str, ...]()
    if start.merge_base != ref.merge_base:
        merge = await mirror.merge(start.parents[0], ref.merge_base)
        given, conflicts = merge.tree, merge.conflicts
    theirs, ours = await mirror.changes(ref.merge_base, given), await mirror.changes(given, ref.tree)
    return Shares(theirs, ours, given, conflicts)
