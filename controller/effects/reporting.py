"""The effects that write comments and labels. A comment is looked for, by marker and author, before it is posted."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from adapters.forges.protocol import Forbidden, ForgeError, NotFound, Tracker
from controller.context.step import StepContext
from controller.effects.registry import effect
from controller.messages import forge as messages
from policy.forge_state import reporting
from policy.forge_state.markers import marker_of, with_marker
from policy.model.forge import APPROVED_LABEL, Comment, Conversation, ReviewThread
from policy.model.forge_state import Notice
from policy.model.status import STATE_LABELS, state_label
from policy.model.steps import Step
from policy.model.workflow import Update, Workflow, require


def _own_comment(comments: Sequence[Comment], marker: str) -> Comment | None:
    return next((each for each in comments if marker_of(each) == marker), None)


async def post_once(tracker: Tracker, conversation: Conversation, marker: str, text: str) -> Comment:
    posted = _own_comment(await tracker.comments(conversation), marker)
    return posted or await tracker.add_comment(conversation, with_marker(text, marker))


async def _reply_once(context: StepContext, pull: int, thread: ReviewThread, marker: str, text: str) -> None:
    if not _own_comment(thread.comments, marker):
        await context.host.reply(pull, thread, with_marker(text, marker))


async def _post_with_fallback(
    context: StepContext, first: Conversation, marker: str, text: str
) -> tuple[Conversation, Comment]:
    """Post a comment once, in `first` or else in another of the workflow's conversations.

    If the issue is locked or gone, the pull request may still take a comment, and the other way round.
    """
    try:
        return first, await post_once(context.tracker, first, marker, text)
    except ForgeError:
        for other in context.workflow.conversations:
            if other != first:
                with suppress(ForgeError):
                    return other, await post_once(context.tracker, other, marker, text)
        raise


@effect(Step.REPORT_STATUS)
async def report_status(context: StepContext) -> Update:
    """Edit the workflow's one status comment, or post it."""
    tracker, conversation = context.tracker, context.workflow.conversations[0]
    marker, text = f"{context.workflow.id}:status", await messages.render(context, "status")
    comment, body = context.workflow.reported.status_comment, with_marker(text, marker)
    if comment is not None:
        try:
            await tracker.edit_comment(conversation, comment, body)
        except NotFound:
            comment = None
    if comment is None:
        posted = await post_once(tracker, conversation, marker, text)
        comment = posted.id
        if posted.body.strip() != body.strip():
            await tracker.edit_comment(conversation, comment, body)
    key, at = reporting.status_key(context.workflow), context.now
    return lambda workflow: workflow.with_reported(status_comment=comment, status_key=key, status_at=at)


@effect(Step.REPORT_NOTICE)
async def report_notice(context: StepContext) -> Update:
    """Post a new comment, so that people are notified of a hold that needs them, or of the end."""
    key, text = require(reporting.notice_key(context.workflow)), await messages.notice(context)
    first, marker = (
        context.request.asked_in or context.workflow.conversations[0],
        f"{context.workflow.id}:{key}",
    )
    conversation, comment = await _post_with_fallback(context, first, marker, text)
    notice = Notice(key=key, conversation=conversation, comment=comment.id, at=comment.at)
    return lambda workflow: workflow.with_reported(notice=notice)


@effect(Step.REPORT_LABEL)
async def report_label(context: StepContext) -> Update:
    conversation, label = context.workflow.conversations[0], state_label(context.workflow)
    if conversation.kind == "issue":
        labels = (await context.tracker.issue(conversation.number)).labels
    else:
        labels = (await context.host.pull(conversation.number)).labels
    if label and label not in labels:
        await context.tracker.add_label(conversation, label)
    for other in sorted(labels.intersection(STATE_LABELS) - {label}):
        await context.tracker.remove_label(conversation, other)
    return lambda workflow: workflow.with_reported(label=label)


@effect(Step.REMOVE_APPROVAL_LABEL)
async def remove_approval_label(context: StepContext) -> Update:
    for conversation in context.workflow.conversations:
        await context.tracker.remove_label(conversation, APPROVED_LABEL)

    def update(workflow: Workflow) -> Workflow:
        pull = workflow.pull and replace(workflow.pull, labels=workflow.pull.labels - {APPROVED_LABEL})
        labels = workflow.observed.labels - {APPROVED_LABEL}
        return workflow.with_publication(pull=pull).with_observed(labels=labels)

    return update


async def _threads_by_id(context: StepContext) -> dict[str, tuple[int, ReviewThread]]:
    """Read the review threads, each with its pull request's number. A fix may have two pull requests."""
    pulls = (each.number for each in context.workflow.conversations if each.kind == "pull")
    return {thread.id: (pull, thread) for pull in pulls for thread in await context.host.review_threads(pull)}


@effect(Step.ANSWER_FEEDBACK)
async def answer_feedback(context: StepContext) -> Update:
    due = context.workflow.answers_due
    threads = await _threads_by_id(context) if any(each.thread for each in due) else {}
    for each in due:
        marker = f"{context.workflow.id}:answer:{each.feedback_count}"
        text = await messages.render(context, "answer", reply=each)
        if each.thread is None:
            await _post_with_fallback(
                context, each.conversation or context.workflow.conversations[0], marker, text
            )
        elif each.thread in threads:
            pull, thread = threads[each.thread]
            await _reply_once(context, pull, thread, marker, text)
            # Leave the thread open if someone has written there since, as they may not be satisfied.
            is_settled = each.changed and reporting.is_thread_addressed(context.workflow, thread)
            if is_settled and not thread.resolved and pull == context.pull_number:
                with suppress(Forbidden):
                    await context.host.resolve(context.pull_number, thread)
    return lambda workflow: workflow.with_reported(
        pending_answers=tuple(each for each in workflow.reported.pending_answers if each not in due)
    )


@effect(Step.REPLY_TO_COMMAND)
async def reply_to_command(context: StepContext) -> Update:
    reply = context.workflow.reported.pending_replies[0]
    text = await messages.render(context, "reply", reply=reply)
    marker = f"reply:{reply.command}:{reply.comment}"
    threads = await context.host.review_threads(reply.conversation.number) if reply.thread else ()
    if thread := next((each for each in threads if each.id == reply.thread), None):
        await _reply_once(context, reply.conversation.number, thread, marker, text)
    else:
        await _post_with_fallback(context, reply.conversation, marker, text)
    return lambda workflow: workflow.with_reported(
        pending_replies=tuple(each for each in workflow.reported.pending_replies if each != reply)
    )
