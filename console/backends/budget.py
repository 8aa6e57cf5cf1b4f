"""Keeps a side's new spend within `max_cost_usd`. A request starts only if the most it can cost still fits."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

from console.config.sides import Price, SideSettings
from console.errors import BackendError, BudgetError, RequestError, TransientError
from console.records import Usage
from console.text import dollars

_UNSEEN_REASONING_TOKENS = 16_000
"""What an API's reply may use beyond its limit, for all that is known before the first one has come."""


@dataclass
class Account:
    """What a side has spent. A gateway's reload keeps it, so the old policy and the new one share it."""

    spent_usd: float = 0.0
    on_change: Callable[[float, float], None] = lambda spent_usd, held_usd: None
    """It is called before each request starts, which it may refuse by raising, and after it ends."""
    elsewhere_usd: Callable[[], float] = lambda: 0.0
    """What other processes have spent of the same budget, or hold."""
    held_usd: float = 0.0
    in_flight: int = 0
    overruns: dict[str, int] = field(default_factory=dict)
    """By model: the most tokens by which an answer has passed its limit."""
    line: asyncio.Lock = field(default_factory=asyncio.Lock)
    settled: asyncio.Event = field(default_factory=asyncio.Event)


class Budget:
    """Some APIs bill reasoning beyond `max_tokens`, so each answer is allowed the worst overrun so far."""

    def __init__(
        self,
        settings: SideSettings,
        account: Account | None = None,
        on_wait: Callable[[], None] = lambda: None,
    ) -> None:
        """`on_wait` is called when a request has to wait for those in flight."""
        self._settings, self._account, self._on_wait = settings, account or Account(), on_wait

    @property
    def _overrun(self) -> int | None:
        """None until an API's first answer has come."""
        return self._account.overruns.get(self._settings.model, 0 if self._settings.loads_model else None)

    @asynccontextmanager
    async def holding(self, prompt_bytes: int, max_tokens: int) -> AsyncIterator[Callable[[Usage], None]]:
        """Yields a function that takes the answer's usage. Without true counts, the most is charged."""
        price, limit = self._settings.price, self._settings.max_cost_usd
        if price is None or limit is None:
            yield lambda usage: None
            return
        ceiling = cost = await self._reserve(price, prompt_bytes, max_tokens, limit)
        account, tokens = self._account, 0

        def charge(usage: Usage) -> None:
            nonlocal cost, tokens
            cost, tokens = price.cost_of(usage), usage.completion_tokens
            cost = max(cost, ceiling) if usage.estimated else cost

        try:
            account.on_change(account.spent_usd, account.held_usd)
            yield charge
            if tokens:
                account.overruns[self._settings.model] = max(self._overrun or 0, tokens - max_tokens)
        except (RequestError, BackendError) as error:
            # A reply that broke off may have been billed in full.
            cost = ceiling if isinstance(error, TransientError) and error.billed else 0.0
            raise
        except (asyncio.CancelledError, GeneratorExit):
            # Its hidden reasoning is billed too, and no count of it will come.
            cost = max(cost, ceiling) if self._overrun else cost
            raise
        finally:
            account.in_flight -= 1
            account.spent_usd += cost
            account.held_usd = account.held_usd - ceiling if account.in_flight else 0.0
            account.settled.set()
            # The answer is paid for, so it is not lost to a refusal that the next request will meet anyway.
            with suppress(BudgetError):
                account.on_change(account.spent_usd, account.held_usd)

    def has_room(self, prompt_bytes: int, max_tokens: int, requests: int) -> bool:
        """Whether that many such requests fit beside those in flight, and the first would not have to wait."""
        price, limit = self._settings.price, self._settings.max_cost_usd
        if price is None or limit is None:
            return True
        needed_usd = requests * price.ceiling_usd(prompt_bytes, max_tokens + (self._overrun or 0))
        account = self._account
        taken_usd = account.spent_usd + account.elsewhere_usd() + account.held_usd
        return taken_usd + needed_usd + self._doubt_usd(price) <= limit and not account.line.locked()

    async def _reserve(self, price: Price, prompt_bytes: int, max_tokens: int, limit: float) -> float:
        account = self._account
        async with account.line:
            while True:
                ceiling = price.ceiling_usd(prompt_bytes, max_tokens + (self._overrun or 0))
                spent_usd = account.spent_usd + account.elsewhere_usd()
                if spent_usd + account.held_usd + ceiling + self._doubt_usd(price) <= limit:
                    break
                if not account.in_flight:
                    raise BudgetError(
                        f"max_cost_usd is {dollars(limit)}: up to {dollars(spent_usd)} is spent, and "
                        f"the next answer could cost {dollars(ceiling)}."
                    )
                self._on_wait()
                account.settled.clear()
                await account.settled.wait()
            account.held_usd += ceiling
            account.in_flight += 1
            return ceiling

    def _doubt_usd(self, price: Price) -> float:
        """Room for answers in flight to be dearer than any so far. It only makes a request wait for them."""
        tokens = _UNSEEN_REASONING_TOKENS if self._overrun is None else 2 * self._overrun
        return price.cost_usd(0, tokens * self._account.in_flight)
