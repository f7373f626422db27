"""Carries out what trusted people ask for on the forge: `/ai` commands, button clicks and the approval label."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from policy.errors import Refused
from policy.forge_state import consent
from policy.forge_state.reporting import awaits_approval, is_notice_posted
from policy.model.events import Topic
from policy.model.forge import Comment, Conversation, LabelEvent, Person
from policy.model.forge_state import PendingReply
from policy.model.pipeline_names import SETUP
from policy.model.request import Feedback
from policy.model.workflow import Workflow, require
from policy.people import controls, pull_jobs
from policy.people.controls import Control
from policy.slash_commands.parser import UNCLEAR, SlashCommand

MAX_PENDING_REPLIES = 5
"""A flood of commands gets a few replies, not one each."""


@dataclass(frozen=True, slots=True)
class CommandSource:
    """The comment, review or review thread in which a trusted person gave a command."""

    conversation: Conversation
    comment: Comment
    """That of a review or a thread has a negative id, which no comment in the conversation can have."""
    commit: str | None = None
    """The commit that a review is about."""
    thread: str | None = None

    @property
    def is_comment(self) -> bool:
        return self.comment.id > 0


def with_approval_label(workflow: Workflow, event: LabelEvent) -> Workflow:
    """Count a trusted person's `ai-approved` label as an approval, if it was set after we asked for one."""
    if awaits_approval(workflow) and event.at >= require(workflow.reported.notice).at:
        return _apply_to_current(workflow, Control("approve", event.actor.login))
    return workflow


def starting_command(conversation: Conversation, commands: Sequence[SlashCommand]) -> SlashCommand | None:
    """The command that can start a workflow by itself: `setup`, or on an issue a `start` that names a branch."""
    for each in commands:
        names_base = each.name == "start" and "on" in each.argument.split()
        if each.name == SETUP or (names_base and conversation.kind == "issue"):
            return each
    return None


def makes_way_for(workflow: Workflow, comment: Comment) -> bool:
    """Whether the workflow had ended for good when the comment was written, so that a new one may start."""
    notice = workflow.reported.notice
    is_later = notice is None or notice.conversation.kind != "issue" or comment.id > notice.comment
    return workflow.ended and workflow.reason not in controls.AWAITS_START and is_later


def apply_command(
    workflow: Workflow, source: CommandSource, command: SlashCommand, above: tuple[Feedback, ...] = ()
) -> Workflow:
    """Carry out a trusted person's command, unless it is meant for admission or for another workflow."""
    conversation, comment = source.conversation, source.comment
    if starting_command(conversation, [command]) and (
        command.name == SETUP or makes_way_for(workflow, comment)
    ):
        return workflow  # Admission starts a workflow for it.
    if not (workflow.owns(conversation) or pull_jobs.is_answer_for(workflow, command)):
        return _with_shared_control(workflow, comment.author, command)
    # Admission looks for jobs only in comments.
    if conversation.kind == "pull" and source.is_comment and (named := pull_jobs.job_named_by(command)):
        job, argument = named
        if workflow.ended or not job.is_for_writer(argument):
            return workflow
        if not argument:
            command = SlashCommand("retry" if "retry" in controls.allowed(workflow) else "status")
    return _apply_or_reply(workflow, source, command, above)


def _apply_or_reply(
    workflow: Workflow, source: CommandSource, command: SlashCommand, above: tuple[Feedback, ...]
) -> Workflow:
    conversation, comment = source.conversation, source.comment
    reply = PendingReply(
        conversation=conversation, comment=comment.id, command=command.name, thread=source.thread
    )
    if command.name == "trust":
        # `policy.people.comments` handles it, since only a comment's time can be compared with the edits.
        reply = replace(reply, refusal="Say it in a comment on the issue, where you see the text.")
    elif command.name == UNCLEAR:
        if workflow.ended:
            reply = replace(reply, command="status")
        elif not workflow.is_paused:
            workflow = apply_command(workflow, source, SlashCommand("pause"))
    elif _is_allowed_consent(workflow, command.name) and not _is_about_current(workflow, source, command):
        reply = replace(reply, refusal=consent.outdated_message(workflow))
    elif command.name in controls.CONTROLS:
        try:
            control = Control(command.name, comment.author.login, command.argument, by_id=comment.author.id)
            return _apply_to_current(workflow, replace(control, conversation=conversation, above=above))
        except Refused as refusal:
            if command.otherwise:
                feedback = SlashCommand("feedback", command.otherwise)
                return apply_command(workflow, replace(source, thread=None), feedback, above)
            reply = replace(reply, refusal=str(refusal))
    return queue_reply(workflow, reply)


def _with_shared_control(workflow: Workflow, sender: Person, command: SlashCommand) -> Workflow:
    """A control that does not apply here may be meant for another workflow, so it gets no reply."""
    name = "pause" if command.name == UNCLEAR else command.name
    if name in pull_jobs.SHARED_CONTROLS:
        with suppress(Refused):
            return controls.apply(workflow, Control(name, sender.login, command.argument, by_id=sender.id))
    return workflow


def with_click(workflow: Workflow, control: Control, commit: str) -> Workflow:
    """Carry out the click of a button on our check of that commit, or raise Refused."""
    if _is_allowed_consent(workflow, control.name) and not consent.is_current_patch(workflow, commit):
        # There is no comment to reply to, so the commit stands in for its id.
        reply = PendingReply(
            conversation=workflow.conversations[-1], comment=int(commit[:8], 16), command=control.name
        )
        return queue_reply(workflow, replace(reply, refusal=consent.outdated_message(workflow)))
    return _apply_to_current(workflow, control)


def queue_reply(workflow: Workflow, reply: PendingReply) -> Workflow:
    pending = workflow.reported.pending_replies
    if not any((each.command, each.refusal) == (reply.command, reply.refusal) for each in pending):
        pending = (*pending, reply)[:MAX_PENDING_REPLIES]
    return workflow.with_reported(pending_replies=pending, muted=False)


def _is_allowed_consent(workflow: Workflow, name: str) -> bool:
    spec = controls.CONTROLS.get(name)
    return spec is not None and spec.is_consent and name in controls.allowed(workflow)


def _apply_to_current(workflow: Workflow, control: Control) -> Workflow:
    """Apply a control whose sender is known to have seen the current plan or revision."""
    return controls.apply(workflow, replace(control, shown=consent.consent_target(workflow).ids))


def _is_about_current(workflow: Workflow, source: CommandSource, command: SlashCommand) -> bool:
    """`merge` must come after the push of the current patch, and any other consent after our latest notice."""
    if command.name == "merge":
        if source.commit:
            return consent.is_current_patch(workflow, source.commit)
        return not consent.may_predate_patch(workflow, Topic.COMMENTS if source.is_comment else Topic.REVIEWS)
    notice, comment = workflow.reported.notice, source.comment
    if notice is None or not is_notice_posted(workflow):
        return False
    return (
        comment.id > notice.comment if notice.conversation == source.conversation else comment.at > notice.at
    )
