"""Loads and saves one workflow's row inside a transaction."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import get_args

from sqlalchemy import ColumnElement, Select, bindparam, case, delete, insert, select, update
from sqlalchemy.exc import IntegrityError

from policy.engine.decide import stop_note
from policy.errors import Refused
from policy.forge_state.refresh import wakes_on
from policy.forge_state.routing import branch_key, job_key, red_base_of, routes_to
from policy.model.events import Topic
from policy.model.family import ChildRelation
from policy.model.request import Relation
from policy.model.status import needs_person, status_of
from policy.model.workflow import Note, Workflow
from policy.people.audit import acts_in
from policy.people.notifications import new_occasion
from state.dispatch.jobs import Job
from state.errors import Fenced, Missing
from state.sql.tables import revisions, routes, workflows
from state.transaction import Transaction
from state.workflow import audit, merges, notifications, timeline
from state.workflow.documents import REVISION, WORKFLOW


@dataclass(frozen=True, slots=True)
class Row:
    """A stored workflow, the topics of the events that it has not yet seen, and its two fencing tokens."""

    workflow: Workflow
    signals: Topic
    fence: int
    task_fence: int


parse, dump = WORKFLOW.parse, WORKFLOW.dump

_THIS = workflows.c.id == bindparam("this")
_LOAD = select(*workflows.c["document", "signals", "fence", "task_fence"]).where(_THIS).with_for_update()
_LOCK = select(workflows.c.task_fence).where(_THIS).with_for_update()
_SAVE = update(workflows).where(_THIS)
IS_SPAWNED = workflows.c.relation.in_(get_args(ChildRelation))


def with_descendants(*ids: str) -> Select[str]:
    """Selects these ids, and those of the workflows that they spawned, at any depth."""
    found = select(workflows.c.id).where(workflows.c.id.in_(ids)).cte(recursive=True, nesting=True)
    children = select(workflows.c.id).join(found, workflows.c.parent_id == found.c.id).where(IS_SPAWNED)
    return select(found.union_all(children).c.id)


def is_child_of(relation: Relation, *parents: str) -> ColumnElement[bool]:
    return workflows.c.parent_id.in_(parents) & (workflows.c.relation == relation)


def parent_if(relation: Relation) -> ColumnElement[str | None]:
    """The parent's id, or null if the workflow has no parent of that relation."""
    return case((workflows.c.relation == relation, workflows.c.parent_id))


def load(transaction: Transaction, id: str) -> Row:
    row = transaction.connection.execute(_LOAD, {"this": id}).first()
    if row is None:
        raise Missing(id)
    return Row(parse(row.document), Topic(row.signals), row.fence, row.task_fence)


def peek(transaction: Transaction, id: str) -> Workflow:
    """Read another workflow without locking it, which could deadlock."""
    query = select(workflows.c.document).where(workflows.c.id == id)
    return parse(transaction.connection.execute(query).scalar_one())


def lock(transaction: Transaction, id: str) -> int:
    """Lock the row, and return its task's fence. Events are added under this lock, to commit in id order."""
    task_fence: int | None = transaction.connection.scalar(_LOCK, {"this": id})
    if task_fence is None:
        raise Missing(id)
    return task_fence


def check_fence(held: int, current: int) -> None:
    if held != current:
        raise Fenced


def save(
    transaction: Transaction, before: Workflow | None, after: Workflow, **columns: float | str | None
) -> Workflow:
    """Write the row, and what follows from the change: routes, the revision, milestones and events."""
    stop = stop_note(before, after)
    notes = (*after.notes, stop) if stop else after.notes
    after = replace(after, notes=())
    values = {**_columns(after, transaction.now), **columns}
    if before is None or before.ended != after.ended:
        values["ended_at"] = transaction.now if after.ended else None
    try:
        if before is None:
            transaction.connection.execute(insert(workflows), {"id": after.id, **values})
        else:
            transaction.connection.execute(_SAVE, {"this": after.id, **values})
    except IntegrityError as error:
        raise Refused(f"Another workflow is at work on {_taken(after, error)}; stop it first.") from error
    _save_routes(transaction, before, after)
    _save_revision(transaction, before, after)
    old_task, task = before and before.task and before.task.number, after.task and after.task.number
    if old_task and task != old_task:
        timeline.settle_running(transaction, after.id, "cancelled")
    _save_records(transaction, before, after, notes)
    for note in notes:
        timeline.add_note(transaction, after.id, note)
    if before is None or (status_of(before), before.reason) != (status_of(after), after.reason):
        timeline.add_event(transaction, after.id, "status", status_of(after).value)
        logged = {name: values[name] for name in ("issue", "status", "reason")}
        transaction.status_logs.append({"workflow": after.id, "place": values["repo_key"], **logged})
    if task and task != old_task:
        transaction.due[Job("task", after.id)] = 0
    transaction.changed.add(after.id)
    return after


