"""Which waiting workflows get a slot, to run tasks, or a base branch's merge lock."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from policy.forge_state.review_requests import is_reviewed, opens_pull
from policy.gates.outcome import is_held_by_flags
from policy.model.holds import Reason, ReasonKind
from policy.model.status import Status, status_of
from policy.model.steps import Step
from policy.model.workflow import Workflow

LETS_BATCH_GO_ON = (Status.COMPLETED, Status.FAILED, Status.WAITING)


@dataclass(frozen=True, slots=True, kw_only=True)
class Caps:
    """The most slots that may be in use at once."""

    workflows: int
    per_user: int
    per_repository: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Contender:
    """A workflow as the scheduler sees it."""

    id: str
    user: str
    repository: str
    base_branch: str | None = None
    """None until the work has begun."""
    earlier_in_batch: tuple[Status, ...] = ()


def waits_for_scheduler(workflow: Workflow) -> bool:
    return workflow.reason is not None and workflow.reason.kind is ReasonKind.SCHEDULER


def counts_as_unreviewed(workflow: Workflow) -> bool:
    """Whether it takes one of `max_unreviewed` places. Work that is on its way to a pull request takes one too."""
    if workflow.ended or workflow.is_merged or is_reviewed(workflow) or not opens_pull(workflow):
        return False
    if workflow.base is None:
        return workflow.engine.has_slot
    hold, rules = workflow.hold, workflow.observed.rules
    waits_for_person = workflow.is_paused or (hold is not None and hold.needs_person)
    if workflow.should_merge and not (rules and rules.required_reviews) and not is_held_by_flags(workflow):
        return workflow.pull is not None and waits_for_person
    if workflow.engine.step is Step.OPEN_PULL:
        return True  # Its last hold is kept until the next, and others must see that it is taking a place.
    is_under_way = hold is None or hold.reason is Reason.QUEUED or hold.reason.kind is ReasonKind.TIMER
    return workflow.pull is not None or (workflow.should_push and is_under_way and not waits_for_person)


def needs_rescheduling(before: Workflow, after: Workflow) -> bool:
    """Whether this change to one workflow asks for a slot or lock, frees one, or lets a batch go on."""
    has_changed = (before.reason, before.is_paused) != (after.reason, after.is_paused)
    return (
        (waits_for_scheduler(after) and has_changed)
        or before.engine.has_slot > after.engine.has_slot
        or counts_as_unreviewed(before) > counts_as_unreviewed(after)
        or before.engine.has_merge_lock > after.engine.has_merge_lock
        or (after.batch is not None and status_of(before) is not status_of(after))
    )


def granted(workflow: Workflow) -> Workflow:
    """Give the workflow the slot or the lock that it waits for."""
    if workflow.reason in (Reason.QUEUED, Reason.REVIEW_BACKLOG):
        return workflow.with_preparation(backlog=None).with_engine(hold=None, has_slot=True)
    if workflow.reason is Reason.MERGE_LOCK:
        return workflow.with_engine(hold=None, has_merge_lock=True)
    return workflow


def grant_slots(holders: Sequence[Contender], waiting: Sequence[Contender], caps: Caps) -> list[str]:
    """`waiting` is oldest first. The repository with the fewest slots goes next, and begun work before new."""
    by_user = Counter(each.user for each in holders)
    by_repository = Counter(each.repository for each in holders)
    chosen: list[str] = []

    def may_run(each: Contender) -> bool:
        is_next = each.base_branch or all(status in LETS_BATCH_GO_ON for status in each.earlier_in_batch)
        has_room = by_user[each.user] < caps.per_user and by_repository[each.repository] < caps.per_repository
        return bool(is_next) and has_room

    ready = list(waiting)
    while len(holders) + len(chosen) < caps.workflows and (ready := list(filter(may_run, ready))):
        best = min(ready, key=lambda each: (by_repository[each.repository], each.base_branch is None))
        ready.remove(best)
        chosen.append(best.id)
        by_user[best.user] += 1
        by_repository[best.repository] += 1
    return chosen


def grant_merge_locks(holders: Sequence[Contender], waiting: Sequence[Contender]) -> list[str]:
    """Merge one pull request at a time for each base branch, since each merge outdates the others' CI."""
    taken = {(each.repository, each.base_branch) for each in holders}
    oldest = {(each.repository, each.base_branch): each.id for each in reversed(waiting)}
    return [id for branch, id in oldest.items() if branch not in taken]
