"""Estimates what routing has saved, against sending every request to the cloud."""

from dataclasses import replace

from console.config.price import Price
from console.records import Side, Usage
from console.telemetry.traffic import GatewayStatus


class Savings:
    """It is an estimate, since the cloud would have counted other tokens than the edge, and written others."""

    def __init__(self, status: GatewayStatus) -> None:
        self._status = status
        self._prices: dict[Side, Price] = {}

    def use_prices(self, prices: dict[Side, Price]) -> None:
        """An edge without a price counts as free. Nothing is counted while the cloud has none."""
        status, self._prices = self._status, prices if "cloud" in prices else {}
        is_example = any(price.example for price in self._prices.values())
        if not self._prices or is_example != status.saved_is_example:
            status.saved_usd = None  # Real money and an example are never added up.
        if self._prices:
            status.saved_usd = status.saved_usd or 0.0
        status.saved_is_example = is_example

    def paid(self, side: Side, usage: Usage) -> None:
        """For every finished answer, whether it was served, discarded or a shadow."""
        if price := self._prices.get(side):
            self._add(-price.cost_of(usage))

    def served(self, side: Side, usage: Usage) -> None:
        """For the answer that a client got. What the edge had cached says nothing of the cloud's cache."""
        if price := self._prices.get("cloud"):
            self._add(price.cost_of(usage if side == "cloud" else replace(usage, reused_tokens=None)))

    def _add(self, usd: float) -> None:
        # Rounded, so that a cost and its equal cancel out exactly.
        self._status.saved_usd = round((self._status.saved_usd or 0.0) + usd, 12)
