"""Keeps a side's new spend within `max_cost_usd`. A request starts only if the most it can cost still fits."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from console.config.sides import SideSettings
from console.errors import BackendError, BudgetError, RequestError, TransientError
from console.records import Usage
from console.text import dollars


class Budget:
    def __init__(self, settings: SideSettings) -> None:
        self._settings = settings
        self._spent_usd = self._held_usd = 0.0
        self._in_flight = 0
        self._line, self._settled = asyncio.Lock(), asyncio.Event()

    @asynccontextmanager
    async def holding(self, prompt_bytes: int, max_tokens: int) -> AsyncIterator[Callable[[Usage], None]]:
        """Yields a function that takes the answer's usage. Without true counts, the most is charged."""
        price, limit = self._settings.price, self._settings.max_cost_usd
        if price is None or limit is None:
            yield lambda usage: None
            return
        ceiling = cost = price.ceiling_usd(prompt_bytes, max_tokens)

        def charge(usage: Usage) -> None:
            nonlocal cost
            counted = price.cost_usd(usage.prompt_tokens, usage.completion_tokens)
            cost = ceiling if usage.estimated else counted

        await self._reserve(ceiling, limit)
        try:
            yield charge
        except (RequestError, BackendError) as error:
            # A reply that broke off may have been billed in full.
            cost = ceiling if isinstance(error, TransientError) and error.billed else 0.0
            raise
        finally:
            self._spent_usd, self._held_usd = self._spent_usd + cost, self._held_usd - ceiling
            self._in_flight -= 1
            self._settled.set()

    async def _reserve(self, ceiling: float, limit: float) -> None:
        async with self._line:
            while self._spent_usd + self._held_usd + ceiling > limit:
                if not self._in_flight:
                    raise BudgetError(
                        f"max_cost_usd is {dollars(limit)}: up to {dollars(self._spent_usd)} is spent, and "
                        f"the next answer could cost {dollars(ceiling)}."
                    )
                self._settled.clear()
                await self._settled.wait()
            self._held_usd += ceiling
            self._in_flight += 1
