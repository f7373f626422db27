"""The gateway's HTTP server, which serves the model requests of one agent call."""

import asyncio
import json
import math
import re
import secrets
import socket
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

import structlog
from aiohttp import web

from sandbox.gateway.meter import Meter, Spend
from sandbox.gateway.prices import is_listed, priced
from sandbox.gateway.provider import GATEWAY_URL, ROUTES, Fault, FaultKind
from sandbox.gateway.request_filter import InferenceRequest, RequestEdit, RequestRefused, filter_request
from sandbox.gateway.upstream import MAX_BYTES, Upstream
from sandbox.gateway.usage_parser import UsageParser

log = structlog.get_logger()

_HEADERS = ("user-agent", "anthropic-version", "anthropic-beta")
_FINAL: tuple[FaultKind, ...] = ("budget", "quota", "bad_key")
_MAX_CONNECTIONS = 32
_MAX_LOGGED_FIELDS = 20
MAX_WAIT_SECONDS = 120
"""How long one request waits for a busy provider. Claude Code gives up on a reply after 300 s."""
# Other models, such as Perplexity's or OpenRouter's with `:online`, search the web with no tool in the request.
_OFFLINE_MODEL = re.compile(r"(?!.*search)(?:[\w-]{1,30}[./]){0,3}(?:claude|gpt)-[\w.@-]{1,80}(?::\d)?")


def _refusal(message: str, status: int = 400) -> web.Response:
    # Agent programs retry almost every other status, some of them for minutes.
    body = {"type": "error", "error": {"type": "invalid_request_error", "message": message}}
    return web.json_response(body, status=status, headers={"x-should-retry": "false"})


def _ended() -> web.Response:
    return _refusal("Mergewright has ended this call.")


