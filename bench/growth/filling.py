"""Fills an SQLite store with variations on a workflow that really ran, and with what they leave behind."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import cycle, islice
from random import Random
from typing import Any
from uuid import UUID

from sqlalchemy import NullPool, Table, create_engine, delete, func, insert, select, update

from bench.growth import texts
from controller.admission.starting import new_id
from controller.process.databases import sqlite_path
from controller.process.runtime import Runtime
from policy.days import DAY, day_of
from policy.model.forge import repo_key_of
from policy.model.holds import END_KINDS, End, Hold, Reason
from policy.model.request import Parent
from policy.model.workflow import Workflow
from state.sql.tables import charges, deliveries, events, merges, milestones, polls
from state.transaction import Transaction
from state.workflow import notifications, rows
from state.workflow.ledger import TOKENS
from state.workflow.timeline import MILESTONE_UPDATED

YEAR = 365 * DAY
ENDS = {Reason.CONFIRMED: 70, Reason.DONE: 10, Reason.STOPPED: 12, Reason.GATES_FAILED: 8}
REAL_STEPS = 5
OPEN_SHARE = 0.04
PEOPLE = ("maintainer", "colleague", "tester", "writer")


def stopped(workflow: Workflow, reason: Reason) -> Workflow:
    return workflow.stopped_by(End(reason) if reason.kind in END_KINDS else Hold(reason))


class Filler:
    def __init__(self, transaction: Transaction, real: Workflow) -> None:
        self._transaction, self._real = transaction, real
        self._connection = connection = transaction.connection
        tasks = select(milestones).where(milestones.c.workflow_id == real.id, milestones.c.line.is_not(None))
        found = connection.execute(tasks.order_by(milestones.c.id).limit(REAL_STEPS)).mappings()
        self._steps = [{name: value for name, value in row.items() if name != "id"} for row in found]
        self._random = Random(connection.scalar(select(func.max(milestones.c.id))))
        self._rows: dict[Table, list[Mapping[str, Any]]] = {}

    def workflow(self, reason: Reason, at: float | None = None, **more: Any) -> Workflow:
        return self.save(self.draft(reason, at, **more))

    def save(self, workflow: Workflow) -> Workflow:
        return rows.save(replace(self._transaction, now=workflow.created_at), None, workflow)

    def draft(
        self,
        reason: Reason,
        at: float | None = None,
        parent: Parent | None = None,
        actor: str = "",
        **subject: Any,
    ) -> Workflow:
        random, real, at = self._random, self._real, at or self._transaction.now
        id, title = new_id(), texts.title(random)
        pull = real.pull and replace(real.pull, number=random.randrange(1000, 10**6))
        return replace(
            stopped(real, reason).with_publication(pull=pull, pushed=pull and random.randbytes(20).hex()),
            id=id,
            created_at=at,
            request=replace(
                real.request, title=title, text=texts.prose(random, 1500), actor=actor or real.request.actor
            ),
            subject=replace(real.subject, **{"branch": f"ai/{id}", "issue": None} | subject),
            parent=parent,
        )

    def overwrite(self, workflow: Workflow) -> None:
        rows.save(
            self._transaction, rows.load(self._transaction, workflow.id).workflow, workflow, due_at=None
        )

    def year_of_workflows(self, count: int, repositories: Sequence[str]) -> list[Workflow]:
        """Oldest first. The newest are still open, and a few repositories have most."""
        random, now, made = self._random, self._transaction.now, []
        weights = [1 / rank for rank in range(1, len(repositories) + 1)]
        for number in range(count):
            (end,) = random.choices(list(ENDS), list(ENDS.values()))
            made.append(
                self.workflow(
                    Reason.IN_REVIEW if number >= count * (1 - OPEN_SHARE) else end,
                    now - YEAR * (count - number) / count,
                    repository=random.choices(repositories, weights)[0],
                    actor=random.choice(PEOPLE),
                    issue=1000 + number,
                )
            )
        for each in (each for each in made if each.reason is Reason.CONFIRMED):
            self._merge(each)
        return made

    def _merge(self, workflow: Workflow) -> None:
        pushed = {"head": workflow.publication.pushed, "pull": workflow.pull.number, "is_unchanged": True}
        merged = {"commit_sha": self._random.randbytes(20).hex(), "merged_at": workflow.created_at + 600}
        self._add(merges, {"workflow_id": workflow.id, "title": workflow.request.title, **pushed, **merged})

    def notification(self, workflow: Workflow, address: str) -> None:
        notifications.enqueue(
            replace(self._transaction, subscribers=lambda *_: [address]), workflow, new_id()
        )

    def spend_today(self, workflow: Workflow) -> None:
        self._charge(replace(workflow, created_at=self._transaction.now), 0)

    def postpone_polls(self) -> None:
        """A poll would wake the open workflows, whose issues the forge does not have."""
        self._connection.execute(update(polls).values(due_at=self._transaction.now + YEAR))

    def timeline(
        self, workflow: Workflow, steps: int, *, entries: int, requests: int, checkpoints: bool = True
    ) -> list[int]:
        """Adds agents' milestones, each with that many transcript entries and model requests."""
        own = {"workflow_id": workflow.id, **({} if checkpoints else {"checkpoint": None})}
        copies = [{**like, **own} for like in islice(cycle(self._steps), steps)]
        made = self._connection.execute(insert(milestones).returning(*milestones.c["id", "line"]), copies)
        lines = dict(sorted(map(tuple, made)))
        for milestone, line in lines.items():
            said = {"workflow_id": workflow.id, "milestone_id": milestone, "at": workflow.created_at}
            for entry in range(entries):
                self._add(events, {**said, "line": line, **self._entry(entry)})
            if entries:
                self._add(events, {**said, "line": None, "kind": MILESTONE_UPDATED, "text": "completed"})
            for _ in range(requests):
                self._charge(workflow, milestone)
        return list(lines)

    def expire_events(self, before: float) -> None:
        self._connection.execute(delete(events).where(events.c.at < before))

    def _entry(self, number: int) -> dict[str, str]:
        random = self._random
        match number % 3:
            case 0:
                return {"kind": "text", "text": texts.prose(random, random.randint(50, 600))}
            case 1:
                return {"kind": "tool", "text": texts.title(random)}
        return {"kind": "tool_result", "text": texts.code(random, random.randint(1, 60))}

    def _charge(self, workflow: Workflow, milestone: int) -> None:
        whose = {"workflow_id": workflow.id, "milestone_id": milestone}
        account = {"user_key": workflow.user_key, "day": day_of(workflow.created_at)}
        account["repo_key"] = repo_key_of(workflow.subject.forge, workflow.subject.repository)
        tokens = {name: self._random.getrandbits(12) for name in TOKENS}
        cost = {"cost_usd": self._random.random() / 200, "is_estimate": False}
        self._add(charges, whose | account | tokens | cost)

    def week_of_deliveries(self, count: int) -> None:
        like = self._connection.execute(select(deliveries).limit(1)).mappings().one()
        for number in range(count):
            id, age = UUID(int=self._random.getrandbits(128)), 6.9 * DAY * (count - number) / count
            self._add(deliveries, {**like, "id": f"forge {id}", "received_at": self._transaction.now - age})

    def _add(self, table: Table, row: Mapping[str, Any]) -> None:
        self._rows.setdefault(table, []).append(row)

    def flush(self) -> None:
        for table, gathered in self._rows.items():
            self._connection.execute(insert(table), gathered)


@contextmanager
def filling(runtime: Runtime, real: Workflow) -> Iterator[Filler]:
    """On a connection of its own, which is several times as quick as the store's. It wakes nothing."""
    engine = create_engine(f"sqlite:///{sqlite_path(runtime.settings)}", poolclass=NullPool)
    with engine.begin() as connection:
        filler = Filler(Transaction(connection, runtime.store.transactions.database, runtime.clock()), real)
        yield filler
        filler.flush()
