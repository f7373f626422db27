"""The effects that read a stale topic from the forge. `policy.people` decides what follows from it."""

import asyncio
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from adapters.forges.protocol import NotFound
from controller.context.step import StepContext
from controller.context.trust import with_hidden_marked
from controller.effects.history import is_base_rewritten
from controller.effects.registry import effect
from policy.engine import retries
from policy.forge_state import consent
from policy.forge_state.reporting import awaits_approval
from policy.model.events import Topic, text_revision
from policy.model.forge import APPROVED_LABEL, Comment, Conversation, Issue, Review, ReviewThread
from policy.model.forge_state import BaseHead
from policy.model.steps import Step
from policy.model.workflow import Update, compose, require, unchanged
from policy.people import comments, reviews, vouching
from policy.people.admission import editors_since
from policy.people.commands import with_approval_label
from policy.people.issue_changes import with_edit, with_issue
from policy.stages import publish, sync

Post = TypeVar("Post", Comment, Review)


@effect(Step.READ_ISSUE)
async def read_issue(context: StepContext) -> Update:
    number = require(context.subject.issue)
    try:
        issue, blockers = await asyncio.gather(context.tracker.issue(number), _blockers(context, number))
    except NotFound:
        return _read(Topic.ISSUE, lambda workflow: with_issue(workflow, None))
    return _read(
        Topic.ISSUE,
        lambda workflow: with_issue(workflow, issue, blockers),
        await _edit(context, issue),
        await _approval_label(context, Conversation("issue", number), issue.labels),
    )


async def _blockers(context: StepContext, number: int) -> Sequence[str]:
    with suppress(NotFound):
        return () if context.workflow.base else await context.tracker.open_blockers(number)
    return ()


async def _edit(context: StepContext, issue: Issue) -> Update:
    revision, redact = text_revision(issue.title, issue.body), context.runtime.redact
    if revision == context.workflow.observed.text_revision:
        return unchanged
    edits = await context.tracker.edits(Conversation("issue", issue.number))
    editors = editors_since(edits or (), context.workflow.created_at)
    trusted = await context.trusted_among(editors) == editors
    edited = replace(issue, title=redact(issue.title), body=redact(issue.body))
    return lambda workflow: with_edit(workflow, revision, edited, editors, trusted)


async def _approval_label(context: StepContext, conversation: Conversation, labels: frozenset[str]) -> Update:
    if APPROVED_LABEL not in labels or not awaits_approval(context.workflow):
        return unchanged
    labelling = await context.tracker.last_label_event(conversation, APPROVED_LABEL)
    if labelling is None or not await context.trusted_among([labelling.actor]):
        return unchanged
    return lambda workflow: with_approval_label(workflow, labelling)


@effect(Step.READ_COMMENTS)
async def read_comments(context: StepContext) -> Update:
    updates = await asyncio.gather(*(_comments(context, each) for each in context.workflow.conversations))
    return _read(Topic.COMMENTS, *updates)


async def _comments(context: StepContext, conversation: Conversation) -> Update:
    before = context.workflow
    try:
        said = _redacted(context, await context.tracker.comments(conversation))
    except NotFound:
        # Taking this for "no comments" could let a merge pass a `/ai stop`.
        if not before.ended and retries.doubts(before, Step.READ_COMMENTS):
            raise
        return unchanged
    trusted = await context.trusted_among(vouching.authors_to_look_up(before, said))
    new = comments.unread(before, conversation, said)
    unseen = vouching.not_passed_on(before, said)
    marked = await with_hidden_marked(unseen, trusted, context.tracker, conversation)
    edit = await _edited_issue(context) if comments.needs_issue(before, new, trusted) else None
    return lambda workflow: comments.with_comments(workflow, conversation, marked, trusted, edit)


async def _edited_issue(context: StepContext) -> Comment | None:
    """Read the issue's edited text, as a comment.

    The history is read after the text, so it has every edit that the text has.
    """
    issue = await context.tracker.issue(require(context.subject.issue))
    edits = await context.tracker.edits(Conversation("issue", issue.number))
    edit = vouching.edited_issue(context.workflow, issue, edits)
    return edit and _redacted(context, [edit])[0]


@effect(Step.READ_PULL)
async def read_pull(context: StepContext) -> Update:
    pull = await context.read_pull()
    approval = await _approval_label(context, Conversation("pull", pull.number), pull.labels)
    return _read(Topic.PULL, lambda workflow: publish.with_pull(workflow, pull), approval)


@effect(Step.READ_REVIEWS)
async def read_reviews(context: StepContext) -> Update:
    given = _redacted(context, await context.host.reviews(context.pull_number))
    threads = [
        replace(thread, comments=tuple(_redacted(context, thread.comments)))
        for thread in await context.host.review_threads(context.pull_number)
    ]
    commenters = [comment.author for thread in threads if not thread.resolved for comment in thread.comments]
    trusted = await context.trusted_among([*(review.author for review in given), *commenters])
    new = {each.id for each in reviews.new_threads(context.workflow, threads, trusted).values()}
    threads = [await _with_code(context, each) if each.id in new else each for each in threads]
    return _read(Topic.REVIEWS, lambda workflow: reviews.with_reviews(workflow, given, threads, trusted))


async def _with_code(context: StepContext, thread: ReviewThread) -> ReviewThread:
    code = thread.code
    if not code and thread.path and thread.line and thread.commit and await context.mirror.has(thread.commit):
        content = (await context.mirror.read(thread.commit, [thread.path])).get(thread.path, b"")
        code = reviews.lines_up_to(content.decode(errors="replace"), thread.line)
    return replace(thread, code=context.runtime.redact(code.replace("\0", "")))


@effect(Step.READ_RULES)
async def read_rules(context: StepContext) -> Update:
    rules = await context.origin.rules(context.workflow.base_branch)
    return _read(Topic.RULES, lambda workflow: workflow.with_observed(rules=rules))


@effect(Step.READ_BASE)
async def read_base(context: StepContext) -> Update:
    """Find out whether the change is behind its base, or conflicts with it.

    Ask git and not the forge, whose report of conflicts comes late and can be out of date.
    """
    revision = context.revision
    head, commit = await context.fetch_base(), require(revision.commit)
    if await is_base_rewritten(context, head):
        return sync.base_rewritten
    behind = head != revision.tree_ref.merge_base and not await context.mirror.is_ancestor(head, commit)
    conflicts = behind and bool((await context.mirror.merge(commit, head)).conflicts)
    base = BaseHead(commit=head, behind=behind, conflicts=conflicts)
    return _read(Topic.BASE, lambda workflow: workflow.with_observed(base_head=base))


def _redacted(context: StepContext, posts: Iterable[Post]) -> list[Post]:
    return [replace(each, body=context.runtime.redact(each.body)) for each in posts]


def _read(topic: Topic, *updates: Update) -> Update:
    """Combine the updates of one read, and mark its topic as fresh."""
    update = compose(*updates)
    return lambda workflow: consent.mark_read_since_push(update(workflow.mark_read(topic)), topic)
