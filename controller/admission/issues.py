"""Builds the workflow of an issue, from the text and the comments as they stood when it was asked for."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from controller.admission import starting
from controller.admission.linked_issues import linked_issues
from controller.context.trust import trusted_among
from controller.process.runtime import Runtime
from policy.model.events import Topic, text_revision
from policy.model.forge import Comment, Conversation, Issue, Person
from policy.model.holds import Hold, Reason
from policy.model.workflow import Workflow
from policy.people import admission, vouching
from policy.text.inbound import picture_urls, visible_text


async def build(
    runtime: Runtime,
    options: starting.StartOptions,
    issue: Issue,
    *,
    at: float,
    text_revision_seen: str | None = None,
    known_trusted: Person | None = None,
) -> Workflow:
    """`at` is when the actor asked, and `text_revision_seen` identifies the text that they saw.

    `known_trusted` is the trusted person who asked on the issue itself. Raises BadArgument.
    """
    tracker = runtime.forge(options.forge).tracker(options.repository)
    conversation = Conversation("issue", issue.number)
    every_comment, edits = await asyncio.gather(tracker.comments(conversation), tracker.edits(conversation))
    comments = [comment for comment in every_comment if comment.at <= at]
    editors = admission.editors_since(edits or (), at - admission.EDIT_WINDOW_SECONDS)
    people = {issue.author, *editors, *(comment.author for comment in comments)}
    trusted = {each for each in people if each == known_trusted}
    trusted |= await trusted_among(people - trusted, runtime, options.forge, tracker)
    admission.check_size(len(issue.body) + sum(len(each.body) for each in comments if each.author in trusted))
    stood = [
        each
        for each in comments
        if each.author in trusted or vouching.stood_before_label_by(known_trusted, each, at)
    ]
    vouched = await starting.vouched_comments(runtime, tracker, conversation, stood, trusted)

    title, text = runtime.redact(admission.visible_title(issue)), runtime.redact(visible_text(issue.body))
    workflow = _on_issue(starting.new_workflow(runtime, options, title, text, issue), issue, vouched, trusted)
    texts = [text, *(each.text for each in workflow.request.comments if not each.is_outsider)]
    linked = await linked_issues(runtime, options.forge, tracker, issue, texts)
    workflow = replace(workflow, request=replace(workflow.request, linked_issues=linked)).with_observed(
        last_comment={conversation.key: max((comment.id for comment in comments), default=0)}
    )
    has_changed = text_revision_seen not in (None, workflow.observed.text_revision)
    why = admission.why_to_confirm(issue, edits, trusted, at, has_changed=has_changed)
    return workflow.stopped_by(Hold(Reason.CONFIRM_TEXT, why)) if why else workflow


def _on_issue(workflow: Workflow, issue: Issue, vouched: Sequence[Comment], trusted: set[Person]) -> Workflow:
    bodies = (issue.body, *(comment.body for comment in vouched))
    pictures = dict.fromkeys(url for body in bodies for url in picture_urls(body))
    request = replace(
        workflow.request,
        from_stranger=issue.author not in trusted,
        is_bug=admission.is_bug(issue.labels),
        issue_type=issue.type,
        comments=tuple(vouching.as_feedback(vouched, trusted)),
        pictures=tuple(pictures)[: vouching.MAX_PICTURES],
    )
    revision = text_revision(issue.title, issue.body)
    return (
        vouching.mark_passed_on(replace(workflow, request=request), vouched)
        .with_observed(labels=issue.labels, text_revision=revision, is_confidential=issue.confidential)
        # An event between our reads and the first save would find no workflow to wake.
        .mark_stale(Topic.ISSUE | Topic.COMMENTS)
    )
