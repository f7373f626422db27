"""Webhook intake: `POST /webhooks/<forge name>` verifies a delivery and stores it before the reply."""

from dataclasses import replace

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from adapters.forges.protocol import BadSignature, MalformedDelivery
from controller.context import renames
from controller.process.runtime import Runtime
from controller.web.context import read_body
from controller.web.errors import RequestError, problem_response
from policy.model.events import ForgeEvent, Topic
from state.errors import DatabaseUnavailable

PREFIX = "/webhooks/"
MAX_BYTES = 25 << 20
ACCEPTED = Response(status_code=202)


def with_webhooks(app: ASGIApp, runtime: Runtime) -> ASGIApp:
    """Middleware that answers webhooks ahead of the router, whose cost would lower the intake rate."""

    async def middleware(scope: Scope, receive: Receive, send: Send) -> None:
        is_webhook = scope["path"].startswith(PREFIX)
        respond = await _accept(runtime, Request(scope, receive)) if is_webhook else app
        await respond(scope, receive, send)

    return middleware


def _without_unused_triggers(runtime: Runtime, item: ForgeEvent) -> ForgeEvent:
    """Drop the triggers for which the repository's policy is known to start nothing.

    A push to the default branch may change the policy, which is then read again.
    """
    if item.topics is Topic.BASE:
        runtime.unused_triggers.pop(item.repo_key, None)
    if item.triggers and (unused := runtime.unused_triggers.get(item.repo_key)):
        return replace(item, triggers=item.triggers & ~unused)
    return item


async def _accept(runtime: Runtime, request: Request) -> Response:
    name = request.scope["path"].removeprefix(PREFIX).rstrip("/")
    forge = runtime.forges.get(name)
    if forge is None:
        return problem_response(
            404, "No forge has this name. The address is /webhooks/<name>, as in [forges.<name>]."
        )
    if request.method != "POST":
        return problem_response(405, "Webhooks are sent with POST.")
    try:
        item = forge.parse_webhook(request.headers, await read_body(request, MAX_BYTES, "delivery"))
        item = _without_unused_triggers(runtime, item)
        if (
            item.may_start
            or item.button
            or ((item.topics or item.triggers) and await renames.accepts_events_from(runtime, item))
        ):
            await runtime.store.inbox.deliver(item)
    except RequestError as error:
        return problem_response(error.status, str(error))
    except BadSignature:
        return problem_response(
            401, f"The signature does not match. Use the same secret as forges.{name}.webhook_secret."
        )
    except (MalformedDelivery, ClientDisconnect) as error:
        return problem_response(400, str(error))
    except DatabaseUnavailable:
        return problem_response(503, "The delivery could not be stored. Send it again later.")
    return ACCEPTED
