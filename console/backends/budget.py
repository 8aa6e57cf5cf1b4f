"""Keeps a side's new spend within `max_cost_usd`. A request starts only if the most it can cost still fits."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from console.config.sides import Price, SideSettings
from console.errors import BackendError, BudgetError, RequestError, TransientError
from console.records import Usage
from console.text import dollars

_UNSEEN_REASONING_TOKENS = 16_000
"""What an API's reply may use beyond its limit, for all that is known before the first one has come."""


class Budget:
    """Some APIs bill reasoning beyond `max_tokens`, so each answer is allowed the worst overrun so far."""

    def __init__(
        self,
        settings: SideSettings,
        spent_usd: float = 0.0,
        on_change: Callable[[float, float], None] = lambda spent_usd, held_usd: None,
        on_wait: Callable[[], None] = lambda: None,
    ) -> None:
        """`on_change` is called before each request starts, which it may refuse by raising, and after it ends.

        `on_wait` is called when a request has to wait for those in flight.
        """
        self._settings, self._on_change, self._on_wait = settings, on_change, on_wait
        self._spent_usd, self._held_usd = spent_usd, 0.0
        self._in_flight = 0
        self._overrun: int | None = 0 if settings.loads_model else None
        """The most tokens by which an answer has passed its limit. None until one has come."""
        self._line, self._settled = asyncio.Lock(), asyncio.Event()

    @asynccontextmanager
    async def holding(self, prompt_bytes: int, max_tokens: int) -> AsyncIterator[Callable[[Usage], None]]:
        """Yields a function that takes the answer's usage. Without true counts, the most is charged."""
        price, limit = self._settings.price, self._settings.max_cost_usd
        if price is None or limit is None:
            yield lambda usage: None
            return
        ceiling = cost = await self._reserve(price, prompt_bytes, max_tokens, limit)
        tokens = 0

        def charge(usage: Usage) -> None:
            nonlocal cost, tokens
            cost, tokens = price.cost_of(usage), usage.completion_tokens
            cost = max(cost, ceiling) if usage.estimated else cost

        try:
            self._on_change(self._spent_usd, self._held_usd)
            yield charge
            if tokens:
                self._overrun = max(self._overrun or 0, tokens - max_tokens)
        except (RequestError, BackendError) as error:
            # A reply that broke off may have been billed in full.
            cost = ceiling if isinstance(error, TransientError) and error.billed else 0.0
            raise
        except (asyncio.CancelledError, GeneratorExit):
            # Its hidden reasoning is billed too, and no count of it will come.
            cost = max(cost, ceiling) if self._overrun else cost
            raise
        finally:
            self._in_flight -= 1
            self._spent_usd += cost
            self._held_usd = self._held_usd - ceiling if self._in_flight else 0.0
            self._settled.set()
            # The answer is paid for, so it is not lost to a refusal that the next request will meet anyway.
            with suppress(BudgetError):
                self._on_change(self._spent_usd, self._held_usd)

    def has_room(self, prompt_bytes: int, max_tokens: int, requests: int) -> bool:
        """Whether that many such requests fit beside those in flight, and the first would not have to wait."""
        price, limit = self._settings.price, self._settings.max_cost_usd
        if price is None or limit is None:
            return True
        needed_usd = requests * price.ceiling_usd(prompt_bytes, max_tokens + (self._overrun or 0))
        fits = self._spent_usd + self._held_usd + needed_usd + self._doubt_usd(price) <= limit
        return fits and not self._line.locked()

    async def _reserve(self, price: Price, prompt_bytes: int, max_tokens: int, limit: float) -> float:
        async with self._line:
            while True:
                ceiling = price.ceiling_usd(prompt_bytes, max_tokens + (self._overrun or 0))
                if self._spent_usd + self._held_usd + ceiling + self._doubt_usd(price) <= limit:
                    break
                if not self._in_flight:
                    raise BudgetError(
                        f"max_cost_usd is {dollars(limit)}: up to {dollars(self._spent_usd)} is spent, and "
                        f"the next answer could cost {dollars(ceiling)}."
                    )
                self._on_wait()
                self._settled.clear()
                await self._settled.wait()
            self._held_usd += ceiling
            self._in_flight += 1
            return ceiling

    def _doubt_usd(self, price: Price) -> float:
        """Room for answers in flight to be dearer than any so far. It only makes a request wait for them."""
        tokens = _UNSEEN_REASONING_TOKENS if self._overrun is None else 2 * self._overrun
        return price.cost_usd(0, tokens * self._in_flight)
