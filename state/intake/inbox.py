"""Stores webhook deliveries before they are acknowledged, and wakes their workflows in the same transaction."""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, bindparam, case, select, update

from policy.forge_state.routing import addresses_of, needs_handling
from policy.model.events import ForgeEvent, Topic
from state.dispatch.jobs import Job
from state.sql.tables import deliveries, labellings, routes, workflows
from state.transaction import Transaction, Transactions
from state.workflow.creation import consume_request
from state.workflow.documents import FORGE_EVENT
from state.workflow.repositories import repo_keys_by_id

ADDRESSES_AT_ONCE = 5000
LINGER_SECONDS = 0.001

_ROUTES = select(routes).where(routes.c.address.in_(bindparam("addresses", expanding=True)))
_IS_LISTENING = workflows.c.listens.bitwise_and(bindparam("topics")) != 0
_SIGNAL = (
    update(workflows)
    .where(workflows.c.id.in_(bindparam("ids", expanding=True)))
    .values(
        signals=workflows.c.signals.bitwise_or(bindparam("topics")),
        due_at=case((_IS_LISTENING, 0), else_=workflows.c.due_at),
    )
    .returning(workflows.c.id, workflows.c.due_at)
)


@dataclass(frozen=True, slots=True)
class PendingDelivery:
    """A stored delivery that still has to be handled."""

    item: ForgeEvent
    tries: int
    received_at: float
    refusal: str | None
    """The forge's error that keeps this label from starting a workflow."""


@dataclass(frozen=True, slots=True)
class LiveWorkflow:
    """The workflow that is open on an issue. It is at rest if no wake-up is pending."""

    id: str
    is_at_rest: bool


class Inbox:
    """Stores deliveries, and answers the queries that handling one needs."""

    def __init__(self, transactions: Transactions) -> None:
        self._transactions = transactions
        self._next_batch: tuple[list[ForgeEvent], asyncio.Task[None]] | None = None
        self._last_batch: tuple[list[ForgeEvent], asyncio.Task[None]] | None = None

    async def deliver(self, item: ForgeEvent) -> None:
        """Store an item. Items that arrive during a commit are batched into one set of statements."""
        if self._next_batch is None or self._next_batch[1].done():
            items: list[ForgeEvent] = []
            self._next_batch = items, asyncio.create_task(self._store(items))
        items, stored = self._next_batch
        items.append(item)
        await asyncio.shield(stored)

    async def _store(self, items: list[ForgeEvent]) -> None:
        if self._last_batch and not self._last_batch[1].done():
            await asyncio.wait([self._last_batch[1]])
            if len(self._last_batch[0]) > 1:
                # In a burst, the senders that were just answered send again at once, and can join this batch.
                await asyncio.sleep(LINGER_SECONDS)
        self._last_batch, self._next_batch = self._next_batch, None
        await self._transactions.write(lambda transaction: deliver(transaction, items))

    async def pending(self, id: str) -> PendingDelivery | None:
        due = deliveries.c.due_at <= self._transactions.clock()
        return next(iter(await self._pending(deliveries.c.id == id, due)), None)

    async def refused_labels(self, repo_keys: Collection[str] | None) -> list[PendingDelivery]:
        """Return one refused delivery for each issue in these repositories, or in any if None."""
        found = await self._pending(deliveries.c.due_at >= 0, deliveries.c.refusal.is_not(None))
        issues = {(one.item.repo_key, one.item.issue): one for one in found}
        return [one for (repo_key, _), one in issues.items() if repo_keys is None or repo_key in repo_keys]

    async def _pending(self, *conditions: ColumnElement[bool]) -> list[PendingDelivery]:
        query = select(*deliveries.c["document", "tries", "received_at", "refusal"]).where(*conditions)
        rows = await self._transactions.rows(query)
        return [PendingDelivery(FORGE_EVENT.parse(document), *rest) for document, *rest in rows]

    async def mark_handled(
        self, id: str, *, again_at: float | None = None, refusal: str | None = None
    ) -> None:
        def work(transaction: Transaction) -> None:
            values = {"due_at": again_at, "tries": deliveries.c.tries + 1, "refusal": refusal}
            transaction.connection.execute(update(deliveries).where(deliveries.c.id == id).values(values))
            if again_at is not None:
                transaction.due[Job("delivery", id)] = again_at

        await self._transactions.write(work)

    async def target_workflow(self, item: ForgeEvent) -> str | None:
        """Return the workflow that takes the commands in this item's conversation."""

        def work(connection: Connection) -> str | None:
            addresses = addresses_of(item, repo_keys_by_id(connection, [item]))
            found = connection.execute(_ROUTES, {"addresses": addresses}).all()
            return next((route.workflow_id for route in found if route.topics & Topic.COMMENTS), None)

        return await self._transactions.read(work)

    async def live_workflow(self, repo_key: str, issue: int) -> LiveWorkflow | None:
        query = select(*workflows.c["id", "due_at"]).where(workflows.c.live_issue == f"{repo_key} {issue}")
        row = await self._transactions.read(lambda connection: connection.execute(query).first())
        return LiveWorkflow(row.id, row.due_at != 0) if row else None

    async def is_request_consumed(self, request_key: str) -> bool:
        query = select(labellings.c.id).where(labellings.c.id == request_key)
        return bool(await self._transactions.scalars(query))

    async def consume_request(self, request_key: str, item: ForgeEvent) -> None:
        await self._transactions.write(lambda transaction: consume_request(transaction, request_key, item))


def deliver(transaction: Transaction, items: Sequence[ForgeEvent]) -> None:
    """Store the items and wake their workflows. A redelivery is handled once, but may wake a workflow again."""
    repo_keys = repo_keys_by_id(transaction.connection, items)
    addresses = [addresses_of(item, repo_keys) for item in items]
    listeners = _listeners(transaction, list({address for each in addresses for address in each}))
    signals: dict[str, int] = defaultdict(int)
    rows = []
    for item, its_addresses in zip(items, addresses, strict=True):
        found = [route for address in its_addresses for route in listeners.get(address, ())]
        routed = 0
        for workflow, topics in found:
            routed |= topics
            signals[workflow] |= topics & item.topics.value
        id, due_at = f"{item.forge} {item.delivery}", None
        if needs_handling(item, Topic(routed)):
            transaction.due[Job("delivery", id)] = due_at = 0
        document = FORGE_EVENT.dump(item)
        rows.append(
            {"id": id, "received_at": transaction.now, "due_at": due_at, "tries": 0, "document": document}
        )
    if rows:
        transaction.connection.execute(transaction.database.insert_if_new(deliveries), rows)
    _signal(transaction, signals)


def _listeners(transaction: Transaction, addresses: list[str]) -> dict[str, list[tuple[str, int]]]:
    listeners = defaultdict(list)
    for start in range(0, len(addresses), ADDRESSES_AT_ONCE):
        some = {"addresses": addresses[start : start + ADDRESSES_AT_ONCE]}
        for address, workflow, topics in transaction.connection.execute(_ROUTES, some):
            listeners[address].append((workflow, topics))
    return listeners


def _signal(transaction: Transaction, signals: dict[str, int]) -> None:
    if len(signals) > 1:
        transaction.lock_all_workflows()
    by_topics = defaultdict(list)
    for workflow, topics in signals.items():
        if topics:
            by_topics[topics].append(workflow)
    for topics, ids in by_topics.items():
        for id, due_at in transaction.connection.execute(_SIGNAL, {"ids": ids, "topics": topics}):
            if due_at == 0:
                transaction.due[Job("workflow", id)] = 0
