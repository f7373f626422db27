"""Handles what may start a workflow on a pull request: a command, the label, a push or red CI."""

from controller.admission import pulls, starting
from controller.admission.pulls import HeadMoved, PullRequested
from controller.context import renames
from controller.context.trust import trusted_among
from controller.effects.reporting import post_once
from controller.messages import forge as messages
from controller.process.runtime import Runtime
from policy.config.keys import Policy
from policy.days import DAY
from policy.errors import BadArgument, Refused
from policy.forge_state.reporting import reports_due
from policy.forge_state.routing import job_key
from policy.model.events import ForgeEvent, Trigger
from policy.model.forge import READY_LABEL, CheckState, Conversation, Person, Pull, repo_key_of
from policy.model.holds import End, Reason
from policy.model.request import FIX
from policy.model.workflow import Workflow, compose, require, stop_with
from policy.people import pull_jobs
from policy.people.pull_jobs import PullJob
from policy.slash_commands.parser import parse_commands
from state.intake.inbox import PendingDelivery

COMMAND_SECONDS = DAY
"""An older command starts nothing, since whoever wrote it no longer expects that."""


class NotYet(Exception):
    """The delivery cannot be handled until another workflow has settled, or the forge has caught up."""


class PullIntake:
    """The handling of one delivery's triggers. Each command, labelling and head starts a job at most once."""

    def __init__(self, runtime: Runtime, pending: PendingDelivery, *, doubts: bool) -> None:
        self._runtime, self._store, self._doubts = runtime, runtime.store, doubts
        self._item: ForgeEvent = pending.item
        self._received_at = pending.received_at
        forge, repository = runtime.forge(pending.item.forge), pending.item.repository
        self._tracker, self._host = forge.tracker(repository), forge.code_host(repository)
        self._repo_key = repo_key_of(pending.item.forge, repository)

    async def handle(self) -> None:
        item = self._item
        if not await renames.may_work_in(self._runtime, item.forge, item.repository):
            return
        if item.pull and Trigger.COMMAND in item.triggers:
            await self._admit_commands(item.pull)
        if item.pull and Trigger.LABEL in item.triggers:
            await self._admit_label(item.pull)
        if item.triggers & (Trigger.PUSH | Trigger.RED_CI):
            await self._admit_unasked()

    async def _is_new_and_trusted(self, number: int, cause: str, person: Person) -> bool:
        if await self._store.inbox.is_label_event_consumed(self._key(number, cause)):
            return False
        return bool(await trusted_among([person], self._runtime, self._item.forge, self._tracker))

    def _key(self, number: int, cause: str) -> str:
        return f"{self._repo_key} pull/{number} {cause}"

    def _head_seen_by(self, person: Person) -> str | None:
        actor = self._item.actor
        return self._item.head if actor and actor.login == person.login else None

    async def _admit_commands(self, number: int) -> None:
        comments = await self._tracker.comments(Conversation("pull", number))
        for comment in comments:
            if comment.author.is_us or comment.at < self._received_at - COMMAND_SECONDS:
                continue
            for index, (job, argument) in enumerate(pull_jobs.jobs_asked_for(parse_commands(comment.body))):
                cause = f"comment-{comment.id}-{index}"
                if await self._is_new_and_trusted(number, cause, comment.author):
                    # The event's head says nothing of the time of an earlier comment.
                    is_last = all(each.author != comment.author for each in comments if each.id > comment.id)
                    head = self._head_seen_by(comment.author) if is_last else None
                    asked = PullRequested(
                        job=job, at=comment.at, argument=argument, head=head, comment=comment
                    )
                    await self._start(await self._host.pull(number), asked, comment.author, cause)

    async def _admit_label(self, number: int) -> None:
        pull = await self._host.pull(number)
        is_ready = pull.state == "open" and READY_LABEL in pull.labels
        labelling = is_ready and await self._tracker.last_label_event(
            Conversation("pull", number), READY_LABEL
        )
        if labelling and await self._is_new_and_trusted(number, f"label-{labelling.id}", labelling.actor):
            asked = PullRequested(
                job=pull_jobs.JOBS[FIX],
                at=labelling.at,
                head=self._head_seen_by(labelling.actor),
                labeller=labelling.actor,
            )
            await self._start(pull, asked, labelling.actor, f"label-{labelling.id}")
        elif self._doubts and self._item.actor and not await self._live_writer(number):
            # The event can be ahead of the forge's API.
            raise NotYet

    async def _admit_unasked(self) -> None:
        item = self._item
        if (
            item.pull
            and Trigger.RED_CI in item.triggers
            and any(each.subject.pull != item.pull and not each.ended for each in await self._on(item.pull))
        ):
            return  # It is our own pull request, and its workflow is at work.
        policy = await pulls.default_policy(self._runtime, item.forge, item.repository)
        self._runtime.unused_triggers[self._repo_key] = pull_jobs.unused_triggers(policy)
        jobs = pull_jobs.jobs_triggered_by(item.triggers, policy)
        number = jobs and (item.pull or (item.commit and await self._host.open_pull_at(item.commit)))
        if not number:
            return
        pull, details = await self._host.pull(number), await self._host.pull_details(number)
        if item.head not in (None, pull.head) and self._doubts:
            raise NotYet
        # A job that waits for CI comes last, so that it holds up no other.
        for job in sorted(jobs, key=lambda job: job.trigger):
            is_wanted = (
                pull.state == "open" and not details.author.is_us and job.is_wanted(policy, pull, details)
            )
            if is_wanted and await self._is_due(job, pull, policy):
                asked = PullRequested(job=job, at=self._runtime.clock(), by_policy=True)
                await self._start(pull, asked, details.author, f"{job.pipeline}-{pull.head}")

    async def _is_due(self, job: PullJob, pull: Pull, policy: Policy) -> bool:
        if await self._store.inbox.is_label_event_consumed(
            self._key(pull.number, f"{job.pipeline}-{pull.head}")
        ):
            return False
        if job.trigger is not Trigger.RED_CI:
            return True
        checks = await self._host.checks(pull.head, pull.number)
        if any(each.state is CheckState.FAILED and not each.may_fail for each in checks):
            return True
        if self._item.commit:
            is_early = self._doubts
        else:
            # A poll tells of the push, and will not tell when CI ends.
            is_running = not checks or any(each.state is CheckState.PENDING for each in checks)
            seconds = policy.checks_finish_seconds if checks else policy.checks_appear_seconds
            is_early = is_running and self._runtime.clock() < self._received_at + seconds
        if is_early:
            raise NotYet
        return False

    async def _on(self, number: int) -> list[Workflow]:
        return await self._store.workflows.on_pull(self._repo_key, number)

    async def _live_writer(self, number: int) -> Workflow | None:
        conversation = Conversation("pull", number)
        return next(
            (each for each in await self._on(number) if not each.ended and each.owns(conversation)), None
        )

    async def _start(self, pull: Pull, asked: PullRequested, actor: Person, cause: str) -> None:
        item, key, by_label = self._item, self._key(pull.number, cause), asked.labeller is not None
        options = starting.options_from(item, actor, by_label=by_label)
        try:
            if not await self._is_left_to_live_writer(pull, asked):
                built = await pulls.build(self._runtime, options, pull, asked)
                if new := await self._after_earlier(
                    built, asked, is_automatic=asked.by_policy or actor.is_bot
                ):
                    await self._store.workflows.create([new], labelling=key)
                    return
        except Refused as refusal:
            if isinstance(refusal, HeadMoved) and self._doubts:
                raise NotYet from None
            text = messages.render_plain("pull_refusal", why=str(refusal), by_label=by_label)
            marker = f"refusal:{asked.job.pipeline if asked.by_policy else cause}"
            await post_once(self._tracker, Conversation("pull", pull.number), marker, text)
        await self._store.inbox.consume_label_event(key, item)

    async def _is_left_to_live_writer(self, pull: Pull, asked: PullRequested) -> bool:
        """The workflow that writes a pull request fixes it too, and reads `/ai fix` as `retry` or as feedback."""
        live = await self._live_writer(pull.number) if asked.job.is_for_writer(asked.argument) else None
        if live is None:
            return False
        # It may end once it sees what we have just seen.
        is_behind = live.publication.pushed not in (None, pull.head) and live.is_fix and not live.hold
        if is_behind or not (live.task or await self._store.workflows.at_rest(live.id)):
            raise NotYet
        return True

    async def _after_earlier(
        self, built: Workflow, asked: PullRequested, *, is_automatic: bool
    ) -> Workflow | None:
        """The workflow to store, or None if the earlier one of the same job leaves nothing to do."""
        earlier = {job_key(each): each for each in await self._on(require(built.subject.pull))}.get(
            job_key(built)
        )
        if asked.by_policy and not pull_jobs.is_news_to(earlier, require(built.request.head)):
            return None
        new = pull_jobs.counted(built, earlier) if is_automatic else built
        if earlier and earlier.ended and asked.job.extend and reports_due(earlier):
            # A new workflow silences the earlier one, which has yet to say how its own request ended.
            raise NotYet
        if earlier is None or earlier.ended:
            return new
        if extend := asked.job.extend:
            await self._store.workflows.change(earlier.id, compose(_still_live, extend(new)))
            return None
        if earlier.is_on_given_pull and earlier.request.head != new.request.head:
            await self._store.workflows.change(earlier.id, stop_with(End(Reason.HEAD_MOVED)))
            return new
        if asked.by_policy:
            return None
        raise BadArgument("That is under way already. If it waits for a person, an earlier comment says why.")


def _still_live(workflow: Workflow) -> Workflow:
    """One that has ended since it was read would take the request, and never act on it."""
    if workflow.ended:
        raise NotYet
    return workflow
