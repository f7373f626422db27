"""Applies the comments on an issue or a pull request to a workflow, as commands, feedback and vouching."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from policy.errors import Refused
from policy.forge_state.review_requests import mark_reviewed
from policy.model.engine_state import Trust
from policy.model.forge import Comment, Conversation, Person
from policy.model.forge_state import PendingReply
from policy.model.holds import AWAITS_LOG, Reason
from policy.model.workflow import Workflow
from policy.people import controls, vouching
from policy.people.commands import CommandSource, apply_command, queue_reply
from policy.slash_commands.parser import (
    UNCLEAR,
    SlashCommand,
    asks_to_wait,
    is_small_talk,
    parse_commands,
    text_before_commands,
)
from policy.text.inbound import visible_text

PLAIN = "plain"
"""Names the reply to a plain comment on the pull request, which says how to have it acted on."""
SEE_ABOVE = "Go on with what is said above."


def unread(workflow: Workflow, conversation: Conversation, comments: Sequence[Comment]) -> list[Comment]:
    last = workflow.observed.last_comment.get(conversation.key, 0)
    return [comment for comment in comments if comment.id > last]


def needs_issue(workflow: Workflow, new: Sequence[Comment], trusted: Collection[Person]) -> bool:
    """Whether one of the new comments may vouch for the present text of a stranger's issue."""
    return (workflow.request.from_stranger and workflow.subject.issue is not None) and any(
        workflow.observed.has_withheld_edit or SlashCommand("trust") in parse_commands(each.body)
        for each in new
        if each.author in trusted
    )


def with_comments(
    workflow: Workflow,
    conversation: Conversation,
    comments: Sequence[Comment],
    trusted: Collection[Person],
    edited_issue: Comment | None = None,
) -> Workflow:
    """`comments` are all of the conversation. `edited_issue` is from `vouching.edited_issue`."""
    for comment in unread(workflow, conversation, comments):
        if comment.author in trusted:
            workflow = _with_comment(workflow, conversation, comment, comments, trusted, edited_issue)
        last_comment = {**workflow.observed.last_comment, conversation.key: comment.id}
        workflow = workflow.with_observed(last_comment=last_comment)
    if edited_issue and not vouching.not_passed_on(workflow, [edited_issue]):
        workflow = workflow.with_observed(has_withheld_edit=False)
    if _is_given(workflow, conversation):
        return workflow
    return vouching.with_withheld(workflow, conversation.key, comments, trusted)


def _with_comment(
    workflow: Workflow,
    conversation: Conversation,
    comment: Comment,
    comments: Sequence[Comment],
    trusted: Collection[Person],
    edit: Comment | None,
) -> Workflow:
    """Apply a trusted comment. Its feedback includes the unseen comments above it, so that "see above" works."""
    commands, count = parse_commands(comment.body), _feedback_count(workflow)
    is_trust = SlashCommand("trust") in commands
    has_edit = workflow.observed.has_withheld_edit and conversation.kind == "issue"
    unseen = vouching.not_passed_on(
        workflow, [edit, *comments] if edit and (is_trust or has_edit) else comments
    )
    above = vouching.passable(
        [each for each in unseen if vouching.stood_before_reply(each, comment)], trusted
    )
    vouches = any(each.is_outsider for each in vouching.as_feedback(_by_people(above), trusted))
    lead = replace(comment, body=text_before_commands(comment.body))
    context = tuple(vouching.as_feedback([*above, lead], trusted))
    if not commands:
        commands = _meaning_of_plain_words(workflow, conversation, comment, vouches=vouches)
    elif (is_trust and edit in above) or (vouches and _goes_on_from_questions(workflow, commands)):
        commands.append(SlashCommand("feedback", SEE_ABOVE))
    for command in commands:
        if command.name == "trust" and workflow.owns(conversation):
            workflow = _with_trust(workflow, conversation, comment, edit)
        elif command.name == PLAIN:
            # The revision stands in for the comment's id, so people who talk among themselves are told once.
            number = workflow.engine.revisions_made
            workflow = queue_reply(
                workflow, PendingReply(conversation=conversation, comment=number, command=PLAIN)
            )
        else:
            said = () if _feedback_count(workflow) > count else context
            workflow = apply_command(workflow, CommandSource(conversation, comment), command, said)
    if _feedback_count(workflow) == count:
        return workflow
    if conversation.kind == "pull":
        workflow = mark_reviewed(workflow)
    return vouching.mark_passed_on(workflow, [*above, comment])


