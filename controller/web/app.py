"""The HTTP application."""

from sqlalchemy import select
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from controller.service import Service
from controller.web.problems import problem
from controller.web.webhooks import PREFIX, Webhooks
from state.errors import DatabaseUnavailable


def build_app(service: Service) -> ASGIApp:
    async def healthz(request: Request) -> Response:
        return JSONResponse({"status": "ok"})

    async def readyz(request: Request) -> Response:
        try:
            await service.store.transactions.read(lambda connection: connection.scalar(select(1)))
        except DatabaseUnavailable:
            return problem(503, "The database cannot be reached.")
        return JSONResponse({"status": "ready"})

    webhooks, site = (
        Webhooks(service),
        Starlette(routes=[Route("/healthz", healthz), Route("/readyz", readyz)]),
    )

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        is_webhook = scope["type"] == "http" and scope["path"].startswith(PREFIX)
        await (webhooks if is_webhook else site)(scope, receive, send)

    return app
