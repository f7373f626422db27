"""Starts the jobs on a pull request that a command, the label, a push or red CI calls for."""

from controller.admission import pulls
from controller.admission.delivery import DeliveryContext, NotYet, StartRequest
from policy.config.keys import Policy
from policy.forge_state.routing import job_key
from policy.model.events import ForgeEvent, Trigger
from policy.model.forge import READY_LABEL, Conversation, Person, Pull
from policy.model.holds import End, Reason
from policy.model.pipeline_names import FIX
from policy.model.workflow import Workflow, compose, require, stop_with
from policy.people import pull_jobs
from policy.people.pull_admission import HeadMoved, JobRequest
from policy.slash_commands.parser import parse_commands


async def admit_jobs(context: DeliveryContext) -> None:
    event = context.event
    if not await context.is_allowed():
        return
    if event.pull and Trigger.COMMAND in event.triggers:
        await _admit_commands(context, event.pull)
    if event.pull and Trigger.LABEL in event.triggers:
        await _admit_label(context, event.pull)
    if event.triggers & (Trigger.PUSH | Trigger.RED_CI):
        await _admit_unasked(context)


async def _admit_commands(context: DeliveryContext, number: int) -> None:
    conversation = Conversation("pull", number)
    comments = await context.tracker.comments(conversation)
    for comment in filter(context.may_start_work, comments):
        for index, (job, argument) in enumerate(pull_jobs.jobs_asked_for(parse_commands(comment.body))):
            request = StartRequest(conversation, f"comment-{comment.id}-{index}", comment=comment.id)
            if await context.is_new(request) and await context.is_trusted(comment.author):
                # The event's head says nothing of the time of an earlier comment.
                is_last = all(each.author != comment.author for each in comments if each.id > comment.id)
                head = _head_seen_by(comment.author, context.event) if is_last else None
                asked = JobRequest(job=job, at=comment.at, argument=argument, head=head, comment=comment)
                pull = await context.host.pull(number)
                await context.start_or_refuse(request, _build(context, pull, asked, comment.author))


async def _admit_label(context: DeliveryContext, number: int) -> None:
    pull, conversation = await context.host.pull(number), Conversation("pull", number)
    is_ready = pull.state == "open" and READY_LABEL in pull.labels
    if is_ready and (labelling := await context.tracker.last_label_event(conversation, READY_LABEL)):
        request, actor = StartRequest(conversation, f"label-{labelling.id}", by_label=True), labelling.actor
        if await context.is_new(request) and await context.is_trusted(actor):
            head = _head_seen_by(actor, context.event)
            asked = JobRequest(job=pull_jobs.JOBS[FIX], at=labelling.at, head=head, labeller=actor)
            await context.start_or_refuse(request, _build(context, pull, asked, actor))
            return
    if context.api_may_lag and context.event.actor and not await _live_writer(context, number):
        raise NotYet


def _head_seen_by(person: Person, event: ForgeEvent) -> str | None:
    return event.head if event.actor and event.actor.login == person.login else None


async def _admit_unasked(context: DeliveryContext) -> None:
    event, host = context.event, context.host
    on_pull = await _on(context, event.pull) if event.pull and Trigger.RED_CI in event.triggers else []
    if any(each.subject.pull != event.pull and not each.ended for each in on_pull):
        return  # It is our own pull request, and its workflow is at work.
    policy = await pulls.default_policy(context.runtime, event.forge, event.repository)
    context.runtime.unused_triggers[event.repo_key] = pull_jobs.unused_triggers(policy)
    jobs = pull_jobs.jobs_triggered_by(event.triggers, policy)
    number = jobs and (event.pull or (event.commit and await host.open_pull_at(event.commit)))
    if not number:
        return
    pull, details = await host.pull(number), await host.pull_details(number)
    if event.head not in (None, pull.head) and context.api_may_lag:
        raise NotYet
    if pull.state != "open" or details.author.is_us:
        return
    # A job that waits for CI comes last, so that it holds up no other.
    for job in sorted(jobs, key=lambda job: job.trigger):
        request = StartRequest(
            Conversation("pull", number), f"{job.pipeline}-{pull.head}", refusal_id=job.pipeline
        )
        is_wanted = job.is_wanted(policy, pull, details) and await context.is_new(request)
        if is_wanted and (job.trigger is not Trigger.RED_CI or await _is_ci_red(context, pull, policy)):
            asked = JobRequest(job=job, at=context.runtime.clock(), by_policy=True)
            await context.start_or_refuse(request, _build(context, pull, asked, details.author))


