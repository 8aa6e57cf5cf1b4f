"""Finds a list price in the table that genai-prices ships. It uses no network, and never guesses."""

import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from functools import cache
from typing import Any
from urllib.parse import urlsplit

import genai_prices
from genai_prices import types
from genai_prices.data import providers

from console.config.price import ListPrice, Tier
from console.text import nearest, one_line

_TABLE = f"genai-prices {genai_prices.__version__}"
_RATES = {"input": "input_mtok", "output": "output_mtok", "cached_input": "cache_read_mtok"}
# A plain chat request pays these, and an answer's token counts are not enough to work them out.
_OTHER_CHARGES = ("requests_kcount", "output_reasoning_mtok", "output_citation_mtok")
# Its addresses are also those of its customers' own servers, which are billed by the hour.
_HOSTS_OWN_SERVERS = ("modal",)
# The fields of a request that choose another price, and their values that do not.
_PRICED_FIELDS = ("service_tier", "speed")
_STANDARD = (None, "auto", "default", "standard", "standard_only", "on_demand")
_SNAPSHOT = re.compile(r"[-@](latest|00\d|\d{8}|\d{4}-\d\d-\d\d)$")
_CHECKED = re.compile(r"(?:as of|checked|verified)(?: on)? (\d{4}-\d\d-\d\d)", re.IGNORECASE)


def list_price(address: str, name: str, request: Mapping[str, Any], now: datetime | None = None) -> ListPrice:
    """`request` is the side's `extra_body`. Raises LookupError, with the reason, if the price is not certain."""
    provider = _provider(address)
    model = _model(provider, name)
    context = _price_context(model, request)
    today = [model.get_prices(at, context) for at in _times_of_day(model, now or datetime.now(UTC))]
    if any(prices.input_mtok is None or prices.output_mtok is None for prices in today):
        raise LookupError(f"{_TABLE} has no price for both the input and the output of {model.id}")
    dearest = max(today, key=lambda prices: (_rate(prices.input_mtok), _rate(prices.output_mtok)))
    if any(getattr(dearest, charge, None) for charge in _OTHER_CHARGES):
        raise LookupError(f"{provider.name} charges for more than the input and output tokens of {model.id}")
    tiered = [
        rate for key in _RATES.values() if isinstance(rate := getattr(dearest, key), types.TieredPrices)
    ]
    starts = sorted({tier.start for rate in tiered for tier in rate.tiers})
    cache_write = _rate(dearest.cache_write_mtok)
    return ListPrice(
        **_rates(dearest, 0),
        provider=provider.name,
        model=model.id,
        table=_TABLE,
        date=_newest_check(),
        tiers=tuple(Tier(**_rates(dearest, start + 1), above_tokens=start) for start in starts),
        peak=any(prices != dearest for prices in today),
        cache_write=cache_write if cache_write > _rate(dearest.input_mtok) else None,
    )


def _provider(address: str) -> types.Provider:
    url = urlsplit(address)
    origin = f"{url.scheme}://{url.hostname}"
    for provider in providers:
        if provider.id not in _HOSTS_OWN_SERVERS and (found := re.match(provider.api_pattern, address)):
            # The table's patterns match any host that starts like the provider's. Some omit the top-level domain.
            rest = origin[found.end() :]
            if not rest or (found[0].endswith(".") and "." not in rest):
                return provider
    raise LookupError(f"{url.netloc} is not the address of a provider with list prices in {_TABLE}")


def _model(provider: types.Provider, name: str) -> types.ModelInfo:
    """The table also matches names by their start or a part, which would price a new model as an old one."""
    wanted = name.lower().removeprefix("models/")
    model = provider.find_model(wanted)
    if model and _SNAPSHOT.sub("", wanted) in {_SNAPSHOT.sub("", one) for one in _names(model, wanted)}:
        return model
    similar = model.id if model else nearest(wanted, [one.id for one in provider.models])
    hint = f" (the nearest is {similar})" if similar and similar != wanted else ""
    raise LookupError(f"{_TABLE} has no model {one_line(name, 80)} at {provider.name}{hint}")


def _names(model: types.ModelInfo, wanted: str) -> Iterator[str]:
    """The names that the table spells out for a model, and `wanted` if a pattern describes the whole of it."""
    yield model.id.lower()
    clauses: list[object] = [model.match]
    for clause in clauses:
        match clause:
            case types.ClauseOr(or_=inner):
                clauses += inner
            case types.ClauseRegex(regex=pattern):
                if not re.search(r"\.[*+]", pattern) and re.fullmatch(pattern, wanted):
                    yield wanted
            case types.ClauseEquals(text) | types.ClauseStartsWith(text) | types.ClauseContains(text):
                yield text.lower()


def _price_context(model: types.ModelInfo, request: Mapping[str, Any]) -> dict[str, str]:
    context = {name: str(request[name]) for name in _PRICED_FIELDS if request.get(name) not in _STANDARD}
    for name, value in context.items():
        if not any(variant.when == {name: value} for variant in model.price_variants or ()):
            raise LookupError(f"{_TABLE} has no price for {model.id} with {name} {one_line(value, 40)}")
    return context


def _times_of_day(model: types.ModelInfo, now: datetime) -> Iterator[datetime]:
    """A moment of today in each period that has a price of its own."""
    yield now
    for conditional in model.prices if isinstance(model.prices, list) else ():
        if isinstance(hours := conditional.constraint, types.TimeOfDateConstraint):
            for edge in (hours.start_time, hours.end_time):
                yield datetime.combine(now.date(), edge, edge.tzinfo or UTC)


def _rates(prices: types.ModelPrice, prompt_tokens: int) -> dict[str, Any]:
    listed = {name: getattr(prices, key) for name, key in _RATES.items()}
    return {name: _rate(rate, prompt_tokens) for name, rate in listed.items() if rate is not None}


def _rate(listed: Any, prompt_tokens: int = 0) -> float:
    """In USD per million tokens, for a prompt of that length."""
    return float(types.calc_unit_price(listed, 1, prompt_tokens, 1))


@cache
def _newest_check() -> str | None:
    entries: list[Any] = [*providers, *(model for provider in providers for model in provider.models)]
    return max((date for one in entries for date in _CHECKED.findall(one.price_comments or "")), default=None)
