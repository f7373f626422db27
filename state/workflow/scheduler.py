"""Grants slots and merge locks, in the same transaction that asked for one or freed one."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, select, true

from policy.engine.scheduling import (
    Caps,
    Contender,
    counts_as_unreviewed,
    grant_merge_locks,
    grant_slots,
    granted,
)
from policy.model.holds import Reason
from policy.model.status import Status
from policy.model.workflow import require
from state.sql.tables import workflows
from state.transaction import Transaction
from state.workflow import rows

Rows = Sequence[Row[*tuple[Any, ...]]]


def grant(transaction: Transaction, caps: Caps | None) -> list[str]:
    if caps is None:
        return []
    transaction.lock_all_workflows()
    chosen = _slots(transaction, caps) + _merge_locks(transaction)
    for id in chosen:
        workflow = rows.load(transaction, id).workflow
        rows.save_and_wake(transaction, workflow, granted(workflow))
    return chosen


def _slots(transaction: Transaction, caps: Caps) -> list[str]:
    holders = _where(transaction, workflows.c.has_slot == true())
    if len(holders) >= caps.workflows:
        return []
    waiting = [*_out_of_backlog(transaction), *_waiting(transaction, Reason.QUEUED)]
    batches = {row.batch for row in waiting if row.batch}
    siblings = _where(transaction, rows.is_child_of("batch", *batches)) if batches else []
    return grant_slots(_contenders(holders), _contenders(waiting, siblings), caps)


def _out_of_backlog(transaction: Transaction) -> Rows:
    """The oldest workflows that `max_unreviewed` held back, as many as there are places for now."""
    by_repository = defaultdict(list)
    for row in _waiting(transaction, Reason.REVIEW_BACKLOG):
        by_repository[row.repo_key].append(row)
    released = []
    for repo_key, held in by_repository.items():
        limit = require(rows.load(transaction, held[0].id).workflow.preparation.backlog).limit
        released += held[: free_places(transaction.connection, repo_key, limit)]
    return released


def free_places(connection: Connection, repo_key: str, limit: int, *, besides: str = "") -> int:
    """How many more unreviewed pull requests the repository may have."""
    has_begun = workflows.c.base_branch.is_not(None) | (workflows.c.has_slot == true())
    is_live = (workflows.c.repo_key == repo_key) & workflows.c.ended_at.is_(None)
    documents = connection.scalars(
        select(workflows.c.document).where(is_live, has_begun, workflows.c.id != besides)
    )
    return max(limit - sum(counts_as_unreviewed(rows.parse(each)) for each in documents), 0)


def _merge_locks(transaction: Transaction) -> list[str]:
    waiting = _waiting(transaction, Reason.MERGE_LOCK)
    holders = _where(transaction, workflows.c.has_merge_lock == true()) if waiting else []
    return grant_merge_locks(_contenders(holders), _contenders(waiting))


def _contenders(found: Rows, siblings: Rows = ()) -> list[Contender]:
    return [
        Contender(
            id=row.id,
            user=row.user_key,
            repository=row.repo_key,
            base_branch=row.base_branch,
            earlier_in_batch=tuple(
                Status(each.status)
                for each in siblings
                if each.batch == row.batch and each.position < row.position
            ),
        )
        for row in found
    ]


def _waiting(transaction: Transaction, reason: Reason) -> Rows:
    """The rows are locked, so that nothing is granted to a workflow that is being stopped."""
    return _where(transaction, (workflows.c.reason == reason.value) & ~workflows.c.is_paused, lock=True)


def _where(transaction: Transaction, condition: ColumnElement[bool], *, lock: bool = False) -> Rows:
    columns = workflows.c["id", "user_key", "repo_key", "base_branch", "position", "status", "created_at"]
    query = select(*columns, rows.parent_if("batch").label("batch")).where(condition)
    found = transaction.connection.execute(query.with_for_update() if lock else query).all()
    # Sorted here: ORDER BY would tempt the database to walk its index of all workflows.
    return sorted(found, key=lambda row: (row.created_at, row.position))
