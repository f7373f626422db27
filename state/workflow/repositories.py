"""Tracks each repository's id and names. Other rows refer to it by repo key, so a rename moves them all."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from sqlalchemy import Connection, bindparam, delete, insert, select, update

from policy.forge_state.renames import with_name
from policy.model.events import ForgeEvent
from policy.model.forge import repo_key_of
from policy.model.request import Subject
from state.dispatch.jobs import Job
from state.sql.queries import distinct
from state.sql.tables import charges, labellings, polls, repositories, workflows
from state.transaction import StorePart, Transaction
from state.workflow import rows

Named = TypeVar("Named", Subject, ForgeEvent)

_BY_ID = select(repositories).filter_by(forge=bindparam("forge"), id=bindparam("id"))
_KNOWN = select(repositories).where(
    repositories.c.id.in_(bindparam("ids", expanding=True))
    | repositories.c.repo_key.in_(bindparam("repo_keys", expanding=True))
)


class Repositories(StorePart):
    """Looks up repositories by id or repo key, and records renames."""

    async def id_of(self, repo_key: str) -> int | None:
        return await self._transactions.read(lambda connection: _id_of(connection, repo_key))

    async def names_of(self, forge: str, id: int) -> list[str]:
        """Return all the names that the repository is known to have had, the current one first."""
        return await self._transactions.read(lambda connection: _names_of(connection, forge, id))

    async def former_names(self) -> dict[str, list[str]]:
        """Return the former names of each renamed repository, by its current repo key."""
        query = select(repositories).where(repositories.c.former_names.is_not(None))
        return {row.repo_key: row.former_names for row in await self._transactions.rows(query)}

    async def without_id(self) -> list[str]:
        """Return the repo keys whose workflows began before ids were stored."""
        query = distinct(workflows.c.repo_key)
        query = query.where(query.selected_columns.value.not_in(select(repositories.c.repo_key)))
        return list(await self._transactions.scalars(query))

    async def record_name(self, forge: str, id: int, name: str) -> None:
        """Record the name that the forge has just given for the repository."""
        if (await self.names_of(forge, id))[:1] != [name]:
            await self._transactions.write(lambda transaction: _record_name(transaction, forge, id, name))


def repo_keys_by_id(connection: Connection, items: Sequence[ForgeEvent]) -> dict[tuple[str, int], str]:
    """Map (forge, id) to repo key, for the repositories that have the id or the name of one of the items."""
    ids = {item.repository_id for item in items} - {None}
    if not ids:
        return {}
    names = {item.repo_key for item in items}
    found = connection.execute(_KNOWN, {"ids": list(ids), "repo_keys": list(names)})
    return {(row.forge, row.id): row.repo_key for row in found}


def with_current_name(transaction: Transaction, source: Named) -> Named:
    """Apply any rename since the name was read, so that a new row cannot duplicate one that was moved."""
    if source.repository_id is None:
        return source
    transaction.lock_all_workflows()
    names = _names_of(transaction.connection, source.forge, source.repository_id)
    return replace(source, repository=names[0]) if source.repository in names else source


def _id_of(connection: Connection, repo_key: str) -> int | None:
    return connection.scalars(select(repositories.c.id).where(repositories.c.repo_key == repo_key)).first()


def _names_of(connection: Connection, forge: str, id: int) -> list[str]:
    row = connection.execute(_BY_ID, {"forge": forge, "id": id}).first()
    return [row.name, *(row.former_names or ())] if row else []


def _record_name(transaction: Transaction, forge: str, id: int, name: str) -> None:
    transaction.lock_all_workflows()
    connection, repo_key = transaction.connection, repo_key_of(forge, name)
    if (former := _id_of(connection, repo_key)) not in (None, id):
        # The name has changed hands. Its former holder gets one that no forge allows, until it is found by id.
        _rename(transaction, forge, former, f"{name}~{former}")
    if not (names := _names_of(connection, forge, id)):
        connection.execute(insert(repositories).values(forge=forge, id=id, repo_key=repo_key, name=name))
    elif names[0] != name:
        _rename(transaction, forge, id, name)


def _rename(transaction: Transaction, forge: str, id: int, name: str) -> None:
    connection = transaction.connection
    names = _names_of(connection, forge, id)
    old, new = repo_key_of(forge, names[0]), repo_key_of(forge, name)
    values = {"repo_key": new, "name": name, "former_names": sorted(set(names))}
    connection.execute(update(repositories).filter_by(forge=forge, id=id).values(values))
    for workflow in connection.scalars(select(workflows.c.id).where(workflows.c.repo_key == old)).all():
        before = rows.load(transaction, workflow).workflow
        (rows.save if before.ended else rows.save_and_wake)(transaction, before, with_name(before, id, name))
    if old != new:
        connection.execute(update(charges).filter_by(repo_key=old).values(repo_key=new))
        _move_labellings(transaction, old, new)
        _move_poll(transaction, old, new)


def _move_labellings(transaction: Transaction, old: str, new: str) -> None:
    """Move the used requests, or each label and command would start its workflow again."""
    connection, is_old = transaction.connection, labellings.c.id.startswith(f"{old} ", autoescape=True)
    ids = connection.scalars(delete(labellings).where(is_old).returning(labellings.c.id))
    if moved := [{"id": new + id[len(old) :]} for id in ids]:
        connection.execute(transaction.database.insert_if_new(labellings), moved)


def _move_poll(transaction: Transaction, old: str, new: str) -> None:
    """Move the poll with its cursor, so that no event since the last poll is lost."""
    connection = transaction.connection
    if connection.scalar(select(polls.c.repo_key).where(polls.c.repo_key == old)):
        connection.execute(delete(polls).where(polls.c.repo_key == new))
        connection.execute(update(polls).where(polls.c.repo_key == old).values(repo_key=new, due_at=0))
        transaction.due[Job("poll", new)] = 0
