"""The APIs that the gateway speaks. Each reads a body into a `Chat`, and writes its reply from chat chunks."""

import json
from collections.abc import Callable
from typing import Protocol

from console.backends.api_pieces import Fields
from console.gateway.chat import Chat, HttpError
from console.gateway.completion import ChatCompletion
from console.gateway.responses.format import ResponsesFormat


class Format(Protocol):
    """For one request. The methods that return text give server-sent events."""

    def read(self, body: bytes) -> Chat:
        """Nothing reaches a side but through this `Chat`, which is where the rules read it."""

    def whole(self, completion: ChatCompletion, chunks: list[Fields]) -> Fields: ...

    def events(self, chunks: list[Fields]) -> str: ...

    def ending(self) -> str: ...

    def error_body(self, error: HttpError) -> Fields: ...

    def error_event(self, error: HttpError) -> str:
        """It ends a stream that has begun."""


class ChatFormat:
    def read(self, body: bytes) -> Chat:
        return Chat.read(body)

    def whole(self, completion: ChatCompletion, chunks: list[Fields]) -> Fields:
        return completion.whole()

    def events(self, chunks: list[Fields]) -> str:
        return "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks)

    def ending(self) -> str:
        return "data: [DONE]\n\n"

    def error_body(self, error: HttpError) -> Fields:
        return error.body

    def error_event(self, error: HttpError) -> str:
        return self.events([error.body])


FORMATS: dict[str, Callable[[], Format]] = {
    "/v1/chat/completions": ChatFormat,
    "/v1/responses": ResponsesFormat,
}
"""By the path of their route."""
