"""The audit log. A line is written in the transaction of the act that it records, and is never erased."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

from sqlalchemy import Row, insert, select

from policy.model.workflow import Workflow
from policy.people.audit import Act
from state.sql.tables import audit
from state.transaction import StorePart, Transaction
from state.workflow.timeline import storable


def record(transaction: Transaction, workflow: Workflow, acts: Iterable[Act]) -> None:
    subject = workflow.subject
    shared = {
        "at": transaction.now,
        "workflow_id": workflow.id,
        "repo_key": subject.repo_key,
        "issue": subject.issue,
        "pull": workflow.pull.number if workflow.pull else subject.pull,
    }
    if rows := [{**shared, **asdict(act), "detail": storable(act.detail)} for act in acts]:
        transaction.connection.execute(insert(audit), rows)


class AuditLog(StorePart):
    """Reads the audit log."""

    async def page(self, since: float, after: int, limit: int) -> Sequence[Row[Any]]:
        """Return the lines from the time `since` whose id is above `after`, oldest first."""
        query = select(audit).where(audit.c.at >= since, audit.c.id > after)
        return await self._transactions.rows(query.order_by(audit.c.id).limit(limit))
