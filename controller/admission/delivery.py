"""What the handlers of a delivery share: the checks on a request, and the one way to start or refuse it."""

from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import dataclass

from adapters.forges.protocol import ForgeError, TransientForgeError
from controller.admission.starting import StartOptions
from controller.context import renames
from controller.context.trust import trusted_among
from controller.effects.reporting import post_once
from controller.messages import forge as messages
from controller.process.runtime import Runtime
from policy.days import DAY
from policy.engine.retries import DOUBTED_CANCELLATIONS
from policy.errors import BadArgument, Refused
from policy.model.forge import Comment, Conversation, Person
from policy.model.workflow import Workflow
from state.intake.inbox import PendingDelivery

COMMAND_SECONDS = DAY
"""An older command starts nothing, since whoever wrote it no longer expects that."""


class NotYet(Exception):
    """The delivery cannot be handled until another workflow has settled, or the forge has caught up."""


@dataclass(frozen=True, slots=True)
class StartRequest:
    """A label, a command or a pushed head that may start a workflow. Each is acted on at most once."""

    conversation: Conversation
    id: str
    """Tells it from the other requests in its conversation."""
    by_label: bool = False
    refusal_id: str | None = None
    """Requests that share this get one refusal between them."""
    comment: int | None = None
    """The id of the comment, if it is a command."""


class DeliveryContext:
    """A stored event that is being handled, with its repository on the forge."""

    def __init__(self, runtime: Runtime, pending: PendingDelivery) -> None:
        self.runtime, self.store, self.event = runtime, runtime.store, pending.item
        self.received_at = pending.received_at
        self.api_may_lag = pending.tries < DOUBTED_CANCELLATIONS
        """An event can be ahead of the forge's API, so at first an answer that contradicts it is not believed."""
        forge, repository = runtime.forge(self.event.forge), self.event.repository
        self.tracker, self.host = forge.tracker(repository), forge.code_host(repository)

    async def is_allowed(self) -> bool:
        """Whether the settings allow new work in the repository."""
        return await renames.may_work_in(self.runtime, self.event.forge, self.event.repository)

    async def is_trusted(self, person: Person) -> bool:
        return bool(await trusted_among([person], self.runtime, self.event.forge, self.tracker))

    def may_start_work(self, comment: Comment) -> bool:
        return comment.at >= self.received_at - COMMAND_SECONDS and not comment.author.is_us

    async def is_new(self, request: StartRequest) -> bool:
        return not await self.store.inbox.is_request_consumed(self._key(request))

    async def consume(self, request: StartRequest) -> None:
        await self.store.inbox.consume_request(self._key(request), self.event)

    async def start_or_refuse(self, request: StartRequest, building: Awaitable[Workflow | None]) -> None:
        """Store the workflow that is built, if any, or post why there is none. Either consumes the request."""
        try:
            if workflow := await building:
                await self.store.workflows.create([workflow], request_key=self._key(request))
                await self._acknowledge(request)
                return
        except Refused as refusal:
            if request.conversation.kind == "issue" and not isinstance(refusal, BadArgument):
                # Another workflow has just taken the issue. The next try finds that one.
                raise NotYet from None
            await self.refuse(request, str(refusal))
        await self.consume(request)

    async def _acknowledge(self, request: StartRequest) -> None:
        """A review or a setup says nothing until it is done. A late reaction is of no use, so it is tried once."""
        if request.comment is not None:
            with suppress(ForgeError, TransientForgeError):
                await self.tracker.add_reaction(request.conversation, request.comment)

    async def refuse(self, request: StartRequest, why: str) -> None:
        conversation = request.conversation
        text = messages.render_plain(
            "refusal", why=why, conversation=conversation, by_label=request.by_label, is_tried_again=False
        )
        await post_once(self.tracker, conversation, f"refusal:{request.refusal_id or request.id}", text)

    def options(self, actor: Person, *, by_label: bool = False, base: str | None = None) -> StartOptions:
        return StartOptions(
            forge=self.event.forge,
            repository=self.event.repository,
            repository_id=self.event.repository_id,
            actor=actor.login,
            actor_id=actor.id,
            by_label=by_label,
            base=base,
        )

    def _key(self, request: StartRequest) -> str:
        """The keys are stored, and that of an issue's label has only the issue's number."""
        conversation = request.conversation
        place = conversation.number if request.by_label and conversation.kind == "issue" else conversation.key
        return f"{self.event.repo_key} {place} {request.id}"
