"""Every write to a workflow. A worker's writes carry a fencing token, so one that lost its claim records nothing."""

import os
import secrets
import socket
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from sqlalchemy import delete, select, update

from policy.engine.decide import advance, after_claim, after_step, wake_at
from policy.engine.retries import after_lost_worker, after_task, refund_attempt
from policy.engine.scheduling import Caps, granted, needs_rescheduling, waits_for_scheduler
from policy.errors import Refused
from policy.forge_state.refresh import with_events
from policy.model.events import Topic
from policy.model.workflow import Message, Update, Workflow, require
from policy.people import checkpoints, controls, family, limits
from policy.people.audit import Act
from policy.people.controls import Control
from state.dispatch.jobs import Job
from state.errors import Fenced
from state.sql.tables import workflows
from state.transaction import Transaction, Transactions
from state.workflow import artifacts, audit, rows, scheduler, timeline
from state.workflow.creation import check_open_cap, consume_request, take_over_issue
from state.workflow.lookups import WorkflowLookups
from state.workflow.repositories import with_current_name
from state.workflow.timeline import MilestoneResult


@dataclass(frozen=True, slots=True)
class Claim:
    """A worker's right to reconcile a workflow. `fence` is its fencing token."""

    workflow: Workflow
    fence: int


@dataclass(frozen=True, slots=True)
class TaskClaim:
    """A worker's right to run a workflow's task, and the milestone that shows the task."""

    workflow: Workflow
    fence: int
    milestone: int


