"""Handles the deliveries that need more than waking a workflow: labels, button clicks and stray commands."""

from dataclasses import replace

import structlog

from adapters.forges.protocol import ForgeError, NotFound, TransientForgeError
from adapters.git.errors import GitError, TransientGitError
from controller.admission import starting
from controller.admission.command_intake import admit_commands
from controller.admission.pull_intake import NotYet, PullIntake
from controller.context import faults, renames
from controller.context.trust import trusted_among
from controller.effects.reporting import post_once
from controller.messages import forge as messages
from controller.process.runtime import Runtime
from policy.days import DAY
from policy.engine.retries import DOUBTED_CANCELLATIONS, back_off, back_off_to_hourly
from policy.errors import BadArgument, Refused
from policy.model.events import ForgeEvent, Topic, Trigger
from policy.model.forge import READY_LABEL, Conversation, Issue, LabelEvent, Person
from policy.model.status import TRIES_BEFORE_ESCALATION
from policy.model.workflow import require
from policy.people import admission, pull_jobs
from policy.people.commands import starting_command, with_click
from policy.people.controls import Control
from policy.slash_commands.parser import parse_commands
from state.intake.inbox import PendingDelivery

log = structlog.get_logger()

MAX_NOT_YET_TRIES = 300
TRIES_AFTER_REFUSAL = 10
"""How many times to retry a click or a command. A label is retried for as long as its issue exists."""
OWN_LABEL = (
    "The label was set by the account whose token Mergewright has, and it takes no orders from itself. "
    "Give it the token of an account that no person uses."
)


async def handle_delivery(runtime: Runtime, id: str) -> None:
    inbox = runtime.store.inbox
    pending = await inbox.pending(id)
    if pending is None:
        return
    item, wait, refusal = pending.item, None, None
    try:
        address = await renames.look_up(runtime, item.forge, item.repository, item.repository_id)
        item = replace(item, repository=address.name, repository_id=address.id)
        doubts = pending.tries < DOUBTED_CANCELLATIONS
        if Trigger.START in item.triggers:
            await admit_commands(runtime, item, pending.received_at)
        if item.triggers & ~Trigger.START:
            await PullIntake(runtime, replace(pending, item=item), doubts=doubts).handle()
        await Intake(runtime, item, doubts=doubts).handle()
    except NotYet:
        wait = back_off(pending.tries) if pending.tries < MAX_NOT_YET_TRIES else None
    except (TransientForgeError, TransientGitError) as outage:
        log.warning("delivery will be tried again", error=str(outage))
        asked = outage.retry_after if isinstance(outage, TransientForgeError) else None
        wait, refusal = max(asked or 0, back_off(pending.tries)), pending.refusal
    except (ForgeError, GitError) as error:
        if pending.tries >= TRIES_BEFORE_ESCALATION:
            refusal = await _report_refusal(runtime, replace(pending, item=item), error)
        wait = back_off_to_hourly(pending.tries) if refusal or pending.tries < TRIES_AFTER_REFUSAL else None
        log.warning("delivery dropped" if wait is None else "delivery will be tried again", error=str(error))
    await inbox.mark_handled(id, again_at=None if wait is None else runtime.clock() + wait, refusal=refusal)


async def _report_refusal(runtime: Runtime, pending: PendingDelivery, error: Exception) -> str | None:
    """Say on the issue why its label has started nothing. Returns why, or None if no label waits for us."""
    item, why = pending.item, faults.describe(runtime, error)
    if (
        not (item.may_start and item.issue and item.forge in runtime.settings.forges)
        or not await renames.may_work_in(runtime, item.forge, item.repository)
        or await runtime.store.inbox.live_workflow(item.repo_key, item.issue)
    ):
        return None
    tracker, issue = runtime.forge(item.forge).tracker(item.repository), Conversation("issue", item.issue)
    # Several deliveries can bring one label, and share this name.
    name = f"refusal:day-{pending.received_at // DAY:.0f}"
    try:
        await post_once(tracker, issue, name, messages.render_plain("refusal", why=why, is_tried_again=True))
    except NotFound:
        return None
    except (ForgeError, TransientForgeError) as second:
        log.warning("refusal not posted", error=str(second))
    return why


