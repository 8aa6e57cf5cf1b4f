"""`max_cost_usd` against bills that `max_tokens` does not bound."""

import asyncio
from contextlib import suppress

import pytest

from console.backends.budget import Account, Budget
from console.config.api import ApiSettings
from console.errors import BudgetError
from console.records import Usage

PRICE = {"input": 2, "cached_input": 1, "output": 10}


def settings(limit):
    return ApiSettings(model="m", base_url="http://127.0.0.1:9/v1", price=PRICE, max_cost_usd=limit)


@pytest.mark.parametrize("limit", [0.05, 0.5, 3])
async def test_reasoning_beyond_the_token_limit_stays_within_the_budget(limit):
    side, bills = settings(limit), []
    budget = Budget(side)

    async def client():
        with suppress(BudgetError):
            while True:
                async with budget.holding(50, 16) as charge:
                    await asyncio.sleep(0)
                    charge(usage := Usage(50, 1000 - len(bills) % 3 * 100))
                    bills.append(side.price.cost_of(usage))

    await asyncio.gather(*(client() for _ in range(32)))
    assert limit - 0.011 < sum(bills) <= limit


async def test_cached_tokens_are_charged_at_their_own_price():
    told = []
    async with Budget(settings(1), Account(0.25, lambda *usd: told.append(usd))).holding(2000, 10) as charge:
        charge(Usage(1000, 10, reused_tokens=800))
    assert told[-1] == (pytest.approx(0.25 + 0.0013), 0)
