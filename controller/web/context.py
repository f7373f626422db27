"""The context of a request: authentication, the CSRF check, and access to the workflow in its path."""

import re
from dataclasses import replace
from urllib.parse import unquote

import structlog
from starlette.requests import ClientDisconnect, Request

from controller.process.metrics import Metrics
from controller.process.runtime import Runtime
from controller.web.access import Access, Viewer
from controller.web.errors import RequestError
from controller.web.streams import EventStreams
from policy.model.workflow import Workflow, require
from policy.text.characters import printable
from state.errors import Missing
from state.workflow.timeline import Milestone

MAX_BYTES = 3 << 20
"""The limit of a request's body. The longest requirement fits, however its characters are escaped."""
ID = r"[\w-]{1,64}"
MILESTONE_ID = r"[0-9]{1,15}"
SAFE_METHODS = ("GET", "HEAD")
ACTOR_HEADER = "Mergewright-Actor"
"""Names the person who holds the admin token. The command line sends it."""
MAX_ACTOR = 100


class Services:
    """The long-lived objects that all requests share."""

    def __init__(self, runtime: Runtime, admin_token: str) -> None:
        self.runtime = runtime
        self.listing = runtime.store.listing
        self.access = Access(runtime, self.listing, admin_token)
        self.streams = EventStreams(runtime, self.listing)
        self.metrics = Metrics()
        self.metrics.streams.set_function(lambda: self.streams.readers)

    @property
    def is_https(self) -> bool:
        return (self.runtime.settings.server.public_url or "").startswith("https://")

    def cookie_name(self, purpose: str) -> str:
        # With the prefix, browsers let no other host under the same domain set the cookie.
        return f"{'__Host-' if self.is_https else ''}mergewright-{purpose}"


def services_of(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


class RequestContext:
    """An authenticated request, whose sender may see the workflow that its path names."""

    def __init__(self, request: Request, viewer: Viewer, workflow: Workflow | None) -> None:
        self.services = services = services_of(request)
        self.runtime, self.access, self.listing = services.runtime, services.access, services.listing
        self.request = request
        self.viewer = viewer
        self._workflow = workflow

    @property
    def workflow(self) -> Workflow:
        return require(self._workflow)

    async def milestone(self) -> Milestone:
        id = int(self.request.path_params["mid"])
        for milestone in await self.runtime.store.milestones(self.workflow.id, [id]):
            return milestone
        raise Missing(id)

    async def is_still_allowed(self) -> bool:
        viewer = await authenticate(self.request)
        return viewer is not None and await self.access.can_write(viewer, self.workflow.subject.repo_key)


async def authorize(request: Request) -> RequestContext:
    """Check the login, the origin and the access. A workflow that the sender may not see counts as missing."""
    services, viewer = services_of(request), await authenticate(request)
    if viewer is None:
        has_cookie = services.cookie_name("session") in request.cookies
        is_browser = _bearer_token(request) is None and (has_cookie or "origin" in request.headers)
        for_scripts = "Log in, or send the admin token or a personal one as `Authorization: Bearer <token>`."
        raise RequestError(401, "Your login has ended." if is_browser else for_scripts)
    if _bearer_token(request) is None and request.method not in SAFE_METHODS:
        require_same_origin(request)
    for name, value in request.path_params.items():
        if not re.fullmatch(MILESTONE_ID if name == "mid" else ID, value, re.ASCII):
            raise Missing(name)
    if "id" not in request.path_params:
        await services.access.require_some_repository(viewer)
        return RequestContext(request, viewer, None)
    workflow = await services.runtime.store.workflows.get(request.path_params["id"])
    if not await services.access.can_write(viewer, workflow.subject.repo_key):
        raise Missing(workflow.id)
    structlog.contextvars.bind_contextvars(workflow=workflow.id)
    return RequestContext(request, viewer, workflow)


def _bearer_token(request: Request) -> str | None:
    """Return the request's bearer token. Other schemes are ignored, since they are meant for a reverse proxy."""
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else None


async def authenticate(request: Request) -> Viewer | None:
    services = services_of(request)
    if (secret := _bearer_token(request)) is not None:
        viewer = await services.access.token_holder("personal", secret)
        actor = " ".join(printable(unquote(request.headers.get(ACTOR_HEADER, ""))).split())[:MAX_ACTOR]
        return (
            replace(viewer, login=actor) if actor and viewer and viewer is services.access.admin else viewer
        )
    session = request.cookies.get(services.cookie_name("session"))
    return await services.access.token_holder("session", session) if session else None


def require_same_origin(request: Request) -> None:
    """Refuse cross-site request forgery (CSRF), by headers that the browser sets and no page can forge."""
    headers, public_url = request.headers, services_of(request).runtime.settings.server.public_url or ""
    if "sec-fetch-site" in headers:
        is_same_origin = headers["sec-fetch-site"] == "same-origin"
    else:
        host = headers.get("origin", "").partition("://")[2]
        is_same_origin = bool(host) and host in (headers.get("host"), public_url.partition("://")[2])
    if not is_same_origin:
        raise RequestError(403, "This request did not come from Mergewright's own page. Scripts use a token.")


async def read_body(request: Request, limit: int = MAX_BYTES, noun: str = "request") -> bytes:
    """Read a body up to a limit. Starlette's `max_body_size` would refuse in plain text, not problem+json."""
    chunks, size, announced = [], 0, int(request.headers.get("content-length", 0))
    while max(size, announced) <= limit:
        message = await request.receive()  # `request.stream()` is slower, which the intake rate shows.
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        chunks.append(message.get("body", b""))
        if (size := size + len(chunks[-1])) <= limit and not message.get("more_body"):
            return b"".join(chunks)
    raise RequestError(413, f"A {noun} may have at most {limit >> 20} MB.")
