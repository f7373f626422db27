"""Queries for the page, the API and the metrics. None of them parses a workflow's document."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Select, case, func, or_, select, true

from policy.days import day_of
from policy.engine.scheduling import LETS_BATCH_GO_ON
from policy.model.holds import Reason
from policy.model.status import STATUS_BY_END, Status
from state.sql.queries import count_rows, distinct
from state.sql.tables import LIST_ORDER, charges, deliveries, events, milestones, notifications, workflows
from state.transaction import Transactions
from state.workflow.ledger import UsageTotal, usage_where
from state.workflow.rows import IS_SPAWNED, is_child_of, parent_if, with_descendants
from state.workflow.timeline import NOT_ACTIVITY, Milestone, TimelineEvent

ENDED = tuple(STATUS_BY_END.values())
OPEN = tuple(status for status in Status if status not in ENDED)
_OTHER_CASES = {"\u03c3": "\u03c2", "i": "\u0130", "\xdf": "\u1e9e"}
"""Final sigma, dotted I and capital sharp s, which `upper` and `lower` do not reach."""
_SHOWN = (
    *workflows.c["id", "title", "status", "reason", "needs_person", "is_paused", "repo_key", "issue", "pull"],
    workflows.c.base_branch,
    *workflows.c["actor", "pipeline", "relation", "position", "created_at", "updated_at", "ended_at"],
    parent_if("batch").label("batch"),
    parent_if("fork").label("forked_from"),
    case((IS_SPAWNED, workflows.c.parent_id)).label("parent"),
)


@dataclass(frozen=True, slots=True, kw_only=True)
class WorkflowFilter:
    """The conditions that the workflows in a list must meet."""

    repo_keys: Collection[str] | None = None
    """None allows every repository."""
    statuses: Collection[Status] = ()
    needs_person: bool = False
    search: str = ""
    batch: str | None = None
    forked_from: str | None = None
    families: Collection[str] = ()
    """These workflows, and all that they have spawned."""

    def conditions(self) -> list[ColumnElement[bool]]:
        column, found = workflows.c, list[ColumnElement[bool]]()
        if self.repo_keys is not None:
            found.append(column.repo_key.in_(self.repo_keys))
        if self.statuses:
            found.append(column.status.in_([status.value for status in self.statuses]))
        if self.needs_person:
            found.append(column.needs_person == true())
        if self.batch:
            found.append(is_child_of("batch", self.batch))
        if self.forked_from:
            found.append(is_child_of("fork", self.forked_from))
        if self.families:
            found.append(column.id.in_(with_descendants(*self.families)))
        return found + [_mentions(word) for word in self.search.split()]


def _mentions(word: str) -> ColumnElement[bool]:
    column, number = workflows.c, word.removeprefix("#")
    # SQLite, and PostgreSQL in some locales, know the case of ASCII letters alone.
    in_title = (
        column.title.icontains(word, autoescape=True)
        if word.isascii()
        else column.title.regexp_match("".join(map(_in_any_case, unicodedata.normalize("NFC", word))))
    )
    ways = [in_title, column.id == word.lower()]
    if number.isascii() and number.isdigit() and len(number) < 10:
        ways += [column.issue == int(number), column.pull == int(number)]
    return or_(*ways)


def _in_any_case(letter: str) -> str:
    """A pattern for the letter in each case, with its accent composed or apart."""
    cases = {letter, letter.lower(), letter.upper(), letter.casefold(), *_OTHER_CASES.get(letter.lower(), "")}
    forms = {unicodedata.normalize(form, each) for each in cases for form in ("NFC", "NFD")}
    return f"(?:{'|'.join(map(re.escape, sorted(forms)))})"


@dataclass(frozen=True, slots=True)
class WorkflowPage:
    """One page of a list: its rows, their costs by workflow id, and how many rows match in all."""

    rows: Sequence[Row[Any]]
    costs: dict[str, float]
    total: int
    holding_up: dict[str, Row[Any]]
    """For each queued item of a batch, the earlier item that it waits for, if there is one."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Statistics:
    """The installation's totals, for the metrics."""

    statuses: dict[str, int]
    needing_person: int
    slots: int
    tasks: int
    deliveries: int
    notifications: int
    usage: UsageTotal


