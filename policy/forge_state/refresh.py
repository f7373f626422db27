"""When a topic has to be read from the forge again."""

from policy.model.events import Topic
from policy.model.holds import Reason, ReasonKind
from policy.model.steps import Step
from policy.model.workflow import Workflow

PEOPLE = Topic.PULL | Topic.ISSUE | Topic.COMMENTS | Topic.REVIEWS
"""The topics through which people steer a workflow. They are read before any stage is asked."""
_READERS = [step for step in Step if step.spec.reads]


def refresh(workflow: Workflow, topics: Topic) -> Step | None:
    """The step that reads one of these topics, if an event has made it stale."""
    return _reader(workflow, topics.value & workflow.observed.stale)


def force_refresh(workflow: Workflow, topics: Topic) -> Step | None:
    """Like `refresh`, but also for topics not read since the workflow woke. An event may have been lost."""
    return _reader(workflow, topics.value & (workflow.observed.stale | ~workflow.observed.read_since_wake))


def _reader(workflow: Workflow, wanted: int) -> Step | None:
    topics = Topic.BASE | Topic.RULES | Topic.CI
    if workflow.subject.issue:
        topics |= Topic.ISSUE | Topic.COMMENTS
    if workflow.pull:
        topics |= Topic.COMMENTS if workflow.is_merged else Topic.COMMENTS | Topic.PULL | Topic.REVIEWS
    elif workflow.subject.pull:
        topics |= Topic.COMMENTS | Topic.PULL
    if not (workflow.pull and workflow.owns(workflow.conversations[-1])):
        topics &= ~Topic.REVIEWS
    return next((step for step in _READERS if step.spec.reads.value & wanted & topics.value), None)


def wakes_on(workflow: Workflow) -> Topic:
    """The topics whose events wake the workflow. Other events are kept until it wakes."""
    if workflow.ended:
        return Topic.COMMENTS
    people = PEOPLE | Topic.PLAIN_COMMENT
    if not workflow.is_published or workflow.task or workflow.is_merged:
        return people
    if workflow.reason is Reason.MERGE_LOCK:
        return people | Topic.CI
    if workflow.reason is Reason.CI_RUNNING and workflow.observed.stale & Topic.CI.value:
        # CI is stale already, and a timer is set for the next read.
        return people | Topic.BASE
    return people | Topic.CI | Topic.BASE


def with_events(workflow: Workflow, topics: Topic) -> Workflow:
    """Mark the topics of the events that have arrived as stale."""
    if Topic.PLAIN_COMMENT in topics and not workflow.ended:
        workflow = workflow.mark_stale(Topic.COMMENTS)
    topics &= ~Topic.PLAIN_COMMENT
    workflow = workflow.mark_stale(topics)
    if topics and workflow.reason in (Reason.MERGE_BLOCKED, Reason.MERGE_PENDING):
        # Whatever blocked the merge may be gone, and only another try can tell.
        return workflow.with_merging(refusal=None)
    return workflow


def with_assumed_events(workflow: Workflow) -> Workflow:
    """Mark as stale what may have changed unseen, for a run that gets no webhooks."""
    waits = workflow.reason is not None and workflow.reason.kind is ReasonKind.EXTERNAL
    return with_events(workflow, Topic.WATCHED if waits else Topic.ISSUE | Topic.COMMENTS)
