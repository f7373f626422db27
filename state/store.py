"""The controller's entry point to the database."""

from collections.abc import Callable, Collection, Sequence

from policy.engine.scheduling import Caps
from state.accounts.tokens import Tokens
from state.accounts.trusted import TrustedAccounts
from state.baselines import Baselines
from state.dispatch.jobs import Dispatcher
from state.intake.inbox import Inbox
from state.intake.polls import Polls
from state.maintenance.retention import Retention
from state.sql.database import Database
from state.transaction import Transaction, Transactions
from state.workflow import rows, timeline
from state.workflow.artifacts import Artifacts
from state.workflow.audit import AuditLog
from state.workflow.insights import Insights
from state.workflow.ledger import Ledger
from state.workflow.listing import Listing
from state.workflow.merges import Merges
from state.workflow.notifications import Notifications
from state.workflow.repositories import Repositories
from state.workflow.timeline import Milestone, TimelineEvent
from state.workflow.writes import TaskClaim, Workflows


class Store:
    """Holds one object of queries for each subject, all on the same database."""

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
        self.listing = Listing(transactions)
        self.inbox = Inbox(transactions)
        self.repositories = Repositories(transactions)
        self.trusted = TrustedAccounts(transactions)
        self.tokens = Tokens(transactions)
        self.polls = Polls(transactions)
        self.ledger = Ledger(transactions)
        self.insights = Insights(transactions)
        self.merges = Merges(transactions)
        self.audit = AuditLog(transactions)
        self.notifications = Notifications(transactions)
        self.artifacts = Artifacts(transactions)
        self.baselines = Baselines(transactions)
        self.retention = Retention(transactions, self.workflows.worker)

    async def milestones(self, workflow: str, only: Collection[int] | None = None) -> list[Milestone]:
        return await self.transactions.read(
            lambda connection: timeline.read_milestones(connection, workflow, only)
        )

    async def events(self, workflow: str, after: int = 0, limit: int = 500) -> list[TimelineEvent]:
        return await self.transactions.read(
            lambda connection: timeline.read_events(connection, workflow, after, limit)
        )

    async def add_activity(
        self, claim: TaskClaim, line: str | None, entries: Sequence[tuple[str, str]]
    ) -> None:
        def work(transaction: Transaction) -> None:
            rows.check_fence(claim.fence, rows.lock(transaction, claim.workflow.id))
            events = [(kind, text, claim.milestone) for kind, text in entries]
            timeline.add_events(transaction, claim.workflow.id, events, line)

        await self.transactions.write_with_retry(work)
