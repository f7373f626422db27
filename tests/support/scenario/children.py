"""Events of a workflow's children. A scenario runs no child, so these stand in for the summaries that they send."""

from dataclasses import replace

from policy.model.family import ConsentTarget, Question
from policy.model.holds import Reason
from policy.model.workflow import Message, Workflow
from policy.people.family import STATE_BY_END
from policy.stages.children import with_summary
from tests.support.scenario.events import event


def newest(workflow, key):
    """The child as it was spawned, with each message that has been sent to it since."""
    *_, child = (each for each in workflow.outbox if isinstance(each, Workflow) and each.parent.key == key)
    for each in workflow.outbox:
        if isinstance(each, Message) and each.to == child.id:
            child = each.update(child)
    return child


@event
def child_stops(s, key, reason, *, pull=None, takes=("retry", "feedback")):
    """Without a pull request, it asks through its parent."""
    *_, child = (each for each in s.workflow.children if each.key == key)
    reason, target = Reason(reason), ConsentTarget("revision", (key,), is_first=True)
    summary = replace(
        child,
        state=STATE_BY_END.get(reason.kind, "waiting"),
        reason=reason,
        pull=pull,
        is_merged=reason is Reason.MERGED,
        question=None if pull else Question(notice_key=reason.value, controls=takes, consent=target),
    )
    s.workflow = with_summary(s.workflow, summary)


def child_merges(key):
    return child_stops(key, "merged", pull=9)