class Intake:
    """The handling of one delivery."""

    def __init__(self, runtime: Runtime, item: ForgeEvent, *, doubts: bool) -> None:
        self._doubts = doubts
        self._runtime, self._item, self._store = runtime, item, runtime.store
        self._tracker = runtime.forge(item.forge).tracker(item.repository)

    async def handle(self) -> None:
        item = self._item
        if item.may_start and not item.button:
            await self._admit(require(item.issue))
        elif item.actor and Topic.COMMENTS in item.topics:
            await (self._click(item.actor, item.button) if item.button else self._answer_command(item.actor))

    async def _is_trusted(self, person: Person) -> bool:
        return bool(await trusted_among([person], self._runtime, self._item.forge, self._tracker))

    def _doubt(self, answer: str) -> None:
        """The forge's event can be ahead of its API, so an answer that drops a label is asked for again."""
        if self._doubts:
            raise NotYet
        log.info("label starts nothing", why=answer, repository=self._item.repository, issue=self._item.issue)

    async def _admit(self, number: int) -> None:
        item, inbox = self._item, self._store.inbox
        issue = await self._tracker.issue(number)
        if not admission.is_ready(issue):
            self._doubt("The issue is closed, or no longer has the label.")
            return
        labelling = await self._tracker.last_label_event(Conversation("issue", number), READY_LABEL)
        if labelling is None:
            # The issue's history can lag behind its labels, so this too is tried again.
            raise ForgeError(
                "The issue's history does not say who set the label. Remove it and set it again."
            )
        repo_key = item.repo_key
        key = f"{repo_key} {number} {labelling.id}"
        live = await inbox.live_workflow(repo_key, number)
        if await inbox.is_label_event_consumed(key):
            # A poll, which names no actor, reports each update of a labelled issue.
            if item.actor and not live:
                self._doubt("This labelling has been acted on before.")
            return
        if live and not live.is_at_rest:
            # The old workflow may not yet have seen the label's removal, and may end once it does.
            raise NotYet
        if not live and await self._is_trusted(labelling.actor):
            await self._start(issue, labelling, key)
        elif labelling.actor.is_us:
            log.warning("label starts nothing", why=OWN_LABEL, repository=item.repository, issue=number)
            if await renames.may_work_in(self._runtime, item.forge, item.repository):
                await self._refuse(number, labelling, OWN_LABEL)
        elif not live:
            self._doubt(f"{labelling.actor.login} set it, and is not trusted.")
        await inbox.consume_label_event(key, item)

    async def _start(self, issue: Issue, labelling: LabelEvent, key: str) -> None:
        item = self._item
        options = starting.options_from(item, labelling.actor, by_label=True)
        try:
            if not await renames.may_work_in(self._runtime, item.forge, item.repository):
                raise BadArgument(
                    f"This repository is not among the `repositories` of [forges.{item.forge}]."
                )
            workflow = await starting.from_issue(
                self._runtime,
                options,
                issue,
                at=labelling.at,
                text_revision_seen=item.text_revision,
                known_trusted=labelling.actor,
            )
        except BadArgument as refusal:
            await self._refuse(issue.number, labelling, str(refusal))
            return
        try:
            await self._store.workflows.create([workflow], labelling=key)
        except Refused:
            raise NotYet from None

    async def _refuse(self, number: int, labelling: LabelEvent, why: str) -> None:
        text = messages.render_plain("refusal", why=why, is_tried_again=False)
        await post_once(self._tracker, Conversation("issue", number), f"refusal:{labelling.id}", text)

    async def _click(self, actor: Person, button: str) -> None:
        id = await self._store.inbox.target_workflow(self._item)
        if id is None or button not in messages.BUTTONS or not await self._is_trusted(actor):
            return
        control, commit = Control(button, actor.login, by_id=actor.id), require(self._item.commit)
        try:
            await self._store.workflows.change(id, lambda workflow: with_click(workflow, control, commit))
        except Refused as refusal:
            log.info("button refused", button=button, why=str(refusal))

    async def _answer_command(self, actor: Person) -> None:
        """Say that no workflow is there to carry out the command, unless one is about to start."""
        item, number = self._item, self._item.pull or self._item.issue
        on_pull = await self._store.workflows.on_pull(item.repo_key, item.pull) if item.pull else []
        if any(each.owns(Conversation("pull", require(item.pull))) for each in on_pull):
            return
        if not (
            number
            and await renames.accepts_events_from(self._runtime, item)
            and await self._is_trusted(actor)
        ):
            return
        if not item.pull and admission.is_ready(await self._tracker.issue(number)):
            return
        conversation = Conversation("pull" if item.pull else "issue", number)
        theirs = [
            each for each in await self._tracker.comments(conversation) if each.author.login == actor.login
        ]
        commands = parse_commands(theirs[-1].body) if theirs else []
        if item.pull:
            is_heard = pull_jobs.is_heard(commands, on_pull)
        else:
            is_heard = await self._store.inbox.target_workflow(item) is not None
        if commands and not (is_heard or starting_command(conversation, commands)):
            text = messages.render_plain("no_workflow", conversation=conversation)
            await post_once(self._tracker, conversation, f"reply:{theirs[-1].id}", text)