class Listing:
    """Reads lists of workflows, transcripts and totals."""

    def __init__(self, transactions: Transactions) -> None:
        self._transactions = transactions
        self._past = (0, UsageTotal())
        """A day, and the cached total of the charges before it."""

    async def page(self, wanted: WorkflowFilter, limit: int, offset: int = 0) -> WorkflowPage:
        """Return the matching workflows, newest first. Those of one batch come in the order in which they run."""
        conditions, column = wanted.conditions(), workflows.c
        order = [column.position.asc()] if wanted.batch else [column[name].desc() for name in LIST_ORDER]
        query = select(*_SHOWN).where(*conditions).order_by(*order).limit(limit).offset(offset)

        def work(connection: Connection) -> WorkflowPage:
            rows, spender = connection.execute(query).all(), charges.c.workflow_id
            spent = select(spender, func.sum(charges.c.cost_usd)).where(spender.in_([row.id for row in rows]))
            costs = {id: cost for id, cost in connection.execute(spent.group_by(spender))}  # noqa: C416
            is_all = not offset and len(rows) < limit
            total = len(rows) if is_all else count_rows(connection, workflows, *conditions)
            return WorkflowPage(rows, costs, total, _holding_up(connection, rows))

        return await self._transactions.read(work)

    async def count(self, wanted: WorkflowFilter) -> int:
        return await self._transactions.read(
            lambda connection: count_rows(connection, workflows, *wanted.conditions())
        )

    async def title_of(self, id: str) -> str:
        """Return a workflow's title, or its id if it has been deleted."""
        return next(iter(await self._transactions.scalars(select(workflows.c.title).filter_by(id=id))), id)

    async def repo_keys(self) -> Sequence[str]:
        return await self._transactions.scalars(distinct(workflows.c.repo_key))

    async def newest_events(self, ids: Collection[str]) -> dict[str, int]:
        """Return the id of each workflow's newest event. Deleted workflows are left out."""
        newest = select(func.max(events.c.id)).where(events.c.workflow_id == workflows.c.id).scalar_subquery()
        query = select(workflows.c.id, newest).where(workflows.c.id.in_(ids))
        return {id: event or 0 for id, event in await self._transactions.rows(query)}

    async def transcript(
        self, workflow: str, line: str, milestone: int, before: int | None, limit: int
    ) -> tuple[list[TimelineEvent], int]:
        """Return a session line's last entries up to the end of a milestone, and how many came before those."""
        column = events.c
        conditions = [
            column.workflow_id == workflow,
            column.line == line,
            column.milestone_id <= milestone,
            column.kind.not_in(NOT_ACTIVITY),
            *([column.id < before] if before else []),
        ]

        def work(connection: Connection) -> tuple[list[TimelineEvent], int]:
            entries = _last(connection, select(events).where(*conditions), limit)
            return entries, count_rows(connection, events, *conditions) - len(entries)

        return await self._transactions.read(work)

    async def original_of(self, milestone: Milestone, workflow: str) -> tuple[str, int]:
        """Return the workflow and the milestone that have the transcript. A fork's first milestones are copies."""
        id, column = milestone.id, milestones.c
        is_same = (column.created_at == milestone.created_at) & (column.kind == milestone.kind)
        while True:
            source = select(parent_if("fork")).where(workflows.c.id == workflow).scalar_subquery()
            query = select(column.workflow_id, column.id).where(column.workflow_id == source, is_same)
            if not (found := await self._transactions.rows(query)):
                return workflow, id
            workflow, id = found[0]

    async def checkpoints(self, workflow: str, ids: Collection[int]) -> dict[int, str]:
        """Return the documents that these milestones have saved."""
        column = milestones.c
        query = select(column.id, column.checkpoint).where(column.workflow_id == workflow, column.id.in_(ids))
        return {id: document for id, document in await self._transactions.rows(query) if document}

    async def activity(self, workflow: str, milestone: int, limit: int) -> list[TimelineEvent]:
        """Return a milestone's last entries."""
        query = select(events).where(
            events.c.workflow_id == workflow,
            events.c.milestone_id == milestone,
            events.c.kind.not_in(NOT_ACTIVITY),
        )
        return await self._transactions.read(lambda connection: _last(connection, query, limit))

    async def milestones_changed(self, workflow: str, after: int) -> Sequence[int]:
        """Return the milestones with an event after `after`. Activity counts, since it changes their usage."""
        # With DISTINCT, the database would go by milestone through all of the workflow's events.
        query = select(events.c.milestone_id).where(events.c.workflow_id == workflow, events.c.id > after)
        return list(set(await self._transactions.scalars(query)) - {None})

    async def statistics(self) -> Statistics:
        column = workflows.c

        def work(connection: Connection) -> Statistics:
            statuses = connection.execute(select(column.status, func.count()).group_by(column.status))
            return Statistics(
                statuses={status: count for status, count in statuses},  # noqa: C416
                needing_person=count_rows(
                    connection, workflows, *WorkflowFilter(needs_person=True).conditions()
                ),
                slots=count_rows(connection, workflows, column.has_slot == true()),
                tasks=count_rows(connection, workflows, column.task >= 0),
                deliveries=count_rows(connection, deliveries, deliveries.c.due_at >= 0),
                notifications=count_rows(connection, notifications, notifications.c.due_at >= 0),
                usage=self._usage(connection),
            )

        return await self._transactions.read(work)

    def _usage(self, connection: Connection) -> UsageTotal:
        """Add up all charges. The days before yesterday get no more, so their total is cached."""
        (since, usage), day = self._past, charges.c.day
        if (yesterday := day_of(self._transactions.clock()) - 1) > since:
            usage += usage_where(connection, day >= since, day < yesterday)
            self._past = since, usage = yesterday, usage
        return usage + usage_where(connection, day >= since)


def _holding_up(connection: Connection, rows: Sequence[Row[Any]]) -> dict[str, Row[Any]]:
    """Only an item that has not begun waits for those before it, as in `grant_slots`."""
    queued = [row for row in rows if row.batch and row.reason == Reason.QUEUED and not row.base_branch]
    if not queued:
        return {}
    column = workflows.c
    query = select(*column["id", "parent_id", "position", "status"]).order_by(column.position.desc())
    is_in_the_way = is_child_of("batch", *{row.batch for row in queued}) & column.status.not_in(
        LETS_BATCH_GO_ON
    )
    first = {each.parent_id: each for each in connection.execute(query.where(is_in_the_way))}
    return {row.id: item for row in queued if (item := first.get(row.batch)) and item.position < row.position}


def _last(connection: Connection, query: Select[*tuple[Any, ...]], limit: int) -> list[TimelineEvent]:
    found = connection.execute(query.order_by(events.c.milestone_id.desc(), events.c.id.desc()).limit(limit))
    return [TimelineEvent(**row) for row in found.mappings()][::-1]
