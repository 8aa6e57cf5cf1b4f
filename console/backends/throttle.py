"""Eases off a server that limits our rate, and gives up on one that fails everything."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from console.errors import BackendError, RateLimitError, RequestError, TransientError

_RETRIED_IN_VAIN = 3
_FAILED_IN_A_ROW = 20


class Throttle:
    """As TCP does: a rate limit halves the requests in flight, and each round without one adds one back."""

    def __init__(self, most: int) -> None:
        self._most = most
        self.limit = float(most)
        self._in_flight = self._halvings = 0
        self._resume_at = 0.0
        self._waiting: deque[asyncio.Future[None]] = deque()

    @asynccontextmanager
    async def attempt(self) -> AsyncIterator[None]:
        await self._enter()
        try:
            while (wait_s := self._resume_at - time.monotonic()) > 0:
                await asyncio.sleep(wait_s)
            halvings = self._halvings
            yield
            self.limit = min(self.limit + 1 / self.limit, self._most)
        except RateLimitError as error:
            self._resume_at = max(self._resume_at, time.monotonic() + (error.retry_after_s or 0.0))
            # Those that were already in flight are all refused for the same excess.
            if halvings == self._halvings:
                self.limit, self._halvings = max(self.limit / 2, 1.0), halvings + 1
            raise
        finally:
            self._in_flight -= 1
            self._admit()

    async def _enter(self) -> None:
        self._waiting.append(turn := asyncio.get_running_loop().create_future())
        self._admit()
        try:
            await turn
        except asyncio.CancelledError:
            self._in_flight -= not turn.cancelled()
            self._admit()
            raise

    def _admit(self) -> None:
        while self._waiting and self._in_flight < int(self.limit):
            if not (turn := self._waiting.popleft()).cancelled():
                self._in_flight += 1
                turn.set_result(None)


class Breaker:
    """Ends a run whose every request fails, for whatever reason, instead of failing each question in turn."""

    def __init__(self) -> None:
        self._failures = 0
        self._settings_work = False

    @property
    def worth_retrying(self) -> bool:
        return self._failures < _RETRIED_IN_VAIN

    def answered(self, cached: bool) -> None:
        self._settings_work = True
        if not cached:
            self._failures = 0

    def failed(self, error: RequestError, as_before: bool) -> None:
        """A resumed run starts with what failed before, so faults of the questions themselves must not count."""
        its_own = as_before or (self._settings_work and not isinstance(error, TransientError))
        self._failures += not its_own
        if self._failures >= _FAILED_IN_A_ROW:
            raise BackendError(
                f"{_FAILED_IN_A_ROW} requests in a row failed, so the run has stopped. The last: {error}"
            ) from None
