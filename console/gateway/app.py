"""The gateway's routes, and who may use them."""

import secrets
import time
from dataclasses import asdict

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from console.config.sides import is_loopback
from console.gateway.chat import HttpError
from console.gateway.exchange import ChatEndpoint, json_response


def create_app(chat: ChatEndpoint, token: str | None) -> ASGIApp:
    meter = chat.meter
    model = {
        "id": chat.dispatcher.job.name,
        "object": "model",
        "created": int(time.time()),
        "owned_by": "cloudedge-console",
    }

    async def models(request: Request) -> Response:
        return json_response({"object": "list", "data": [model]})

    async def one_model(request: Request) -> Response:
        return json_response(model)

    async def health(request: Request) -> Response:
        """It stays 200 while a side is down, since only another request can find that side up again."""
        sides = {name: "down" if side.down else "up" for name, side in meter.status.sides.items()}
        return json_response({"status": "degraded" if "down" in sides.values() else "ok", **sides})

    async def metrics(request: Request) -> Response:
        return Response(await meter.exposition(), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    async def status(request: Request) -> Response:
        return json_response(asdict(await meter.snapshot()))

    async def no_route(request: Request, error: Exception) -> Response:
        assert isinstance(error, HTTPException)
        message = f"{error.detail}. This gateway has POST /v1/chat/completions and GET /v1/models."
        return json_response(HttpError(error.status_code, message, "unknown_url").body, error.status_code)

    routes = [
        Route("/v1/chat/completions", chat, methods=["POST"]),
        Route("/v1/models", models),
        Route("/v1/models/{name:path}", one_model),
        Route("/health", health),
        Route("/metrics", metrics),
        Route("/status", status),
    ]
    app = Starlette(routes=routes, exception_handlers={HTTPException: no_route})

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        error = None if scope["path"] == "/health" else _refusal(Headers(scope=scope), token)
        await (json_response(error.body, error.status) if error else app)(scope, receive, send)

    return guarded


def _refusal(headers: Headers, token: str | None) -> HttpError | None:
    if token:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and secrets.compare_digest(given.strip().encode(), token.encode()):
            return None
        return HttpError(401, "Give the gateway's token as the API key.", "invalid_api_key")
    # Loopback keeps out other machines, but not a web page that is open on this one.
    origins = [one.partition("://")[2] for one in headers.getlist("origin")]
    if all(is_loopback(f"//{name}") for name in (headers.get("host", "localhost"), *origins)):
        return None
    return HttpError(
        403, "Without a token, this gateway answers only to localhost, and to no web page.", "forbidden"
    )
