"""Applies a pull request's reviews and review threads to a workflow, as approvals, feedback and commands."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from policy.forge_state.consent import may_predate_patch
from policy.forge_state.review_requests import mark_reviewed
from policy.model.events import Topic
from policy.model.forge import Comment, Conversation, Person, Review, ReviewThread
from policy.model.request import Feedback
from policy.model.workflow import Note, Workflow, require
from policy.people import vouching
from policy.people.commands import CommandSource, apply_command
from policy.people.comments import PLAIN
from policy.people.controls import add_feedback
from policy.slash_commands.parser import UNCLEAR, SlashCommand, asks_to_wait, parse_commands, without_controls
from policy.text.outbound import clip

CONTEXT_LINES = 8
MAX_CODE_LINES = 30
MAX_CODE = 4000


@dataclass(frozen=True, slots=True)
class _Post:
    """A review, or a thread up to its last trusted comment."""

    source: CommandSource
    feedback: Sequence[Feedback]
    passes_on: Sequence[Comment] = ()


def new_threads(
    workflow: Workflow, threads: Sequence[ReviewThread], trusted: Collection[Person]
) -> dict[str, ReviewThread]:
    """The open threads in which a trusted person has said something new, by key, each cut after that comment."""
    found = {}
    for thread in (each for each in threads if not each.resolved):
        if places := [place for place, each in enumerate(thread.comments) if each.author in trusted]:
            said = thread.comments[: places[-1] + 1]
            found[thread.key_at(said[-1])] = replace(thread, comments=said)
    return {key: each for key, each in found.items() if key not in workflow.observed.processed_reviews}


def with_reviews(
    workflow: Workflow,
    reviews: Sequence[Review],
    threads: Sequence[ReviewThread],
    trusted: Collection[Person],
) -> Workflow:
    conversation = Conversation("pull", require(workflow.pull).number)
    reviews = [review for review in reviews if review.author in trusted]
    new = {
        review.key: _in_review(review, conversation)
        for review in reviews
        if review.verdict != "dismissed" and review.key not in workflow.observed.processed_reviews
    }
    if any(post.source.comment.body for post in new.values()):
        # GitLab lists a review's summary among the plain comments too.
        replies = tuple(each for each in workflow.reported.pending_replies if each.command != PLAIN)
        workflow = workflow.with_reported(pending_replies=replies)
    for key, thread in new_threads(workflow, threads, trusted).items():
        new[key] = _in_thread(workflow, thread, trusted)
    workflow = mark_reviewed(workflow) if new else workflow
    latest = {_login(workflow, review.author): review for review in reviews if review.verdict != "commented"}
    approving = {login: each for login, each in latest.items() if each.verdict == "approved"}
    objecting = frozenset(login for login, each in latest.items() if each.verdict == "changes_requested")
    if any(review.key in new for review in approving.values()):
        # The syncs that kept the branch ready for this approval must not stand in the way of the merge.
        workflow = workflow.with_counters(syncs=0)
    workflow = workflow.with_observed(
        processed_reviews=workflow.observed.processed_reviews.union(new),
        approvals={login: _approved_commit(workflow, each) for login, each in approving.items()},
        changes_requested_by=objecting,
    )
    workflow = _with_review_feedback(workflow, [item for post in new.values() for item in post.feedback])
    for post in new.values():
        workflow, body = vouching.mark_passed_on(workflow, post.passes_on), post.source.comment.body
        commands = parse_commands(body, beside_code=post.source.thread is not None)
        for command in [*commands, SlashCommand(UNCLEAR)] if asks_to_wait(body) else commands:
            if command.name != "feedback":
                workflow = apply_command(workflow, post.source, command)
    in_open_threads = [each for thread in threads if not thread.resolved for each in thread.comments]
    return vouching.with_withheld(workflow, vouching.THREADS, in_open_threads, trusted)


def _login(workflow: Workflow, reviewer: Person) -> str:
    """The reviewer's login. The requester keeps the stored one, so that a rename cannot let them approve their own."""
    request = workflow.request
    return request.actor if reviewer.id and reviewer.id == request.actor_id else reviewer.login


def _approved_commit(workflow: Workflow, review: Review) -> str | None:
    """The approved commit. If the forge names none, it is the head at the time that we first saw the approval."""
    if review.commit:
        return review.commit
    if review.key in workflow.observed.processed_reviews:
        return workflow.observed.approvals.get(_login(workflow, review.author), "")
    return "" if may_predate_patch(workflow, Topic.REVIEWS) else workflow.publication.pushed


def _with_review_feedback(workflow: Workflow, feedback: Sequence[Feedback]) -> Workflow:
    feedback = [each for each in feedback if each.thread or each not in workflow.feedback.pending]
    if not feedback or workflow.ended:
        return workflow
    own = [item for item in feedback if not item.is_outsider]
    by = ", ".join(sorted({item.by for item in own}))
    note = Note(kind="feedback", title="review", by=by, text="\n\n".join(item.text for item in own))
    return add_feedback(workflow, *feedback).with_note(note)


def _in_review(review: Review, conversation: Conversation) -> _Post:
    """Read a review's summary. It has no time, so `/ai approve` in it is refused as too early."""
    author = review.author
    text = without_controls(review.body, plain_words_count=review.verdict != "approved")
    item = Feedback(by=author.login, text=text, authors=(author,), conversation=conversation)
    comment = Comment(id=-review.id, author=author, body=review.body, at=0)
    return _Post(CommandSource(conversation, comment, commit=review.commit), [item] if text else [])


def _in_thread(workflow: Workflow, thread: ReviewThread, trusted: Collection[Person]) -> _Post:
    """Read a thread, whose last comment vouches for those above. One side's comments in a row make one feedback."""
    *earlier, last = *(each for each in thread.above if each.author not in trusted), *thread.comments
    stood = [each for each in earlier if each.author in trusted or vouching.stood_before_reply(each, last)]
    comments = [*vouching.passable(stood, trusted), last]
    # Commands from before the start were meant for an earlier workflow.
    comment = replace(last, id=-last.id, body=last.body if last.at >= int(workflow.created_at) else "")
    source = CommandSource(Conversation("pull", require(workflow.pull).number), comment, thread=thread.id)
    if not without_controls(last.body, beside_code=True):
        return _Post(source, [])
    location = f"{thread.path}:{thread.line}" if thread.path and thread.line else thread.path
    said = vouching.as_feedback(comments, trusted, beside_code=True)
    runs = [list(run) for _, run in groupby(said, lambda each: each.is_outsider and each.by)]
    feedback = [
        replace(
            run[-1],
            text="\n\n".join(each.text for each in run),
            authors=tuple(dict.fromkeys(author for each in run for author in each.authors)),
            thread=thread.id,
            location=location,
            code=clip("\n".join(thread.code.splitlines()[-MAX_CODE_LINES:]), MAX_CODE)
            if run is runs[0]
            else "",
        )
        for run in runs
    ]
    return _Post(source, feedback, passes_on=comments)


def lines_up_to(text: str, line: int) -> str:
    """The code of a thread whose forge sends none: the file's lines up to the one that was commented on."""
    return "\n".join(text.split("\n")[:line][-CONTEXT_LINES:])