class _RejectConnection(asyncio.Protocol):
    """Closes a connection past the limit, since each costs the service a descriptor and needs no token."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        transport.close()


class _Stream:
    """The streamed reply to the agent. If the agent hangs up, the rest is still read, for its usage.

    The opening events are held back, so that a request which fails right after them can be repeated unseen.
    """

    def __init__(self, request: web.BaseRequest, parser: UsageParser) -> None:
        self._request, self._parser = request, parser
        self.held = bytearray()
        self.response = web.StreamResponse(headers={"content-type": "text/event-stream"})

    async def write(self, lines: bytes) -> None:
        self.held += lines
        if self._parser.has_begun or len(self.held) > MAX_BYTES:
            await self.flush()

    async def flush(self) -> None:
        lines, self.held = bytes(self.held), bytearray()
        with suppress(ConnectionError):
            if not self.response.prepared:
                await self.response.prepare(self._request)
            await self.response.write(lines)


class GatewaySession:
    """One agent call's access to the gateway: its token, its model and its meter.

    Requests run one at a time, each settled before the next is reserved, so a call passes its budget by less than one.
    """

    def __init__(
        self,
        upstream: Upstream,
        meter: Meter,
        *,
        model: str | None,
        ends_when_busy: bool = True,
        headers: Collection[str] = (),
        cache_key: str | None = None,
    ) -> None:
        """With no `model`, the first request chooses it. Any other must be one that has a listed price."""
        self.token = f"mw-{secrets.token_urlsafe(24)}"
        self.fault: Fault | None = None
        """What went wrong since the last good reply."""
        self.halted = asyncio.Event()
        """Set once a fault has ended the session."""
        self.was_served = False
        """Whether any request has had a good reply."""
        self.model = model
        self.edit_request: RequestEdit | None = None
        self._upstream = upstream
        self._meter = meter
        self._cache_key = cache_key
        self._dropped: set[str] = set()
        self._final = (*_FINAL, "busy") if ends_when_busy else _FINAL
        self._headers = (*_HEADERS, *headers)
        self._routes = {f"/v1/{route}": route for route in ROUTES[upstream.provider.dialect]}
        self._open = True
        self._lock = asyncio.Lock()
        self._cancellable: asyncio.Task[object] | None = None

    @property
    def environment(self) -> dict[str, str]:
        """The variables from which the protocol's usual clients take their address and key."""
        if self._upstream.provider.dialect == "anthropic":
            return {"ANTHROPIC_BASE_URL": GATEWAY_URL, "ANTHROPIC_API_KEY": self.token}
        return {"OPENAI_BASE_URL": f"{GATEWAY_URL}/v1", "OPENAI_API_KEY": self.token}

    @asynccontextmanager
    async def serve(self, listener: socket.socket) -> AsyncIterator[None]:
        handlers = web.Server(self._handle, access_log=None, auto_decompress=False, lingering_time=1)

        def receive() -> asyncio.BaseProtocol:
            return handlers() if len(handlers.connections) < _MAX_CONNECTIONS else _RejectConnection()

        server = await asyncio.get_running_loop().create_server(receive, sock=listener)
        try:
            yield
        finally:
            server.close()
            self._revoke()
            for connection in handlers.connections:
                if connection.transport:
                    connection.transport.abort()
            await self.close()

    async def close(self) -> None:
        """Ends the token, and returns once everything that can be settled is."""
        self._revoke()
        async with self._lock:
            pass

    def _revoke(self) -> None:
        self._open = False
        if self._cancellable:
            self._cancellable.cancel()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        offered = request.headers.get("x-api-key"), request.headers.get("authorization", "")[len("Bearer ") :]
        if not any(each and each.isascii() and secrets.compare_digest(each, self.token) for each in offered):
            return _refusal("This is not the token of the running call.", 401)
        route = self._routes.get(request.path)
        if route is None or request.method != "POST":
            return _refusal(f"The gateway serves only POST {' and '.join(self._routes)}.", 404)
        async with self._lock:
            if not self._open:
                return _ended()
            try:
                raw = await request.clone(client_max_size=MAX_BYTES).read()
                inference = filter_request(route, raw, self._cache_key, self.edit_request)
            except web.HTTPRequestEntityTooLarge:
                return self._refuse(Fault("overflow", f"The request is over {MAX_BYTES >> 20} MiB."), 413)
            except RequestRefused as refused:
                return self._refuse(Fault("rejected", f"The model gateway does not forward {refused}."))
            except ConnectionError:
                return _ended()
            self.model = self.model or inference.model
            if not self._may_use(inference.model):
                detail = f"This call may use only {self.model}, or a Claude or GPT model with a listed price."
                return self._refuse(Fault("rejected", detail, other_model=True))
            self._log_dropped(inference)
            return await self._forward_metered(request, inference)

    def _may_use(self, model: str) -> bool:
        provider = self._upstream.provider
        return model == self.model or bool(_OFFLINE_MODEL.fullmatch(model) and is_listed(provider, model))

    def _priced(self, model: str, tokens: Spend, hour_writes: int = 0) -> Spend:
        """Adds the cost. The operator's rates apply only to the call's own model."""
        provider = self._upstream.provider
        return priced(
            provider if model == self.model else replace(provider, rates=None), model, tokens, hour_writes
        )

    def _log_dropped(self, inference: InferenceRequest) -> None:
        room = _MAX_LOGGED_FIELDS - len(self._dropped)
        if new := sorted({name[:60] for name in inference.dropped} - self._dropped)[:room]:
            self._dropped.update(new)
            log.info("the gateway drops request fields", route=inference.route, fields=new)

    def _refuse(self, fault: Fault, status: int = 400) -> web.Response:
        # After a provider's error some programs try another model. The first error is the cause.
        self.fault = self.fault or fault
        return _refusal(fault.detail, status)

    def _set_fault(self, fault: Fault | None) -> None:
        self.fault = fault
        if fault and fault.kind in self._final:
            self._open = False
            self.halted.set()

    async def _forward_metered(
        self, request: web.BaseRequest, inference: InferenceRequest
    ) -> web.StreamResponse:
        ticket = await self._reserve(inference)
        if ticket is None:
            return _ended()
        if not self._open:
            await self._settle(ticket, inference, Spend(), 0)
            return _ended()
        tries = [UsageParser(inference.route)]
        self._cancellable = relay = asyncio.create_task(self._relay(request, inference, tries))
        await asyncio.wait([relay])
        parser = tries[-1]
        self.was_served = self.was_served or (parser.finished and not parser.fault)
        if (tokens := parser.tokens(inference.estimate)) is not None:
            await self._settle(ticket, inference, tokens, parser.hour_writes)
        if relay.cancelled():
            # The agent may exit on an error event before the provider has closed the stream.
            self._set_fault(parser.fault)
            return _ended()
        return relay.result()

    async def _reserve(self, inference: InferenceRequest) -> int | None:
        try:
            ticket = await self._meter.reserve(self._priced(inference.model, inference.estimate))
        except Exception:
            log.exception("cannot reserve budget")
            self._set_fault(Fault("budget", "The budget could not be read."))
            return None
        if ticket is None:
            self._set_fault(Fault("budget", "The budget has no room for another model request."))
        return ticket

    async def _settle(
        self, ticket: int, inference: InferenceRequest, tokens: Spend, hour_writes: int
    ) -> None:
        try:
            await self._meter.settle(ticket, self._priced(inference.model, tokens, hour_writes))
        except Exception:
            log.exception("cannot settle usage; the estimate stays")

    async def _relay(
        self, request: web.BaseRequest, inference: InferenceRequest, tries: list[UsageParser]
    ) -> web.StreamResponse:
        """Sends the request, and again while a busy provider refuses it. Only the last of `tries` can cost anything."""
        headers = {name: value for name in self._headers if (value := request.headers.get(name))}
        waited = 0.0
        while True:
            parser = tries[-1]
            stream = _Stream(request, parser)
            whole = await self._upstream.send(inference.route, inference.body, headers, parser, stream.write)
            fault, has_answered = parser.fault, whole or stream.held
            if not (fault and fault.kind == "busy" and parser.is_free and has_answered):
                break
            wait = max(fault.retry_after or 0, 2 ** len(tries) / 4)
            if (waited := waited + wait) > MAX_WAIT_SECONDS or stream.response.prepared:
                break
            log.info("the model is busy, and the request waits", seconds=wait)
            await asyncio.sleep(wait)
            if request.transport is None:  # The agent has hung up.
                break
            tries.append(UsageParser(inference.route))
        self._set_fault(parser.fault)
        if stream.held and not self.halted.is_set():
            await stream.flush()
        response = stream.response if stream.response.prepared else self._buffered_response(whole)
        # Sent from here, so that the agent does not wait for the settlement.
        with suppress(ConnectionError):
            await response.prepare(request)
            await response.write_eof()
        return response

    def _buffered_response(self, reply: tuple[int, bytes] | None) -> web.Response:
        if self.halted.is_set():
            return _ended()
        lost = {"error": {"type": "api_error", "message": self.fault.detail if self.fault else "No reply."}}
        status, body = reply or (502, json.dumps(lost).encode())
        wait = self.fault and self.fault.retry_after
        headers = {"retry-after": str(math.ceil(wait))} if wait else {}
        return web.Response(status=status, body=body, content_type="application/json", headers=headers)
