"""The store, in its parts."""

from collections.abc import Callable, Collection, Sequence

from policy.scheduling import Caps
from state import rows, timeline
from state.artifacts import Artifacts
from state.baselines import Baselines
from state.database import Database
from state.inbox import Inbox
from state.jobs import Dispatcher
from state.ledger import Ledger
from state.milestone import Milestone
from state.places import Places
from state.polls import Polls
from state.retention import Retention
from state.timeline import Event
from state.transaction import Transaction, Transactions
from state.trusted import TrustedAccounts
from state.workflows import TaskClaim, Workflows


class Store:
    def __init__(
        self,
        database: Database,
        dispatcher: Dispatcher,
        clock: Callable[[], float],
        caps: Callable[[], Caps | None],
    ) -> None:
        self.transactions = transactions = Transactions(database, dispatcher, clock)
        self.watch = transactions.watch
        self.workflows = Workflows(transactions, caps)
        self.inbox = Inbox(transactions)
        self.places = Places(transactions)
        self.trusted = TrustedAccounts(transactions)
        self.polls = Polls(transactions)
        self.ledger = Ledger(transactions)
        self.artifacts = Artifacts(transactions)
        self.baselines = Baselines(transactions)
        self.retention = Retention(transactions, self.workflows.worker)

    async def milestones(self, workflow: str, only: Collection[int] | None = None) -> list[Milestone]:
        return await self.transactions.read(
            lambda connection: timeline.read_milestones(connection, workflow, only)
        )

    async def events(self, workflow: str, after: int = 0, limit: int = 500) -> list[Event]:
        return await self.transactions.read(
            lambda connection: timeline.read_events(connection, workflow, after, limit)
        )

    async def add_activity(
        self, claim: TaskClaim, line: str | None, entries: Sequence[tuple[str, str]]
    ) -> None:
        def work(transaction: Transaction) -> None:
            rows.need_fence(claim.fence, rows.lock(transaction, claim.workflow.id))
            said = [(kind, text, claim.milestone) for kind, text in entries]
            timeline.add_events(transaction, claim.workflow.id, said, line)

        await self.transactions.write_patiently(work)
