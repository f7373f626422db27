"""The errors that refuse a request, and their form as `application/problem+json`."""

import re
from collections.abc import Mapping
from http import HTTPStatus

from starlette.responses import JSONResponse

from policy.errors import BadArgument, Refused

PROBLEM_JSON = "application/problem+json"
_REQUEST_LINE = re.compile(r"\b[A-Z]{3,6} /\S* was answered with")


class RequestError(Refused):
    """A refused request, with its HTTP status and a message for each invalid field."""

    def __init__(self, status: int, detail: str, fields: Mapping[str, str] | None = None) -> None:
        super().__init__(detail)
        self.status, self.fields = status, fields


class BadField(BadArgument):
    """An invalid value in one field of a request."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


def without_request_line(message: str) -> str:
    """Remove our own request from a forge's error, since it means nothing to whoever called us."""
    return _REQUEST_LINE.sub("The forge answered with", message)


def invalid_fields(fields: Mapping[str, str]) -> RequestError:
    return RequestError(422, " ".join(f"{name}: {message}" for name, message in fields.items()), fields)


def problem_response(status: int, detail: str, fields: Mapping[str, str] | None = None) -> JSONResponse:
    body = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status, "detail": detail}
    if fields:
        body["errors"] = [{"field": field, "message": message} for field, message in fields.items()]
    return JSONResponse(body, status, media_type=PROBLEM_JSON)