class Workflows(WorkflowLookups):
    """The stored workflows."""

    def __init__(self, transactions: Transactions, caps: Callable[[], Caps | None]) -> None:
        """`caps` gives None for a run in the foreground, since the workflows ahead of it may have no process."""
        super().__init__(transactions)
        self._caps = caps
        self.worker = f"{socket.gethostname()} {os.getpid()} {secrets.token_hex(4)}"

    async def create(
        self, new: Sequence[Workflow], *, request_key: str | None = None, cap: int | None = None
    ) -> None:
        """Store all or none. `cap` limits the user's open workflows, where a batch or a family counts as one."""

        def work(transaction: Transaction) -> None:
            if request_key and not consume_request(transaction, request_key, new[0].subject):
                return
            check_open_cap(transaction, new[0], cap)
            for each in new:
                workflow = replace(each, subject=with_current_name(transaction, each.subject))
                take_over_issue(transaction, workflow)
                self._empty_outbox(transaction, rows.save_and_wake(transaction, None, workflow))

        await self._transactions.write(work)

    async def claim_and_decide(self, id: str) -> Claim:
        """Take the workflow from any other worker, and store its next step."""

        def work(transaction: Transaction) -> Claim:
            row = rows.load(transaction, id)
            return self._advance(transaction, row, after_claim(row.workflow), row.fence + 1)

        return await self._transactions.write(work)

    async def record_and_decide(self, claim: Claim, change: Update) -> Claim:
        """Store a step's result and the next step in one transaction."""

        def work(transaction: Transaction) -> Claim:
            row = rows.load(transaction, claim.workflow.id)
            rows.check_fence(claim.fence, row.fence)
            changed = after_step(row.workflow, claim.workflow, change)
            return self._advance(transaction, row, changed, row.fence)

        return await self._transactions.write(work)

    async def signal_leftovers_if_fenced(self, claim: Claim) -> None:
        """If the claim is lost, wake the workflow to remove leftovers. No other write is then allowed."""
        id = claim.workflow.id
        signal = (
            update(workflows)
            .where(workflows.c.id == id, workflows.c.fence != claim.fence)
            .values(signals=workflows.c.signals.bitwise_or(Topic.LEFTOVERS.value), due_at=0)
            .returning(workflows.c.id)
        )

        def work(transaction: Transaction) -> None:
            if transaction.connection.scalar(signal):
                transaction.due[Job("workflow", id)] = 0

        await self._transactions.write_with_retry(work)

    def _advance(self, transaction: Transaction, row: rows.Row, changed: Workflow, fence: int) -> Claim:
        before, changed = row.workflow, family.pass_down(row.workflow, changed)
        after = advance(with_events(changed, row.signals), transaction.now)
        if self._caps() is None and waits_for_scheduler(after):
            after = advance(granted(after), transaction.now)
        after = family.report_up(family.pass_down(changed, after))
        due_at = wake_at(after)
        after = rows.save(transaction, before, after, signals=0, fence=fence, due_at=due_at)
        job = Job("workflow", after.id)
        self._update_others(transaction, before, after)
        if transaction.due.pop(job, None) is not None:
            # It was granted what it waits for, or a message came back to it.
            row = rows.load(transaction, after.id)
            return self._advance(transaction, row, row.workflow, fence)
        if due_at is not None and after.engine.step is None:
            transaction.due[job] = due_at
        return Claim(after, fence)

    def _update_others(self, transaction: Transaction, before: Workflow, after: Workflow) -> None:
        """Apply what a change means for other workflows."""
        self._empty_outbox(transaction, after)
        if after.parent and (control := family.control_for_later_siblings(before, after)):
            transaction.lock_all_workflows()
            rest = rows.is_child_of("batch", after.parent.id) & (workflows.c.position > after.parent.position)
            for id in transaction.connection.scalars(select(workflows.c.id).where(rest)).all():
                sibling = rows.load(transaction, id).workflow
                if not sibling.ended:
                    stopped = family.pass_down(sibling, controls.apply(sibling, control))
                    self._empty_outbox(transaction, rows.save_and_wake(transaction, sibling, stopped))
        if needs_rescheduling(before, after):
            scheduler.grant(transaction, self._caps())

    def _empty_outbox(self, transaction: Transaction, sender: Workflow) -> None:
        if sender.outbox:
            transaction.lock_all_workflows()
        for item in sender.outbox:
            if isinstance(item, Message):
                # The receiver has moved on since the sender last heard of it.
                with suppress(Refused):
                    self._change(transaction, item.to, item.update)
            else:
                rows.save_and_wake(transaction, None, item)

    async def change(self, id: str, change: Update) -> Workflow:
        """Apply what a person asks for. It needs no claim, and wakes the workflow."""
        return await self._transactions.write(lambda transaction: self._change(transaction, id, change))

    def _change(self, transaction: Transaction, id: str, change: Update) -> Workflow:
        before = rows.load(transaction, id).workflow
        after = family.pass_down(before, change(before))
        if before.ended and not after.ended:
            take_over_issue(transaction, after)
        after = rows.save_and_wake(transaction, before, after)
        self._update_others(transaction, before, after)
        return after

    async def reschedule(self) -> None:
        await self._transactions.write(lambda transaction: scheduler.grant(transaction, self._caps()))

    async def claim_task(self, id: str, title: Callable[[Workflow], str]) -> TaskClaim | None:
        def work(transaction: Transaction) -> TaskClaim | None:
            row = rows.load(transaction, id)
            before, task, fence = row.workflow, row.workflow.task, row.task_fence + 1
            if task is None:
                return None
            if task.started:
                # The worker that started it is gone. The next decision starts it again.
                _interrupt(transaction, row, after_lost_worker(before))
                return None
            begin = timeline.begin_in_place if task.step.spec.reuses_milestone else timeline.begin
            milestone = begin(transaction, id, task.step.value, title(before), task.step.spec.line)
            started = before.with_engine(task=replace(task, started=True))
            after = rows.save(transaction, before, started, task_fence=fence, worker=self.worker)
            return TaskClaim(after, fence, milestone)

        return await self._transactions.write(work)

    async def hand_back_tasks(self) -> None:
        """Release this process's tasks. They start again elsewhere or later, and lose no attempt."""
        ours = select(workflows.c.id).where(workflows.c.task >= 0, workflows.c.worker == self.worker)

        def work(transaction: Transaction) -> None:
            transaction.lock_all_workflows()
            for id in transaction.connection.scalars(ours.with_for_update()).all():
                row = rows.load(transaction, id)
                if require(row.workflow.task).started:
                    _interrupt(transaction, row, refund_attempt(after_task(row.workflow, 0)))

        await self._transactions.write(work)

    async def record_in_task(
        self, claim: TaskClaim, change: Update, saving: Mapping[str, bytes] | None = None
    ) -> None:
        """Store an update, and the artifacts in `saving`, unless the worker has lost the task."""

        def work(transaction: Transaction) -> None:
            before = _still_claimed(transaction, claim)
            for name, content in (saving or {}).items():
                artifacts.put(transaction, before.id, name, content)
            rows.save(transaction, before, change(before))

        await self._transactions.write_with_retry(work)

    async def finish_task(self, claim: TaskClaim, change: Update, result: MilestoneResult) -> None:
        def work(transaction: Transaction) -> None:
            before = _still_claimed(transaction, claim)
            after = family.pass_down(before, change(before))
            checkpoint = None if result.error else rows.dump(replace(after, notes=()))
            timeline.settle(transaction, before.id, claim.milestone, result, checkpoint)
            self._update_others(transaction, before, rows.save_and_wake(transaction, before, after))

        await self._transactions.write_with_retry(work)

    async def is_task_paused(self, claim: TaskClaim) -> bool | None:
        """Whether the task is paused; None when it is no longer wanted from this worker."""
        query = select(workflows.c.is_paused).where(
            workflows.c.id == claim.workflow.id,
            workflows.c.task == require(claim.workflow.task).number,
            workflows.c.task_fence == claim.fence,
        )
        return next(iter(await self._transactions.scalars(query)), None)

    async def cancel_round(self, id: str, milestone: int, feedback: Control) -> int:
        """Drop what came after the milestone, and return how many milestones that was. The feedback may be empty."""

        def work(transaction: Transaction) -> int:
            rows.lock(transaction, id)
            checkpoint = _checkpoint(transaction, id, milestone)
            dropped = timeline.cancel_after(transaction, id, milestone)
            self._change(transaction, id, lambda now: checkpoints.cancel_round(now, checkpoint, feedback))
            return dropped

        return await self._transactions.write(work)

    async def fork(
        self, new: Workflow, milestone: int, *, feedback: str = "", cap: int | None = None
    ) -> Workflow:
        """Store a child with the work, the timeline and the artifacts that its parent had at the milestone."""
        id = require(new.forked_from)

        def work(transaction: Transaction) -> Workflow:
            named = replace(new, subject=with_current_name(transaction, new.subject))
            checkpoint = _checkpoint(transaction, id, milestone)
            check_open_cap(transaction, new, cap)
            fork = checkpoints.fork(named, checkpoint, rows.load(transaction, id).workflow)
            saved = rows.save(transaction, None, fork)
            timeline.copy_up_to(transaction, id, milestone, new.id)
            artifacts.copy(transaction, id, new.id)
            return rows.save_and_wake(transaction, saved, checkpoints.start_fork(saved, feedback))

        return await self._transactions.write(work)

    async def delete(self, ids: Sequence[str], by: str, *, by_operator: bool = False) -> set[str]:
        """Delete workflows with their children, milestones, transcripts and unpushed work. Return all the ids."""

        def work(transaction: Transaction) -> set[str]:
            transaction.lock_all_workflows()
            every = {*ids, *transaction.connection.scalars(rows.with_descendants(*ids))}
            doomed = [rows.load(transaction, id).workflow for id in every]
            limits.check_deletable(doomed)
            for each in doomed:
                audit.record(transaction, each, [Act(actor=by, action="delete", by_operator=by_operator)])
            transaction.connection.execute(delete(workflows).where(workflows.c.id.in_(every)))
            transaction.changed.update(every)
            scheduler.grant(transaction, self._caps())
            return every

        return await self._transactions.write(work)


def _interrupt(transaction: Transaction, row: rows.Row, after: Workflow) -> None:
    timeline.settle_running(transaction, after.id, "interrupted")
    rows.save_and_wake(transaction, row.workflow, after, task_fence=row.task_fence + 1)


def _still_claimed(transaction: Transaction, claim: TaskClaim) -> Workflow:
    row = rows.load(transaction, claim.workflow.id)
    rows.check_fence(claim.fence, row.task_fence)
    if row.workflow.task != claim.workflow.task:
        raise Fenced
    return row.workflow


def _checkpoint(transaction: Transaction, id: str, milestone: int) -> Workflow:
    checkpoint = timeline.checkpoint_at(transaction.connection, id, milestone)
    if checkpoint is None:
        raise Refused("No work had been completed by that milestone; choose a later one.")
    return rows.parse(checkpoint)
