"""Builds the workflow of a job on a pull request, bound to the head and the text that the person saw."""

from dataclasses import dataclass, replace

from adapters.forges.protocol import NotFound
from controller.admission import starting
from controller.context.step import StepContext
from controller.context.trust import trusted_among
from controller.process.runtime import Runtime
from policy.branch_names import pull_branch
from policy.config.keys import POLICY_FILE, Policy
from policy.config.policy_file import effective_policy
from policy.config.toml_file import BadConfig
from policy.errors import BadArgument
from policy.model.events import Topic
from policy.model.forge import Comment, Conversation, Person, Pull, PullDetails
from policy.model.request import FIX, UPDATE
from policy.model.workflow import Workflow
from policy.people import admission, pull_jobs, vouching
from policy.people.pull_jobs import Ask, PullJob
from policy.slash_commands.parser import parse_commands, text_before_commands
from policy.text.inbound import visible_text
from policy.text.outbound import clip

MAX_DESCRIPTION = 20_000
"""A bot's description can hold every release note. Nobody can split a pull request for us, so it is cut."""
WITHHELD = "(The description is withheld, since whoever asked may not have been shown it as it now stands.)"


class HeadMoved(BadArgument):
    """The pull request has commits that the person who asked may not have seen."""

    def __init__(self) -> None:
        super().__init__(
            "The pull request has been pushed to since you asked, or just as you did. Read the new commits first."
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class PullRequested:
    """A request for a job. `head` is the one that the person saw, if that is known."""

    job: PullJob
    at: float
    argument: str = ""
    head: str | None = None
    comment: Comment | None = None
    labeller: Person | None = None
    by_policy: bool = False


async def default_policy(runtime: Runtime, forge: str, repository: str) -> Policy:
    """The default branch's policy, with nothing inferred. A file that is not valid enables nothing."""
    content = await runtime.forge(forge).code_host(repository).default_branch_file(POLICY_FILE)
    operator = runtime.settings_for(forge, repository).policy
    try:
        return effective_policy(operator, {POLICY_FILE: content} if content else {}, ())
    except BadConfig:
        return Policy()


async def build(
    runtime: Runtime, options: starting.StartOptions, pull: Pull, asked: PullRequested
) -> Workflow:
    """Raises BadArgument."""
    forge, job = runtime.forge(options.forge), asked.job
    tracker, host = forge.tracker(options.repository), forge.code_host(options.repository)
    pull_jobs.check_state(job, pull)
    details, conversation = await host.pull_details(pull.number), Conversation("pull", pull.number)
    comments = [each for each in await tracker.comments(conversation) if _is_before(each, asked)]
    trusted = await trusted_among(
        {details.author, *(each.author for each in comments)}, runtime, options.forge, tracker
    )
    if job.is_fix:
        policy = await default_policy(runtime, options.forge, options.repository)
        job = pull_jobs.JOBS[UPDATE if pull_jobs.is_by_fix_bot(policy, pull, details) else FIX]
    is_author_trusted = details.author in trusted or details.author.is_us or job.pipeline == UPDATE
    from_stranger = pull_jobs.is_from_stranger(details, is_author_trusted=is_author_trusted)
    if from_stranger and pull.state == "open" and not asked.by_policy:
        pushed_at = await host.pushed_at(pull) if details.fork else 0
        if not pull_jobs.was_head_seen(pull.head, asked.head, pushed_at=pushed_at, asked_at=asked.at):
            raise HeadMoved
    body = details.body[: admission.MAX_TEXT]
    if from_stranger and not asked.by_policy:
        edits = await tracker.edits(conversation)
        editors = admission.editors_since(edits or (), asked.at - admission.EDIT_WINDOW_SECONDS)
        trusted |= await trusted_among(editors - {details.author}, runtime, options.forge, tracker)
        # A review changes nothing, and reads a description that nobody has vouched for when it comes unasked.
        if not pull_jobs.was_description_seen(body, edits, trusted, asked.at) and job.is_fix:
            body = WITHHELD

    redact = runtime.redact
    title = redact(admission.visible_title(pull))
    text = clip(redact(visible_text(body)), MAX_DESCRIPTION)
    stood = [each for each in comments if each.author in trusted or (job.is_fix and _was_read(each, asked))]
    said = await starting.vouched_comments(runtime, tracker, conversation, stood, trusted)
    plain = [each for each in said if not parse_commands(each.body)]
    if asked.comment:
        lead = redact(text_before_commands(asked.comment.body))
        plain, trusted = [*plain, replace(asked.comment, body=lead)], {*trusted, asked.comment.author}
    workflow = starting.new_workflow(runtime, replace(options, base=pull.base), title, text, None)
    request = replace(
        workflow.request,
        pipeline=job.pipeline,
        head=pull.head,
        by_policy=asked.by_policy,
        from_stranger=from_stranger,
        comments=tuple(vouching.as_feedback(plain, trusted)),
    )
    subject = replace(workflow.subject, pull=pull.number, branch=pull_branch(pull.number, workflow.id))
    cursor = asked.comment.id if asked.comment else max((each.id for each in comments), default=0)
    workflow = (
        replace(
            vouching.mark_passed_on(workflow, said),
            request=request,
            subject=subject,
            brief=pull_jobs.brief_of(title, text),
        )
        .with_publication(pull=pull)
        .with_controls(mode_set_by=request.requester)
        .with_observed(last_comment={conversation.key: cursor}, given_pull=pull)
        # An event between our reads and the first save would find no workflow to wake.
        .mark_stale(Topic.PULL | Topic.COMMENTS | Topic.REVIEWS)
    )
    may_push, context = False, StepContext(runtime, workflow)
    branches = await context.at_remote(context.mirror.remote_branches) if job.names_branches else ()
    if workflow.is_fix:
        workflow = pull_jobs.with_earlier_reviews(workflow, pull, await host.reviews(pull.number))
        may_push = await _may_push(runtime, options, details)
    if workflow.is_fix and not asked.by_policy:
        workflow = pull_jobs.with_own_findings(workflow, await host.review_threads(pull.number))
    ask = Ask(
        pull=pull, details=details, argument=redact(asked.argument), may_push=may_push, branches=branches
    )
    return job.build(workflow, ask)


def _is_before(comment: Comment, asked: PullRequested) -> bool:
    return comment.id < asked.comment.id if asked.comment else comment.at <= asked.at


def _was_read(comment: Comment, asked: PullRequested) -> bool:
    """Only a person's command or label says that they have had an outsider's comment before their eyes."""
    if asked.comment:
        return vouching.stood_before_reply(comment, asked.comment)
    is_by_person = asked.labeller is not None and not asked.labeller.is_bot
    return is_by_person and vouching.stood_before_label(comment, asked.at)


async def _may_push(runtime: Runtime, options: starting.StartOptions, details: PullDetails) -> bool:
    if details.fork is not None:
        return details.fork_allows_push
    host = runtime.forge(options.forge).code_host(options.repository)
    try:
        is_protected = await host.is_protected(details.branch)
    except NotFound:
        return False
    return not is_protected and details.branch != (await host.describe()).default_branch
