"""Applies the changes that people make to an issue to its workflow: closing it, its labels, and edits."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from policy.forge_state.reporting import with_issue_state
from policy.model.forge import READY_LABEL, Issue, Person
from policy.model.holds import End, Reason
from policy.model.request import Feedback
from policy.model.workflow import Note, Workflow
from policy.people.controls import add_feedback
from policy.people.vouching import edit_text
from policy.stages.prepare import with_unlocked_base
from policy.text.inbound import visible_text


def with_issue(workflow: Workflow, issue: Issue | None, blockers: Sequence[str] = ()) -> Workflow:
    """Record the issue as it was just read. None means that it was deleted or moved."""
    if issue and issue.confidential and not (workflow.observed.is_confidential or workflow.ended):
        paused_by = workflow.controls.paused_by or "whoever made the issue confidential"
        workflow = workflow.with_controls(paused_by=paused_by)
    if issue:
        workflow = replace(workflow, subject=replace(workflow.subject, issue_url=issue.url))
        workflow = with_issue_state(workflow, is_open=issue.open).with_observed(
            labels=issue.labels, blockers=tuple(blockers), is_confidential=issue.confidential
        )
    if blockers:
        workflow = with_unlocked_base(workflow)
    if workflow.is_merged:
        return workflow
    # Feedback can arrive while we close the issue, and our own closing must not cancel that follow-up.
    if issue is None or not (issue.open or workflow.reported.closing_issue):
        return workflow.stopped_by(End(Reason.ISSUE_CLOSED))
    if workflow.request.by_label and READY_LABEL not in issue.labels:
        return workflow.stopped_by(End(Reason.LABEL_REMOVED))
    return workflow


def with_edit(
    workflow: Workflow, text_revision: str, issue: Issue, editors: Collection[Person], trusted: bool
) -> Workflow:
    """Pass an edit of the issue on as feedback, if everyone who has edited it since admission is trusted."""
    workflow = workflow.with_observed(text_revision=text_revision)
    if workflow.ended:
        return workflow
    if not (editors and trusted):
        return workflow.with_observed(has_withheld_edit=workflow.request.from_stranger)
    by = ", ".join(sorted(editor.login for editor in editors))
    text = edit_text(issue, visible_text(issue.body))
    workflow = add_feedback(workflow, Feedback(by=by, text=text, authors=tuple(editors)))
    return workflow.with_note(Note(kind="feedback", title="edit", by=by, text=text))
