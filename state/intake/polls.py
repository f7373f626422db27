"""Schedules the polls that ask each repository for events that no webhook brought."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import BindParameter, Connection, Row, bindparam, delete, select, update

from policy.model.events import ForgeEvent
from state.dispatch.jobs import Job
from state.intake.inbox import deliver
from state.sql.tables import polls, workflows
from state.transaction import StorePart, Transaction

_HERE: BindParameter[str] = bindparam("here", type_=polls.c.repo_key.type)
_CURSOR = select(polls.c.cursor).where(polls.c.repo_key == _HERE, polls.c.due_at <= bindparam("now"))
_LIVE = select(*workflows.c["reason", "pull", "head", "base_branch", "red_base"]).where(
    workflows.c.repo_key == _HERE, workflows.c.ended_at.is_(None)
)
_DONE = update(polls).where(polls.c.repo_key == _HERE)


@dataclass(frozen=True, slots=True)
class DuePoll:
    """A poll that is due, with its cursor and what the repository's open workflows wait on."""

    cursor: str | None
    live: Sequence[Row[Any]]
    """For each open workflow: reason, pull, head, base_branch and red_base."""


class Polls(StorePart):
    """The time and cursor of each poll. A row keyed by a bare forge name polls its list of repositories."""

    async def poll_all_now(self, forges: Collection[str]) -> None:
        def work(transaction: Transaction) -> None:
            _add(transaction, forges)
            make_due = update(polls).values(due_at=0).returning(polls.c.repo_key)
            for repo_key in transaction.connection.scalars(make_due):
                transaction.due[Job("poll", repo_key)] = 0

        await self._transactions.write(work)

    async def repo_keys(self, forge: str) -> set[str]:
        is_its = polls.c.repo_key.startswith(f"{forge}:", autoescape=True)
        return set(await self._transactions.scalars(select(polls.c.repo_key).where(is_its)))

    async def change(self, *, added: Collection[str] = (), gone: Collection[str] = ()) -> None:
        def work(transaction: Transaction) -> None:
            transaction.connection.execute(delete(polls).where(polls.c.repo_key.in_(gone)))
            _add(transaction, added)

        await self._transactions.write(work)

    async def due(self, repo_key: str) -> DuePoll | None:
        def work(connection: Connection) -> DuePoll | None:
            row = connection.execute(_CURSOR, {"here": repo_key, "now": self._transactions.clock()}).first()
            return DuePoll(row.cursor, connection.execute(_LIVE, {"here": repo_key}).all()) if row else None

        return await self._transactions.read(work)

    async def done(
        self, repo_key: str, items: Sequence[ForgeEvent], cursor: str | None, again_at: float
    ) -> None:
        def work(transaction: Transaction) -> None:
            deliver(transaction, items)
            transaction.connection.execute(_DONE, {"here": repo_key, "cursor": cursor, "due_at": again_at})
            transaction.due[Job("poll", repo_key)] = again_at

        await self._transactions.write(work)


def _add(transaction: Transaction, repo_keys: Collection[str]) -> None:
    if repo_keys:
        rows = [{"repo_key": repo_key, "cursor": None, "due_at": 0} for repo_key in repo_keys]
        transaction.connection.execute(transaction.database.insert_if_new(polls), rows)
        transaction.due.update({Job("poll", repo_key): 0 for repo_key in repo_keys})