def _feedback_count(workflow: Workflow) -> int:
    """Count the accepted feedback by its notes, which also cover feedback that went on to a child."""
    return sum(note.kind == "feedback" for note in workflow.notes)


def _is_given(workflow: Workflow, conversation: Conversation) -> bool:
    """Whether this is someone else's pull request, where plain comments are between its author and reviewers."""
    return conversation == Conversation("pull", workflow.subject.pull or 0)


def _by_people(comments: Sequence[Comment]) -> list[Comment]:
    return [each for each in comments if not each.author.is_bot]


def _goes_on_from_questions(workflow: Workflow, commands: Sequence[SlashCommand]) -> bool:
    return workflow.reason is Reason.QUESTIONS and [each.name for each in commands] == ["start"]


def _meaning_of_plain_words(
    workflow: Workflow, conversation: Conversation, comment: Comment, *, vouches: bool
) -> list[SlashCommand]:
    """People also talk to each other, so a comment without `/ai` is feedback only where it must not be missed."""
    text, notice = visible_text(comment.body).strip(), workflow.reported.notice
    if not text or workflow.ended or workflow.is_merged:
        return []
    reason = (workflow.asking or workflow).reason
    is_asked_for = reason in (Reason.QUESTIONS, Reason.AGENT_BLOCKED) or (
        reason in AWAITS_LOG and "```" in text
    )
    is_answer = is_asked_for and notice is not None and comment.at >= notice.at
    if not is_answer and _is_given(workflow, conversation):
        return []
    if not (is_answer or vouches) and (comment.author.is_bot or is_small_talk(text)):
        return []
    # GitLab lists a review's summary among the plain comments too.
    said = (each.text for each in workflow.feedback.received if comment.author in each.authors)
    if conversation.kind == "pull" and not vouches and text in said:
        return []
    is_on_pull, feedback = conversation.kind == "pull", SlashCommand("feedback", text)
    if (is_answer or is_on_pull or vouches) and asks_to_wait(comment.body):
        return [feedback, SlashCommand(UNCLEAR)]
    # A merge would not wait for the person to say it again.
    if is_answer or vouches or (is_on_pull and workflow.should_merge):
        return [feedback]
    return [SlashCommand(PLAIN)] if is_on_pull else []


def _with_trust(
    workflow: Workflow, conversation: Conversation, comment: Comment, edit: Comment | None
) -> Workflow:
    """Carry out `/ai trust`. After an edit, the work so far rests on another text, and needs one more approval."""
    reply = PendingReply(conversation=conversation, comment=comment.id, command="trust")
    if edit and not (vouching.stood_before_reply(edit, comment) and vouching.passable([edit], ())):
        why = (
            "The issue may not read as you saw it: it was edited after your comment, or its history cannot "
            "be read, or it has HTML that can hide text. Read it and ask again, or approve each revision."
        )
        return queue_reply(workflow, replace(reply, refusal=why))
    if edit and workflow.controls.trust:
        return workflow
    try:
        workflow = controls.apply(workflow, controls.Control("trust", comment.author.login))
    except Refused as refusal:
        return queue_reply(workflow, replace(reply, refusal=str(refusal)))
    if edit is None:
        return workflow
    return queue_reply(workflow.with_controls(trust=Trust(comment.author.login, awaits_approval=True)), reply)
