"""A side's places for requests. A shadow call takes only a free one, and is cancelled when a client needs it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from console.telemetry.shadow import Cause


class DroppedError(Exception):
    """A shadow call is not made, or has come to nothing."""

    def __init__(self, cause: Cause) -> None:
        super().__init__(cause)
        self.cause = cause


class Slots:
    def __init__(self, count: int) -> None:
        self._free = asyncio.Semaphore(count)
        self._shadows: list[asyncio.Task[Any]] = []
        """Those that hold a slot and have not been told to give it up, the oldest first."""
        self.clients_waiting = 0

    @asynccontextmanager
    async def for_client(self) -> AsyncIterator[None]:
        if self._free.locked() and self._shadows:
            self._shadows.pop().cancel()  # The newest has the least work to lose.
        self.clients_waiting += 1
        try:
            await self._free.acquire()
        finally:
            self.clients_waiting -= 1
        try:
            yield
        finally:
            self._free.release()

    @asynccontextmanager
    async def for_shadow(self) -> AsyncIterator[None]:
        """The call needs a task of its own, since that is what gets cancelled."""
        if self._free.locked():
            raise DroppedError("busy")
        call = asyncio.current_task()
        assert call
        async with self._free:
            self._shadows.append(call)
            try:
                yield
            finally:
                if call in self._shadows:
                    self._shadows.remove(call)

    def cancel_shadows(self) -> None:
        while self._shadows:
            self._shadows.pop().cancel()