async def _is_ci_red(context: DeliveryContext, pull: Pull, policy: Policy) -> bool:
    checks = await context.host.checks(pull.head, pull.number)
    if pull_jobs.is_red(checks):
        return True
    # A poll names no commit. It tells of the push, and will not tell when CI ends.
    waited = context.runtime.clock() - context.received_at
    if context.api_may_lag if context.event.commit else pull_jobs.may_yet_fail(checks, policy, waited):
        raise NotYet
    return False


async def _on(context: DeliveryContext, number: int) -> list[Workflow]:
    return await context.store.workflows.on_pull(context.event.repo_key, number)


async def _live_writer(context: DeliveryContext, number: int) -> Workflow | None:
    live = (each for each in await _on(context, number) if not each.ended)
    return next((each for each in live if each.owns(Conversation("pull", number))), None)


async def _build(context: DeliveryContext, pull: Pull, asked: JobRequest, actor: Person) -> Workflow | None:
    """The workflow to store, or None if one that is there already serves the request."""
    if await _is_left_to_live_writer(context, pull, asked):
        return None
    options = context.options(actor, by_label=asked.labeller is not None)
    try:
        new = await pulls.build(context.runtime, options, pull, asked)
    except HeadMoved:
        if context.api_may_lag:
            raise NotYet from None
        raise
    earlier = {job_key(each): each for each in await _on(context, pull.number)}.get(job_key(new))
    if (
        earlier
        and earlier.request.head != pull.head
        and (await context.host.pull(pull.number)).head != pull.head
    ):
        # That one may be for a newer head, which was pushed while we read.
        raise NotYet
    if asked.by_policy and not pull_jobs.is_news_to(earlier, pull.head):
        return None
    if asked.by_policy or actor.is_bot:
        new = pull_jobs.counted(new, earlier)
    return await _after_earlier(context, new, earlier) if earlier else new


async def _is_left_to_live_writer(context: DeliveryContext, pull: Pull, asked: JobRequest) -> bool:
    """The workflow that writes a pull request fixes it too, and reads `/ai fix` as `retry` or as feedback."""
    live = await _live_writer(context, pull.number) if asked.job.is_for_writer(asked.argument) else None
    if live is None:
        return False
    # It may end once it sees what we have just seen.
    is_behind = live.publication.pushed not in (None, pull.head) and live.is_fix and not live.hold
    if is_behind or not (live.task or await context.store.workflows.at_rest(live.id)):
        raise NotYet
    return True


async def _after_earlier(context: DeliveryContext, new: Workflow, earlier: Workflow) -> Workflow | None:
    match pull_jobs.succession(new, earlier):
        case "wait":
            raise NotYet
        case "extend":
            extend = require(pull_jobs.JOBS[new.request.pipeline].extend)
            await context.store.workflows.change(earlier.id, compose(_still_live, extend(new)))
            return None
        case "replace":
            await context.store.workflows.change(earlier.id, stop_with(End(Reason.HEAD_MOVED)))
            return new
        case "start":
            return new
        case "skip":
            return None


def _still_live(workflow: Workflow) -> Workflow:
    """One that has ended since it was read would take the request, and never act on it."""
    if workflow.ended:
        raise NotYet
    return workflow
