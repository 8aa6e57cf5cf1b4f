"""Takes in what a client sent: its body, within the limits, and its own word on privacy."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from starlette.datastructures import Headers
from starlette.requests import Request

from console.gateway.chat import Chat, HttpError
from console.gateway.event_writer import CLIENT_TIMEOUT_S
from console.gateway.formats import Format

_INLINE_BYTES = 32_000
"""A thread costs more than such a body does. As hundreds of short messages, it takes some milliseconds."""
_FOR_LARGE = ThreadPoolExecutor(1, "large-requests")
"""They take turns, so that the event loop shares the interpreter with only one of them."""


async def read_chat(request: Request, api: Format, most_bytes: int) -> Chat:
    body = await read_body(request, most_bytes)
    if len(body) <= _INLINE_BYTES:
        return api.read(body)
    return await asyncio.get_running_loop().run_in_executor(_FOR_LARGE, api.read, body)


async def read_body(request: Request, most_bytes: int) -> bytes:
    too_large = HttpError(
        413, f"The request is over {most_bytes:,} bytes (serve.max_body_bytes).", "too_large"
    )
    if int(request.headers.get("content-length", 0)) > most_bytes:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(CLIENT_TIMEOUT_S):
            async for piece in request.stream():
                body += piece
                if len(body) > most_bytes:
                    raise too_large
    except TimeoutError:
        raise HttpError(408, "The request's body took too long to arrive.", "timeout") from None
    return bytes(body)


def marked_private(headers: Headers) -> bool:
    """A word that is not understood is refused, since a guess could send the text away."""
    word = headers.get("x-cloudedge-private", "false").strip().lower()
    if word not in ("true", "false"):
        raise HttpError(400, "The header x-cloudedge-private should be true or false.", "invalid_value")
    return word == "true"
