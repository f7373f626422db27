"""Starlette's exception handlers, which turn an error into a problem document or an error page."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import structlog
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from adapters.forges.protocol import ForgeError, TransientForgeError
from adapters.git.errors import GitError, TransientGitError
from controller.context.faults import describe
from controller.web.context import services_of
from controller.web.errors import (
    BadField,
    RequestError,
    invalid_fields,
    problem_response,
    without_request_line,
)
from controller.web.page.login import redirect_to_login
from controller.web.page.rendering import render
from policy.errors import BadArgument, Refused
from state.errors import DatabaseUnavailable, Missing

log = structlog.get_logger()

JSON_PATHS = ("/api/", "/metrics", "/openapi.json")
STATUS_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "5"}}


def _respond(request: Request, status: int, detail: str, fields: Mapping[str, str] | None = None) -> Response:
    if request.scope["path"].startswith(JSON_PATHS):
        response: Response = problem_response(status, detail, fields)
    elif status == 401:
        response = redirect_to_login(request)
    else:
        response = render("failure", status, status=status, detail=detail)
    response.headers.update(STATUS_HEADERS.get(status, {}))
    return response


def _describe(request: Request, error: Exception) -> str:
    message = describe(services_of(request).runtime, error)
    if (plain := without_request_line(message)) != message:
        log.warning("forge request failed", error=message)
    return plain


async def _error(status: int, detail: str, request: Request, error: Exception) -> Response:
    """Respond with `status`. `{}` in `detail` stands for the error's own message, redacted."""
    return _respond(request, status, detail.format(_describe(request, error)))


async def _request_error(request: Request, error: RequestError) -> Response:
    detail = str(error) if error.fields else _describe(request, error)
    return _respond(request, error.status, detail, error.fields)


async def _bad_field(request: Request, error: BadField) -> Response:
    message = _describe(request, error)
    return await _request_error(request, invalid_fields({error.field: message}))


async def _method_not_allowed(request: Request, error: Exception) -> Response:
    """Respond with 405 and every method that the path takes.

    Starlette names only the first route's methods, though several routes may share a path.
    """
    routes = [route for route in request.app.routes if route.path_regex.match(request.scope["path"])]
    methods = [name for route in routes for name in getattr(route, "methods", ["GET"]) if name != "HEAD"]
    response = _respond(request, 405, f"This route takes {' and '.join(methods)}.")
    response.headers["Allow"] = ", ".join(methods)
    return response


_forge_unreachable = partial(_error, 503, "The forge cannot be reached. Try again shortly. {}")
EXCEPTION_HANDLERS: dict[Any, Any] = {
    404: partial(_error, 404, "There is nothing at this address."),
    405: _method_not_allowed,
    RequestError: _request_error,
    BadField: _bad_field,
    BadArgument: partial(_error, 422, "{}"),
    Refused: partial(_error, 409, "{}"),
    Missing: partial(
        _error, 404, "There is nothing with that id, or it is in a repository that you cannot write to."
    ),
    ClientDisconnect: partial(_error, 400, "The request was cut off."),
    DatabaseUnavailable: partial(_error, 503, "The database cannot be reached. Try again shortly."),
    TransientForgeError: _forge_unreachable,
    TransientGitError: _forge_unreachable,
    ForgeError: partial(_error, 502, "{}"),
    GitError: partial(_error, 502, "{}"),
    Exception: partial(_error, 500, "Mergewright ran into a fault of its own; its log has the cause."),
}
