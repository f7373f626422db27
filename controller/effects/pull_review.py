"""The effects of the `pull_review` stage: read what was said before, and post one review and one check."""

import asyncio
from contextlib import suppress
from dataclasses import replace

from adapters.forges.protocol import Forbidden, ForgeError, NotFound
from controller.context.step import StepContext
from controller.effects.registry import effect
from controller.effects.review import tree_on_present_base
from controller.messages import pull_review as messages
from policy.model.forge import Issue
from policy.model.pull_review import ReviewOutcome
from policy.model.steps import Step
from policy.model.workflow import Note, Update, require
from policy.people import admission
from policy.stages import pull_review, remarks
from policy.text.diff_lines import DiffLines, diff_lines


@effect(Step.READ_EARLIER_REVIEWS)
async def read_earlier_reviews(context: StepContext) -> Update:
    if context.subject.is_local:
        return lambda workflow: pull_review.with_earlier(pull_review.with_issue(workflow, None), None, ())
    await context.ensure_objects()
    issue, threads, previous, lines = await asyncio.gather(
        _resolved_issue(context),
        context.host.review_threads(context.pull_number),
        context.runtime.store.workflows.last_review(context.workflow),
        _lines_since(context, context.revision.tree_ref.merge_base),
    )
    openers = [comment.author for each in threads for comment in each.comments[:1]]
    trusted = await context.trusted_among([*openers, *filter(None, (each.resolved_by for each in threads))])
    said = remarks.said_before(
        pull_review.remarks_so_far(previous), threads, trusted, lines, context.runtime.redact
    )
    is_bug = issue is not None and admission.is_bug(issue.labels)
    return lambda workflow: pull_review.with_earlier(
        pull_review.with_issue(workflow, issue, is_bug=is_bug), previous, said
    )


async def _resolved_issue(context: StepContext) -> Issue | None:
    redact = context.runtime.redact
    if number := pull_review.resolved_issue(context.request.text, context.base.repository.url):
        with suppress(NotFound):
            issue = await context.tracker.issue(number)
            return replace(issue, title=redact(admission.visible_title(issue)), body=redact(issue.body))
    return None


async def _lines_since(context: StepContext, old: str) -> DiffLines:
    return await asyncio.to_thread(diff_lines, await context.patch_text(old, context.revision.tree))


@effect(Step.POST_REVIEW)
async def post_review(context: StepContext) -> Update:
    await context.ensure_objects()
    lines = await _lines_since(context, context.revision.tree_ref.merge_base)
    seen = await tree_on_present_base(context, require(context.workflow.pull_review.earlier).last_round)
    outcome = remarks.choose(context.workflow, lines, await _lines_since(context, seen) if seen else None)
    if context.subject.is_local:
        return lambda workflow: workflow.with_pull_review(outcome=outcome)
    if not await _set_check(context, outcome) or pull_review.is_worth_posting(context.workflow, outcome):
        outcome = await _post(context, outcome, lines)
    text = await messages.summary(context, outcome, with_all=True)
    note = Note(
        kind="report", title=f"Reviewed: {pull_review.headline(outcome)}", text=text, commit=context.pushed
    )
    return lambda workflow: workflow.with_pull_review(outcome=outcome).with_note(note)


async def _set_check(context: StepContext, outcome: ReviewOutcome) -> bool:
    """Set our check, and return whether it shows. If another workflow writes the pull request, that one sets it."""
    on_pull = await context.runtime.store.workflows.on_pull(context.repo_key, context.pull_number)
    if any(not each.ended and each.owns(context.workflow.conversations[0]) for each in on_pull):
        return False
    return await context.host.report_check(context.pushed, await messages.check(context, outcome))


async def _post(context: StepContext, outcome: ReviewOutcome, lines: DiffLines) -> ReviewOutcome:
    """Post the review, and return it as it was posted.

    The forge's diff may differ from ours, as for a very large file. Then the summary holds the remarks.
    """
    try:
        await context.host.post_review(
            context.pull_number, context.pushed, *await messages.review(context, outcome, lines)
        )
    except ForgeError as error:
        if isinstance(error, Forbidden) or not any(each.place for each in outcome.remarks):
            raise
        unplaced = tuple(replace(each, place=None) for each in outcome.remarks)
        return await _post(context, replace(outcome, remarks=unplaced), lines)
    return outcome
