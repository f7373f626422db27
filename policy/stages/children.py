"""What the stages that have children share: spawning them, waiting for them, and sending them updates.

The store saves new children and delivers updates in the transaction that saves the sender, so a crash loses
none and repeats none.
"""

from collections.abc import Sequence
from dataclasses import replace

from policy.forge_state.refresh import force_refresh
from policy.model.engine_state import ControlState, FeedbackLog
from policy.model.events import Topic
from policy.model.family import Child, ChildRelation, root_id
from policy.model.forge_state import Observed
from policy.model.holds import Hold, Reason
from policy.model.request import Parent
from policy.model.workflow import Decision, Note, Update, Workflow
from policy.text.merge_holds import holding_labels


def wait_for(workflow: Workflow, children: Sequence[Child]) -> Hold | None:
    """One child's question is asked at a time, so that a person's answer can only mean that child."""
    asking = [child for child in children if child.question]
    if asking:
        return Hold(
            Reason.CHILD_NEEDS_PERSON, (workflow.asking if workflow.asking in asking else asking[0]).id
        )
    if any(child.state == "working" for child in children):
        return Hold(Reason.CHILDREN_WORKING)
    return Hold(Reason.CHILDREN_WAITING) if children else None


def clear_merge(workflow: Workflow) -> Decision | None:
    """Let a child merge once we have read again where people steer the family, since an event may be lost."""
    asking = next((each for each in workflow.children if each.asks_to_merge), None)
    if asking is None:
        return None
    return force_refresh(workflow, Topic.ISSUE | Topic.COMMENTS) or send_to_child(
        workflow, asking, lambda child: child.with_family(merge_clearance="given")
    )


def new_child(parent: Workflow, relation: ChildRelation, key: str, now: float) -> Workflow:
    """A child with its parent's request, mode and feedback, a new branch and no issue. Change it with `replace`.

    It gets its id when it is spawned.
    """
    subject, controls, received = parent.subject, parent.controls, parent.feedback.received
    request = replace(parent.request, by_label=False, digest=None)
    if subject.issue:
        request = replace(request, text=f"{request.title}\n\n{request.text}")
    # A branch of an earlier workflow on the same issue may still exist, with other work on it.
    branch = f"{subject.branch}-{key}-{root_id(parent.id)[:6]}"
    return Workflow(
        id="",
        created_at=now,
        request=request,
        subject=replace(subject, issue=None, branch=branch, strategy="worktree", locked_base=None),
        parent=Parent(relation, parent.id, key=key, issue=parent.cited_issue),
        controls=ControlState(mode=controls.mode, mode_set_by=controls.mode_set_by, trust=controls.trust),
        feedback=FeedbackLog(received=received, addressed=len(received)),
        observed=Observed(labels=hold_labels(parent)),
    )


def hold_labels(workflow: Workflow) -> frozenset[str]:
    """The labels on the issue that forbid a merge. They forbid that of a child too."""
    names = workflow.policy.hold_labels if workflow.base else ()
    return frozenset(holding_labels(workflow.observed.labels, names))


def spawn(workflow: Workflow, *wanted: Workflow) -> Workflow:
    """Give the new children their ids, and put them in the outbox."""
    children, new = list(workflow.children), []
    for each in wanted:
        assert each.parent and each.parent.relation not in ("batch", "fork")
        link = replace(each.parent, position=len(children))
        id, request = f"{workflow.id}-{len(children) + 1}", each.request
        summary = Child(id=id, relation=each.parent.relation, key=link.key, title=request.title)
        note = Note(kind="definition", title=request.title, by=request.actor, text=request.text)
        new.append(replace(each, id=id, parent=link).with_family(told=summary).with_note(note))
        children.append(summary)
    return replace(workflow, outbox=(*workflow.outbox, *new)).with_family(children=tuple(children))


def with_summary(workflow: Workflow, summary: Child) -> Workflow:
    children = (summary if each.id == summary.id else each for each in workflow.children)
    return workflow.with_family(children=tuple(children))


def send_to_child(workflow: Workflow, child: Child, update: Update) -> Workflow:
    """The child counts as working until it reports again, so that nothing is decided on its old state."""
    working = replace(child, state="working", reason=None, question=None, asks_to_merge=False)
    return with_summary(workflow, working).send(child.id, lambda each: update(each.with_family(told=None)))


def pass_feedback_on(workflow: Workflow, children: Sequence[Child]) -> Workflow:
    """Children that are spawned later get all of their parent's feedback anyway."""
    pending = workflow.feedback.pending
    for child in children:
        workflow = send_to_child(workflow, child, lambda each: each.with_more_feedback(*pending))
    return workflow.mark_feedback_addressed()
