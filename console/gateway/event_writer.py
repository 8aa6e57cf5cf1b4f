"""Writes a streamed reply to its client. Events that are ready together go out in one write."""

import asyncio

from starlette.requests import ClientDisconnect
from starlette.types import Send

CLIENT_TIMEOUT_S = 60.0
_MOST_WAITING = 256
"""Events that may wait for a slow client, before its reply has to wait too."""


class EventWriter:
    """A write costs more than an event does, and a server often sends several events at once.

    None is held back: the writing task runs as soon as the reply has to wait for its next event.
    """

    def __init__(self, send: Send) -> None:
        self._send = send
        self._waiting: list[str] = []
        self._writing: asyncio.Task[None] | None = None

    async def add(self, text: str) -> None:
        self._waiting.append(text)
        if self._writing and (self._writing.done() or len(self._waiting) > _MOST_WAITING):
            # A reply that is cancelled here must leave the write alone, since an error event may follow it.
            await asyncio.shield(self._writing)
            self._writing = None
        self._writing = self._writing or asyncio.create_task(self._write_waiting())

    async def end(self, text: str) -> None:
        """With whatever is still waiting."""
        self._waiting.append(text)
        waiting, self._waiting = self._waiting, []
        if self._writing:
            await self._writing
        await self._write(waiting, last=True)

    def abandon(self) -> None:
        if self._writing and not self._writing.cancel() and not self._writing.cancelled():
            self._writing.exception()  # Or asyncio would log a client that has left as a fault.

    async def _write_waiting(self) -> None:
        while self._waiting:
            waiting, self._waiting = self._waiting, []
            await self._write(waiting)

    async def _write(self, texts: list[str], last: bool = False) -> None:
        body = "".join(texts).encode()
        try:
            async with asyncio.timeout(CLIENT_TIMEOUT_S):
                await self._send({"type": "http.response.body", "body": body, "more_body": not last})
        except TimeoutError:
            raise ClientDisconnect from None  # It has stopped reading, and must not keep its place.
