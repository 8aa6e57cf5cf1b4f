"""Lets two sides that share a device take turns, since timings taken together would mean nothing."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from console.records import Role


class DeviceLock:
    """A side keeps the turn until it has no request in flight or queued, so that its batches stay full."""

    def __init__(self) -> None:
        self._holders: Counter[Role] = Counter()
        self._devices: dict[Role, frozenset[str]] = {}
        self._released = asyncio.Event()

    @asynccontextmanager
    async def hold(self, side: Role, devices: frozenset[str]) -> AsyncIterator[None]:
        self._devices[side] = devices
        while any(other != side and self._devices[other] & devices for other in +self._holders):
            self._released.clear()
            await self._released.wait()
        self._holders[side] += 1
        try:
            yield
        finally:
            self._holders[side] -= 1
            if not self._holders[side]:
                self._released.set()
