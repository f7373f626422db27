"""Builds the workflow of a job on a pull request, bound to the head and the text that the person saw."""

from dataclasses import replace

from adapters.forges.protocol import CodeHost, NotFound
from controller.admission import starting
from controller.context.step import StepContext
from controller.context.trust import trusted_among
from controller.process.runtime import Runtime
from policy.config.keys import POLICY_FILE, Policy
from policy.config.policy_file import effective_policy
from policy.config.toml_file import BadConfig
from policy.model.forge import Conversation, Pull, PullDetails
from policy.model.pipeline_names import FIX, UPDATE
from policy.model.workflow import Workflow, require
from policy.people import admission, pull_admission, pull_jobs
from policy.people.pull_admission import HeadMoved, JobRequest
from policy.people.pull_jobs import JobInput
from policy.text.inbound import visible_text
from policy.text.outbound import clip

MAX_DESCRIPTION = 20_000
"""A bot's description can hold every release note. Nobody can split a pull request for us, so it is cut."""
WITHHELD = "(The description is withheld, since whoever asked may not have been shown it as it now stands.)"


async def default_policy(runtime: Runtime, forge: str, repository: str) -> Policy:
    """The default branch's policy, with nothing inferred. A file that is not valid enables nothing."""
    content = await runtime.forge(forge).code_host(repository).default_branch_file(POLICY_FILE)
    operator = runtime.settings_for(forge, repository).policy
    try:
        return effective_policy(operator, {POLICY_FILE: content} if content else {}, ())
    except BadConfig:
        return Policy()


async def build(runtime: Runtime, options: starting.StartOptions, pull: Pull, asked: JobRequest) -> Workflow:
    """Raises BadArgument."""
    forge, conversation = runtime.forge(options.forge), Conversation("pull", pull.number)
    tracker, host = forge.tracker(options.repository), forge.code_host(options.repository)
    pull_jobs.check_state(asked.job, pull)
    details = await host.pull_details(pull.number)
    comments = list(filter(asked.follows, await tracker.comments(conversation)))
    people = {details.author, *(each.author for each in comments)}
    trusted = await trusted_among(people, runtime, options.forge, tracker)
    if asked.job.pipeline == FIX:
        policy = await default_policy(runtime, options.forge, options.repository)
        if pull_jobs.is_by_fix_bot(policy, pull, details):
            asked = replace(asked, job=pull_jobs.JOBS[UPDATE])
    is_author_trusted = details.author in trusted or details.author.is_us or asked.job.pipeline == UPDATE
    from_stranger = pull_admission.is_from_stranger(details, is_author_trusted=is_author_trusted)
    body = details.body[: admission.MAX_TEXT]
    if from_stranger and not asked.by_policy:
        await _check_head(host, pull, details, asked)
        edits = await tracker.edits(conversation)
        editors = admission.editors_since(edits or (), asked.at - admission.EDIT_WINDOW_SECONDS)
        trusted |= await trusted_among(editors - {details.author}, runtime, options.forge, tracker)
        # A review changes nothing, and reads a description that nobody has vouched for when it comes unasked.
        if not pull_admission.was_description_seen(body, edits, trusted, asked.at) and asked.job.is_fix:
            body = WITHHELD
    stood = [each for each in comments if each.author in trusted or asked.vouches_for(each)]
    vouched = await starting.vouched_comments(runtime, tracker, conversation, stood, trusted)

    title = runtime.redact(admission.visible_title(pull))
    text = clip(runtime.redact(visible_text(body)), MAX_DESCRIPTION)
    workflow = starting.new_workflow(runtime, replace(options, base=pull.base), title, text, None)
    workflow = pull_admission.on_pull(workflow, pull, asked, from_stranger=from_stranger)
    workflow = pull_admission.with_discussion(workflow, vouched, trusted, asked.comment, runtime.redact)
    last_comment = asked.comment.id if asked.comment else max((each.id for each in comments), default=0)
    workflow = workflow.with_observed(last_comment={conversation.key: last_comment})
    return await _for_job(StepContext(runtime, workflow), details, asked)


async def _check_head(host: CodeHost, pull: Pull, details: PullDetails, asked: JobRequest) -> None:
    if pull.state != "open":
        return
    pushed_at = await host.pushed_at(pull) if details.fork is not None else 0
    if not pull_admission.was_head_seen(pull.head, asked.head, pushed_at=pushed_at, asked_at=asked.at):
        raise HeadMoved


async def _for_job(context: StepContext, details: PullDetails, asked: JobRequest) -> Workflow:
    """Read what only this job needs, and have it finish the workflow."""
    workflow, host, pull = context.workflow, context.host, require(context.workflow.pull)
    given = JobInput(pull=pull, details=details, argument=context.runtime.redact(asked.argument))
    if asked.job.names_branches:
        given = replace(given, branches=await context.at_remote(context.mirror.remote_branches))
    if asked.job.is_fix:
        workflow = pull_admission.with_earlier_reviews(workflow, pull, await host.reviews(pull.number))
        given = replace(given, may_push=await _may_push(host, details))
        if not asked.by_policy:
            workflow = pull_admission.with_own_findings(workflow, await host.review_threads(pull.number))
    return asked.job.build(workflow, given)


async def _may_push(host: CodeHost, details: PullDetails) -> bool:
    if details.fork is not None:
        return details.fork_allows_push
    try:
        is_protected = await host.is_protected(details.branch)
    except NotFound:
        return False
    return not is_protected and details.branch != (await host.describe()).default_branch
