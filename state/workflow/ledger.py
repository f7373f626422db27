"""Records one charge for each model request. Every total of usage is a sum of charges."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import ColumnElement, Connection, Integer, Row, Select, cast, func, insert, select, update

from policy.days import day_of
from policy.engine import budgets
from policy.engine.budgets import Accounts, Amount, SharedBudget
from policy.model.family import root_id
from policy.model.holds import Hold
from policy.model.workflow import Workflow, require
from state.sql.tables import charges
from state.transaction import StorePart, Transaction
from state.workflow import rows

TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
_COUNTED = (*TOKENS, "cost_usd", "requests", "estimates")


@dataclass(frozen=True, slots=True, kw_only=True)
class UsageTotal:
    """The tokens and cost of a number of model requests."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cost_usd: float = 0
    requests: int = 0
    estimates: int = 0
    """How many are estimated: the reply is lost or still to come, or the model has no known price."""

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens + self.cache_read_tokens + self.cache_write_tokens

    @property
    def amount(self) -> Amount:
        return Amount(self.cost_usd, self.tokens, self.requests)

    def __add__(self, other: "UsageTotal") -> "UsageTotal":
        return UsageTotal(**{name: getattr(self, name) + getattr(other, name) for name in _COUNTED})


SUMS: Select[*tuple[Any, ...]] = select(
    *(func.sum(charges.c[name]).label(name) for name in (*TOKENS, "cost_usd")),
    func.count().label("requests"),
    func.sum(cast(charges.c.is_estimate, Integer)).label("estimates"),
)


def usage_in(row: Row[*tuple[Any, ...]]) -> UsageTotal:
    counts = {name: int(getattr(row, name) or 0) for name in (*TOKENS, "requests", "estimates")}
    return UsageTotal(cost_usd=row.cost_usd or 0, **counts)


def usage_where(connection: Connection, *conditions: ColumnElement[bool]) -> UsageTotal:
    return usage_in(connection.execute(SUMS.where(*conditions)).one())


def _with_children(connection: Connection, workflow: str) -> UsageTotal:
    return usage_where(connection, charges.c.workflow_id.in_(rows.with_descendants(workflow)))


def _below_root(transaction: Transaction, workflow: Workflow) -> Iterator[Workflow]:
    """A child, and each of its ancestors that is a child too."""
    while workflow.is_child:
        yield workflow
        parent = require(workflow.parent).id
        if parent == root_id(parent):
            return
        workflow = rows.peek(transaction, parent)


def _usd_by_repository(connection: Connection, day: int) -> dict[str, float]:
    query = select(charges.c.repo_key, func.sum(charges.c.cost_usd)).where(charges.c.day == day)
    return dict(connection.execute(query.group_by(charges.c.repo_key)).all())


class Ledger(StorePart):
    """Reserves, settles and adds up charges."""

    async def reserve(
        self,
        workflow: str,
        milestone: int,
        likely: Mapping[str, Any],
        user_day: Amount,
        installation_day: Amount,
        shared: SharedBudget | None = None,
    ) -> int | Hold:
        """Charge the likely usage and return the charge's id, or a hold if a budget has no room for it.

        A family shares its root's budget. A child that was spawned with one of its own must keep to both.
        """

        def work(transaction: Transaction) -> int | Hold:
            connection, day = transaction.connection, day_of(transaction.now)
            transaction.database.advisory_lock(connection, "budgets")
            current = rows.load(transaction, workflow).workflow
            user, today = current.user_key, charges.c.day == day
            root = rows.peek(transaction, root_id(workflow)) if current.is_child else current
            spent = Accounts(
                workflow=_with_children(connection, root.id).amount,
                user_day=usage_where(connection, today, charges.c.user_key == user).amount,
                installation_day=usage_where(connection, today).amount,
            )
            limits = Accounts(
                workflow=budgets.workflow_budget(replace(root, base=root.base or current.base)),
                user_day=user_day,
                installation_day=installation_day,
            )
            amount = Amount(likely.get("cost_usd", 0), sum(likely.get(name, 0) for name in TOKENS), 1)
            for child in _below_root(transaction, current):
                if child.controls.budget_usd is not None:
                    own = replace(spent, workflow=_with_children(connection, child.id).amount)
                    own_limits = replace(limits, workflow=budgets.workflow_budget(child))
                    if hold := budgets.refusal(own, own_limits, amount, transaction.now):
                        return hold
            if hold := budgets.refusal(spent, limits, amount, transaction.now):
                return budgets.of_family(root, hold)
            if shared and (
                hold := budgets.shared_refusal(
                    shared, _usd_by_repository(connection, day), amount, transaction.now
                )
            ):
                return hold
            row = {"workflow_id": workflow, "milestone_id": milestone, "user_key": user, "day": day, **likely}
            row["repo_key"] = current.subject.repo_key
            charge = insert(charges).returning(charges.c.id)
            return int(connection.execute(charge, {**row, "is_estimate": True}).scalar_one())

        return await self._transactions.write(work)

    async def settle(self, charge: int, actual: Mapping[str, Any]) -> None:
        """Replace the estimate with the actual usage. Not fenced, since a superseded task's spending counts."""
        statement = update(charges).where(charges.c.id == charge).values({"is_estimate": False, **actual})
        await self._transactions.execute(statement, retry=True)

    async def total(self, workflow: str) -> UsageTotal:
        """The workflow's own usage, and that of its children."""
        return await self._transactions.read(lambda connection: _with_children(connection, workflow))

    async def usd_by_member(self, workflow: str) -> dict[str, float]:
        """What the workflow and each of its descendants has spent itself, by id."""
        spender = charges.c.workflow_id
        query = select(spender, func.sum(charges.c.cost_usd)).where(
            spender.in_(rows.with_descendants(workflow))
        )
        return dict(map(tuple, await self._transactions.rows(query.group_by(spender))))

    async def by_milestone(self, workflow: str, only: Collection[int] | None = None) -> dict[int, UsageTotal]:
        milestone = charges.c.milestone_id
        query = SUMS.add_columns(milestone).where(charges.c.workflow_id == workflow).group_by(milestone)
        if only is not None:
            query = query.where(milestone.in_(only))
        return {row.milestone_id: usage_in(row) for row in await self._transactions.rows(query)}
