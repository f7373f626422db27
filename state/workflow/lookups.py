"""Finds stored workflows, by id or by how they stand to another."""

import asyncio
from collections.abc import Sequence

from sqlalchemy import ColumnElement, select

from policy.forge_state.reporting import stop_to_announce
from policy.forge_state.routing import pull_address
from policy.model.holds import Reason
from policy.model.workflow import Workflow
from state.errors import Missing
from state.sql.tables import routes, workflows
from state.transaction import StorePart
from state.workflow import rows, scheduler


class WorkflowLookups(StorePart):
    """The reads of whole workflows. None of them locks a row."""

    async def _find(self, *conditions: ColumnElement[bool], newest: int | None = None) -> list[Workflow]:
        query = select(workflows.c.document).where(*conditions)
        if newest:
            query = query.order_by(workflows.c.created_at.desc()).limit(newest)
        return [rows.parse(document) for document in await self._transactions.scalars(query)]

    async def get(self, id: str) -> Workflow:
        if found := await self._find(workflows.c.id == id):
            return found[0]
        raise Missing(id)

    async def held_by(self, reason: Reason) -> Sequence[str]:
        return await self._transactions.scalars(
            select(workflows.c.id).where(workflows.c.reason == reason.value)
        )

    async def later_or_live(self, workflow: Workflow) -> list[Workflow]:
        """The repository's other workflows that began later or have not ended."""
        is_later = workflows.c.created_at >= workflow.created_at
        return await self._find(is_beside(workflow), is_later | workflows.c.ended_at.is_(None))

    async def last_with_pull(self, workflow: Workflow) -> Workflow | None:
        """The latest other workflow on its issue that opened a pull request."""
        found = await self._find(is_on_same_issue(workflow), workflows.c.pull.is_not(None), newest=1)
        return found[0] if found else None

    async def with_descendants(self, id: str) -> Sequence[str]:
        return await self._transactions.scalars(rows.with_descendants(id))

    async def family(self, id: str) -> dict[str, Workflow]:
        """The workflow and its descendants, by id. An evaluation has so many that they are parsed in a thread."""
        query = select(*workflows.c["id", "document"]).where(workflows.c.id.in_(rows.with_descendants(id)))
        found = await self._transactions.rows(query)
        return await asyncio.to_thread(lambda: {each.id: rows.parse(each.document) for each in found})

    async def asker(self, workflow: Workflow) -> Workflow:
        """The workflow itself, or the descendant on whose behalf it asks a person."""
        if workflow.asking is None or workflow.is_paused:
            return workflow
        child = await self.get(workflow.asking.id)
        return await self.asker(child) if stop_to_announce(child) else workflow

    async def on_pull(self, repo_key: str, number: int) -> list[Workflow]:
        """The workflows that take commands on a pull request: for each job the latest, even if it has ended."""
        return await self._find(is_routed_from(pull_address(repo_key, number)))

    async def last_review(self, workflow: Workflow) -> Workflow | None:
        """The latest other workflow that has posted a review of the same pull request."""
        is_review = workflows.c.reason == Reason.REVIEWED.value
        found = await self._find(
            is_beside(workflow), workflows.c.pull == workflow.subject.pull, is_review, newest=1
        )
        return found[0] if found else None

    async def at_rest(self, id: str) -> Workflow | None:
        """The workflow, or None while it or a descendant has a task or is due to be reconciled."""
        each = workflows.alias().c
        is_busy = each.id.in_(rows.with_descendants(id)) & (each.task.is_not(None) | (each.due_at == 0))
        found = await self._find(workflows.c.id == id, ~select(each.id).where(is_busy).exists())
        return found[0] if found else None

    async def has_place_for_pull(self, workflow: Workflow, limit: int) -> bool:
        """Whether the repository's other workflows leave one of `max_unreviewed` places free."""
        repo_key = workflow.subject.repo_key
        return (
            await self._transactions.read(
                lambda connection: scheduler.free_places(connection, repo_key, limit, besides=workflow.id)
            )
            > 0
        )


def is_beside(workflow: Workflow) -> ColumnElement[bool]:
    """Selects the other workflows of its repository."""
    return (workflows.c.repo_key == workflow.subject.repo_key) & (workflows.c.id != workflow.id)


def is_on_same_issue(workflow: Workflow) -> ColumnElement[bool]:
    return is_beside(workflow) & (workflows.c.issue == workflow.subject.issue)


def is_routed_from(address: str) -> ColumnElement[bool]:
    return workflows.c.id.in_(select(routes.c.workflow_id).where(routes.c.address == address))
