"""The outbox of notifications. One is stored with the change that it tells of, so that no crash can lose it."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, func, select, update

from policy.model.workflow import Workflow
from policy.people.notifications import GIVE_UP_SECONDS, event_of, retry_seconds
from state.dispatch.jobs import Job
from state.sql.tables import notifications
from state.transaction import StorePart, Transaction
from state.workflow.documents import WORKFLOW

TRIES_IN_A_ROW = 5
"""Then the next message gets its turn, in case the service refuses only this one."""

_IS_PENDING = notifications.c.due_at >= 0


@dataclass(frozen=True, slots=True)
class PendingNotification:
    """A message for one address, with the workflow as it was at the time."""

    id: int
    address: str
    created_at: float
    tries: int
    workflow: Workflow


def enqueue(transaction: Transaction, workflow: Workflow, occasion: str) -> None:
    repo_key = workflow.subject.repo_key
    if addresses := transaction.subscribers(repo_key, event_of(workflow)):
        shared = {"workflow_id": workflow.id, "occasion": occasion, "document": WORKFLOW.dump(workflow)}
        shared_times = {"created_at": transaction.now, "due_at": 0, "tries": 0}
        rows = [{"address": address, **shared, **shared_times} for address in addresses]
        transaction.connection.execute(transaction.database.insert_if_new(notifications), rows)
        transaction.due.update({Job("notification", address): 0 for address in addresses})


class Notifications(StorePart):
    """Hands out each address's messages in order. While an address fails, all its messages wait together."""

    async def next_for(self, address: str, only: str | None = None) -> PendingNotification | None:
        """Return the address's next message if one is due. `only` limits that to one workflow's."""
        column = notifications.c
        wanted = [_IS_PENDING, column.address == address, *([column.workflow_id == only] if only else [])]
        query = select(*column["id", "address", "created_at", "tries", "document"]).where(*wanted)

        def work(connection: Connection) -> PendingNotification | None:
            due_at = connection.scalar(select(func.min(column.due_at)).where(*wanted))
            if due_at is None or due_at > self._transactions.clock():
                return None
            row = connection.execute(query.order_by(column.tries // TRIES_IN_A_ROW, column.id).limit(1)).one()
            return PendingNotification(
                row.id, address, row.created_at, row.tries, WORKFLOW.parse(row.document)
            )

        return await self._transactions.read(work)

    async def mark_sent(self, sent: PendingNotification) -> None:
        def work(transaction: Transaction) -> None:
            _close(transaction, notifications.c.id == sent.id)
            _make_due(transaction, notifications.c.address == sent.address, 0)

        await self._transactions.write_with_retry(work)

    async def mark_failed(self, failed: PendingNotification) -> int:
        """Postpone the address's messages, and return how many are given up as too old."""
        column, tries = notifications.c, failed.tries + 1

        def work(transaction: Transaction) -> int:
            transaction.connection.execute(update(notifications).filter_by(id=failed.id).values(tries=tries))
            is_its = column.address == failed.address
            given_up = _close(transaction, is_its & (column.created_at < transaction.now - GIVE_UP_SECONDS))
            # The wait grows with the address's failures, whichever messages they met.
            failures = transaction.connection.scalar(
                select(func.sum(column.tries)).where(_IS_PENDING, is_its)
            )
            _make_due(transaction, is_its, transaction.now + retry_seconds(failures or 1))
            return given_up

        return await self._transactions.write(work)

    async def discard(self, address: str) -> int:
        return await self._transactions.write(lambda each: _close(each, notifications.c.address == address))

    async def retry_all_now(self) -> None:
        await self._transactions.write(lambda transaction: _make_due(transaction, _IS_PENDING, 0))


def _close(transaction: Transaction, which: ColumnElement[bool]) -> int:
    """The row stays, so that its occasion is not announced again."""
    statement = update(notifications).where(_IS_PENDING, which).values(due_at=None, document="")
    return transaction.connection.execute(statement).rowcount


def _make_due(transaction: Transaction, which: ColumnElement[bool], at: float) -> None:
    statement = update(notifications).where(_IS_PENDING, which).values(due_at=at)
    addresses: Sequence[str] = transaction.connection.scalars(
        statement.returning(notifications.c.address)
    ).all()
    transaction.due.update({Job("notification", address): at for address in addresses})