def _taken(workflow: Workflow, error: IntegrityError) -> str:
    subject = workflow.subject
    if workflows.c.live_issue.name in str(error.orig) and (subject.issue or subject.pull):
        return f"issue #{subject.issue}" if subject.issue else f"pull request #{subject.pull}"
    return (
        f"the branch {subject.branch}" if workflows.c.live_branch.name in str(error.orig) else "the same job"
    )


def save_and_wake(
    transaction: Transaction, before: Workflow | None, after: Workflow, **more: int
) -> Workflow:
    transaction.due[Job("workflow", after.id)] = 0
    return save(transaction, before, after, due_at=0, **more)


def _columns(workflow: Workflow, now: float) -> dict[str, object]:
    subject, request, parent = workflow.subject, workflow.request, workflow.parent
    repo_key = subject.repo_key
    return {
        "created_at": workflow.created_at,
        "updated_at": now,
        "repo_key": repo_key,
        "storage_key": subject.storage_key,
        "title": request.title,
        "user_key": workflow.user_key,
        "actor": request.actor.casefold(),
        "pipeline": request.pipeline,
        "model": (main.model or main.name) if (main := request.agents.get("main")) else "",
        "status": status_of(workflow).value,
        "reason": workflow.reason.value if workflow.reason else None,
        "needs_person": needs_person(workflow),
        "issue": subject.issue,
        "pull": workflow.pull.number if workflow.pull else subject.pull,
        "head": workflow.publication.pushed,
        "base_branch": workflow.base.branch if workflow.base else None,
        "red_base": red_base_of(workflow),
        "parent_id": parent and parent.id,
        "relation": parent and parent.relation,
        "position": parent.position if parent else 0,
        "live_issue": f"{repo_key} {job}" if (job := job_key(workflow)) and not workflow.ended else None,
        "live_branch": None if workflow.ended else f"{repo_key} {branch_key(workflow)}",
        "has_slot": workflow.engine.has_slot,
        "has_merge_lock": workflow.engine.has_merge_lock,
        "task": workflow.task.number if workflow.task else None,
        "is_paused": workflow.is_paused,
        "listens": wakes_on(workflow).value,
        "document": dump(workflow),
    }


def _save_records(
    transaction: Transaction, before: Workflow | None, after: Workflow, notes: Sequence[Note]
) -> None:
    """Write what the change means for the audit log, the insights and the notifications."""
    audit.record(transaction, after, acts_in(before, after, notes))
    if before and not before.is_merged and after.is_merged:
        merges.record(transaction, after)
    if occasion := new_occasion(before, after):
        notifications.enqueue(transaction, after, occasion)


def _save_routes(transaction: Transaction, before: Workflow | None, after: Workflow) -> None:
    """An ended workflow does not get back the routes that a later one has taken over, unless it is reopened."""
    had, wanted = routes_to(before) if before else {}, routes_to(after)
    if before and before.ended == after.ended and had == wanted:
        return
    statement = delete(routes).where(routes.c.workflow_id == after.id).returning(routes.c.address)
    stored = set(transaction.connection.scalars(statement))
    if before and before.ended and after.ended:
        was, now = before.subject.repo_key, after.subject.repo_key
        taken_over = {now + address.removeprefix(was) for address in had.keys() - stored}
        wanted = {address: topics for address, topics in wanted.items() if address not in taken_over}
    if rows := [{"address": at, "topics": topics.value} for at, topics in wanted.items()]:
        transaction.connection.execute(insert(routes).values(workflow_id=after.id), rows)


def _save_revision(transaction: Transaction, before: Workflow | None, after: Workflow) -> None:
    """A revision moves to its own row, with its evidence, when it stops being the current one."""
    old = before.revision if before else None
    if old and (after.revision is None or after.revision.number != old.number):
        row = {"workflow_id": after.id, "number": old.number, "document": REVISION.dump(old)}
        transaction.connection.execute(transaction.database.insert_if_new(revisions), row)
