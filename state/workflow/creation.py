"""What storing a new or reopened workflow entails: its request, its user's cap, and those that it replaces."""

from sqlalchemy import delete, func, select

from policy.engine.retries import dismissed
from policy.forge_state.routing import job_key, pull_address
from policy.model.forge import Conversation
from policy.model.workflow import Workflow
from policy.people import limits
from state.errors import DuplicateWorkflow
from state.sql.tables import labellings, routes, workflows
from state.transaction import Transaction
from state.workflow import rows
from state.workflow.lookups import is_beside, is_on_same_issue, is_routed_from
from state.workflow.repositories import Named, with_current_name


def consume_request(transaction: Transaction, request_key: str, source: Named) -> bool:
    """Mark a request to start as used, or return False if it already was. Its key begins with the repo key."""
    request_key = request_key.replace(source.repo_key, with_current_name(transaction, source).repo_key, 1)
    statement = (
        transaction.database.insert_if_new(labellings).values(id=request_key).returning(labellings.c.id)
    )
    return transaction.connection.scalar(statement) is not None


def take_over_issue(transaction: Transaction, workflow: Workflow) -> None:
    """Route the issue's commands to its latest workflow alone, and dismiss the earlier ones."""
    if workflow.subject.pull:
        _take_over_pull(transaction, workflow, workflow.subject.pull)
    if workflow.subject.issue:
        earlier = select(workflows.c.id).where(is_on_same_issue(workflow))
        transaction.connection.execute(delete(routes).where(routes.c.workflow_id.in_(earlier)))
        is_unsettled = workflows.c.needs_person | workflows.c.due_at.is_not(None)
        unsettled = earlier.where(workflows.c.ended_at.is_not(None), is_unsettled)
        for id in transaction.connection.scalars(unsettled).all():
            before = rows.load(transaction, id).workflow
            rows.save(transaction, before, dismissed(before))


def _take_over_pull(transaction: Transaction, workflow: Workflow, number: int) -> None:
    """An ended workflow stops taking the pull request's commands once another does its job there."""
    address, conversation = pull_address(workflow.subject.repo_key, number), Conversation("pull", number)
    ended = select(workflows.c.id).where(
        is_beside(workflow), is_routed_from(address), workflows.c.ended_at.is_not(None)
    )
    for id in transaction.connection.scalars(ended).all():
        before = rows.load(transaction, id).workflow
        if is_same_job := job_key(before) == job_key(workflow):
            rows.save(transaction, before, dismissed(before))
        if is_same_job or (before.owns(conversation) and workflow.owns(conversation)):
            transaction.connection.execute(delete(routes).filter_by(workflow_id=id, address=address))


def check_open_cap(transaction: Transaction, new: Workflow, cap: int | None) -> None:
    if cap is None:
        return
    transaction.lock_all_workflows()
    if transaction.connection.scalar(select(workflows.c.id).where(workflows.c.id == new.id)):
        raise DuplicateWorkflow(new.id)
    count = select(func.count(func.coalesce(rows.parent_if("batch"), workflows.c.id).distinct()))
    is_open = (workflows.c.user_key == new.user_key) & workflows.c.ended_at.is_(None)
    is_open &= workflows.c.relation.is_(None) | ~rows.IS_SPAWNED
    limits.check_open_workflows(transaction.connection.execute(count.where(is_open)).scalar_one(), cap)
