"""What a workflow makes of the issue, comments and reviews that it has read."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from policy import controls
from policy.admission import visible_title
from policy.controls import AWAITS_APPROVAL, Control, Refused, with_feedback
from policy.definition import Remark
from policy.forge import READY_LABEL, Comment, Conversation, Issue, Labelling, Person, Review, ReviewThread
from policy.holds import Hold, Reason
from policy.showing import awaits_approval, thread_key
from policy.text.commands import Command, parse_commands
from policy.text.inbound import visible_text
from policy.work_item import text_revision
from policy.workflow import Note, Owed, Workflow, known

MOST_OWED = 5
"""A flood of commands gets a few replies, not one each."""


def with_issue(workflow: Workflow, issue: Issue | None, blockers: Sequence[str] = ()) -> Workflow:
    """None: the issue was deleted or moved."""
    if issue:
        workflow = replace(
            workflow, seen=replace(workflow.seen, labels=issue.labels, blockers=tuple(blockers))
        )
    if blockers:
        workflow = replace(workflow, definition=replace(workflow.definition, locked_base=None))
    if workflow.delivery.merged:
        return workflow
    if issue is None or not issue.open:
        return workflow.held(Hold(Reason.ISSUE_CLOSED))
    if workflow.definition.by_label and READY_LABEL not in issue.labels:
        return workflow.held(Hold(Reason.LABEL_REMOVED))
    return workflow


def with_edit(workflow: Workflow, issue: Issue, editors: Collection[Person], trusted: bool) -> Workflow:
    """`editors` are all since admission: once a stranger has had a hand in the text, no edit vouches for it."""
    seen = replace(workflow.seen, text_revision=text_revision(issue.title, issue.body))
    if not (editors and trusted) or workflow.ended:
        return replace(workflow, seen=seen)
    by = ", ".join(sorted(editor.login for editor in editors))
    text = f"The issue was edited, and now reads:\n\n# {visible_title(issue)}\n\n{visible_text(issue.body)}"
    workflow = with_feedback(replace(workflow, seen=seen), Remark(by=by, text=text))
    return workflow.noting(Note(kind="feedback", title="edit", by=by, text=text))


def with_approval_label(workflow: Workflow, labelling: Labelling) -> Workflow:
    """The labeller is trusted."""
    if awaits_approval(workflow) and labelling.at >= known(workflow.shown.notice).at:
        return controls.apply(workflow, Control("approve", labelling.actor.login))
    return workflow


def unread(workflow: Workflow, conversation: Conversation, comments: Sequence[Comment]) -> list[Comment]:
    last = workflow.seen.last_comment.get(cursor_name(conversation), 0)
    return [comment for comment in comments if comment.id > last]


def cursor_name(conversation: Conversation) -> str:
    return f"{conversation.kind}/{conversation.number}"


def commands_in(workflow: Workflow, comment: Comment) -> list[Command]:
    commands = parse_commands(comment.body)
    notice = workflow.shown.notice
    is_answer = workflow.reason is Reason.QUESTIONS and notice is not None and comment.at >= notice.at
    if not commands and is_answer and (text := visible_text(comment.body).strip()):
        return [Command("feedback", text)]
    return commands


def with_comments(
    workflow: Workflow, conversation: Conversation, comments: Sequence[Comment], trusted: Collection[Person]
) -> Workflow:
    for comment in unread(workflow, conversation, comments):
        if comment.author in trusted:
            for command in commands_in(workflow, comment):
                workflow = _obeying(workflow, conversation, comment, command)
        cursors = {**workflow.seen.last_comment, cursor_name(conversation): comment.id}
        workflow = replace(workflow, seen=replace(workflow.seen, last_comment=cursors))
    return workflow


def _obeying(workflow: Workflow, conversation: Conversation, comment: Comment, command: Command) -> Workflow:
    reply = Owed(conversation=conversation, comment=comment.id, about=command.name)
    if command.name in controls.CONTROLS:
        try:
            if workflow.reason in AWAITS_APPROVAL and command.name == "approve":
                _need_request_before(workflow, conversation, comment)
            return controls.apply(workflow, Control(command.name, comment.author.login, command.argument))
        except Refused as refusal:
            reply = replace(reply, refusal=str(refusal))
    is_told = any((owed.about, owed.refusal) == (reply.about, reply.refusal) for owed in workflow.owed)
    return workflow if is_told else replace(workflow, owed=(*workflow.owed, reply)[:MOST_OWED])


def _need_request_before(workflow: Workflow, conversation: Conversation, comment: Comment) -> None:
    request = workflow.shown.notice
    if request and awaits_approval(workflow):
        is_beside = request.conversation == conversation
        if comment.id > request.comment if is_beside else comment.at > request.at:
            return
    raise Refused("An approval counts only when it is given after the request for the current revision.")


def with_reviews(
    workflow: Workflow,
    reviews: Sequence[Review],
    threads: Sequence[ReviewThread],
    trusted: Collection[Person],
) -> Workflow:
    reviews = [review for review in reviews if review.author in trusted]
    standing = {review.author.login: review.verdict for review in reviews if review.verdict != "commented"}
    said = {f"review/{review.id}": remark for review in reviews if (remark := _asked_in_review(review))}
    for thread in threads:
        comments = [comment for comment in thread.comments if comment.author in trusted]
        if comments and not thread.resolved:
            said[thread_key(thread, comments[-1])] = _asked_in_thread(thread, comments)
    new = [remark for key, remark in said.items() if key not in workflow.seen.heard]
    seen = replace(
        workflow.seen,
        heard=workflow.seen.heard.union(said),
        approvers=frozenset(login for login, verdict in standing.items() if verdict == "approved"),
        objectors=frozenset(login for login, verdict in standing.items() if verdict == "changes_requested"),
    )
    workflow = replace(workflow, seen=seen)
    if not new or workflow.ended:
        return workflow
    by = ", ".join(sorted({remark.by for remark in new}))
    note = Note(kind="feedback", title="review", by=by, text="\n\n".join(remark.text for remark in new))
    return with_feedback(workflow, *new).noting(note)


def _asked_in_review(review: Review) -> Remark | None:
    text = visible_text(review.body).strip()
    asks = text and review.verdict in ("changes_requested", "commented")
    return Remark(by=review.author.login, text=text) if asks else None


def _asked_in_thread(thread: ReviewThread, comments: Sequence[Comment]) -> Remark:
    text = "\n\n".join(visible_text(comment.body).strip() for comment in comments)
    place = f"{thread.path}:{thread.line}" if thread.path and thread.line else thread.path
    return Remark(by=comments[-1].author.login, text=text, thread=thread.id, place=place)
