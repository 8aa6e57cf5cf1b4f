"""What any way of routing some questions would give, worked out from both sides' recorded answers."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from console.analysis.rule_columns import Mask, RuleColumns
from console.analysis.statistics import ratio, wilson_interval
from console.config.sides import Price
from console.config.tuning import WhatIf
from console.pairs import Attempt, Pair
from console.records import SIDES, Side

Vector = NDArray[np.float64]
"""A value for each question. NaN is not known."""
Both = tuple[Vector, Vector]
"""What each question would give if it were routed to the edge, and to the cloud."""


@dataclass(frozen=True)
class Point:
    """One way of routing. The field names are those of the JSON output, and None is not known."""

    cloud_share: float
    accuracy: float | None
    accuracy_ci: tuple[float, float] | None
    random_accuracy: float | None
    """At the same cloud share."""
    kept: float | None
    """As a share of the cloud's accuracy, or of the best cloud's where several are compared."""
    cost_per_1000_usd: float | None
    latency_s: float | None
    """The mean."""
    latency_p95_s: float | None
    energy_j: float | None
    """Of the GPUs on this machine, for the mean question."""


@dataclass(frozen=True)
class OutcomeMatrix:
    right: Both
    cost_usd: Both
    latency_s: Both
    energy_j: Both
    best_cloud_right: Vector | None = None
    """Where another cloud than this one is the most accurate, and so sets the accuracy to keep."""
    rules: RuleColumns | None = None
    """A forced question has its own side's values in both columns, and one without a grade has no marks."""
    unrouted: "OutcomeMatrix | None" = None
    """Without a router's charges, for the turns that `rules.sticky` sends straight to the cloud."""

    @classmethod
    def of(
        cls, pairs: list[Pair], prices: Mapping[Side, Price | None], what_if: WhatIf, free_edge: bool = True
    ) -> "OutcomeMatrix":
        """With `free_edge`, an edge without a price is the operator's own hardware, and not an unknown bill."""

        def column(side: Side, read: Callable[[Attempt], float | None]) -> Vector:
            attempts = (pair.attempts.get(side) for pair in pairs)
            return np.array([read(one) if one else None for one in attempts], dtype=float)

        def both(read: Callable[[Attempt], float | None]) -> Both:
            return column("edge", read), column("cloud", read)

        def cost_usd(side: Side) -> Vector:
            if (price := what_if.prices.get(side) or prices.get(side)) is None:
                return np.full(len(pairs), 0.0 if side == "edge" and free_edge else math.nan)
            return column(side, lambda a: _cost_usd(a, price))

        edge_s, cloud_s = both(lambda a: a.latency_s)
        cloud_s += (what_if.rtt_ms or 0.0) / 1000
        if what_if.bandwidth_mbps:
            cloud_s += column("cloud", lambda a: a.text_bytes) * 8 / (what_if.bandwidth_mbps * 1e6)
        edge_j, cloud_j = both(lambda a: a.energy_j)
        if np.isnan(cloud_j).all() and not np.isnan(edge_j).all():
            cloud_j = np.zeros(len(pairs))  # It runs elsewhere.
        edge_usd, cloud_usd = map(cost_usd, SIDES)
        plain = cls(both(lambda a: a.right), (edge_usd, cloud_usd), (edge_s, cloud_s), (edge_j, cloud_j))
        return plain._under(rules) if (rules := RuleColumns.of(pairs)) else plain

    def _under(self, rules: RuleColumns) -> "OutcomeMatrix":
        edge, cloud = (np.where(rules.graded, marks, 0.0) for marks in rules.forced(*self.right))
        cost_usd, latency_s, energy_j = (
            rules.forced(*values) for values in (self.cost_usd, self.latency_s, self.energy_j)
        )
        return OutcomeMatrix((edge, cloud), cost_usd, latency_s, energy_j, rules=rules)

    @property
    def graded(self) -> int:
        """How many questions count in quality."""
        return int(self.rules.graded.sum()) if self.rules else len(self.right[0])

    @property
    def in_cloud(self) -> Both:
        """1 where that choice really takes a question to the cloud."""
        choices = np.zeros_like(self.right[0]), np.ones_like(self.right[0])
        return self.rules.forced(*choices) if self.rules else choices

    @property
    def edge_is_free(self) -> bool:
        return not self.cost_usd[0][self.in_cloud[0] == 0].any()

    def at_random(self, chance: float) -> Vector:
        """Each question's chance of being sent to the cloud, by a router that draws with this one."""
        return self.rules.at_random(chance) if self.rules else np.full(len(self.right[0]), chance)

    def ranked(self, scores: Vector) -> Vector:
        """As a `Ranking` takes them, with NaN for each forced question."""
        return np.where(self.rules.free, scores, np.nan) if self.rules else scores

    @property
    def gains(self) -> Vector:
        return self.right[1] - self.right[0]

    @property
    def yardstick(self) -> Vector:
        """The marks of the cloud whose accuracy is to be kept."""
        return self.right[1] if self.best_cloud_right is None else self.best_cloud_right

    def behind(self, edge_first: bool | Mask, router_s: Vector | float = 0.0) -> "OutcomeMatrix":
        """With a router's own time. If it reads the edge's answer, the cloud's questions pay for that too."""
        if self.rules:
            edge_first, router_s = edge_first & self.rules.free, np.where(self.rules.free, router_s, 0.0)

        def charged(values: Both) -> Both:
            if not np.any(edge_first):
                return values
            return values[0], np.where(edge_first, values[1] + values[0], values[1])

        edge_s, cloud_s = (seconds + router_s for seconds in charged(self.latency_s))
        return replace(
            self,
            cost_usd=charged(self.cost_usd),
            latency_s=(edge_s, cloud_s),
            energy_j=charged(self.energy_j),
            unrouted=self if self.rules else None,
        )

    def point(self, to_cloud: Vector) -> Point:
        """`to_cloud` is each question's chance of going there: 0 or 1, or between where its score is tied."""
        count, share = self.graded, float(to_cloud.mean())
        chance = share
        if self.rules:
            share = _mean(self.in_cloud, to_cloud) or 0.0
            chance = self.rules.chance_for(share)
        accuracy = self._accuracy(self.right, to_cloud)
        cloud_accuracy = self._accuracy((self.right[0], self.yardstick), np.ones(len(to_cloud)))
        costs_usd, latencies_s, energies_j = self._paid(to_cloud)
        cost_usd, latency_s = _mean(costs_usd, to_cloud), _mean(latencies_s, to_cloud)
        return Point(
            cloud_share=share,
            accuracy=accuracy,
            accuracy_ci=None if accuracy is None else wilson_interval(round(accuracy * count), count),
            random_accuracy=self._accuracy(self.right, self.at_random(chance)),
            kept=None if accuracy is None else ratio(accuracy, cloud_accuracy or 0.0),
            cost_per_1000_usd=None if cost_usd is None else 1000 * cost_usd,
            latency_s=latency_s,
            latency_p95_s=None if latency_s is None else _tail(latencies_s, to_cloud),
            energy_j=_mean(energies_j, to_cloud),
        )

    def _accuracy(self, marks: Both, to_cloud: Vector) -> float | None:
        mean, graded = _mean(marks, to_cloud), self.graded
        if mean is None or graded == len(to_cloud):
            return mean
        return ratio(round(mean * len(to_cloud), 9), graded)

    def _paid(self, to_cloud: Vector) -> list[Both]:
        """Cost, latency and energy."""
        routed = [self.cost_usd, self.latency_s, self.energy_j]
        if not (self.rules and self.unrouted):
            return routed
        held = self.rules.held_in_cloud(to_cloud)
        return [
            (edge, np.where(held, direct, cloud))
            for (edge, cloud), (_, direct) in zip(routed, self.unrouted._paid(to_cloud), strict=True)
        ]


def _cost_usd(attempt: Attempt, price: Price) -> float | None:
    if attempt.prompt_tokens is None or attempt.completion_tokens is None:
        return None
    return price.cost_usd(attempt.prompt_tokens, attempt.completion_tokens, attempt.cached_tokens or 0)


def _mean(values: Both, to_cloud: Vector) -> float | None:
    """An unknown value matters only if its side may be taken."""
    edge = np.where(to_cloud < 1, values[0] * (1 - to_cloud), 0.0)
    mean = float((edge + np.where(to_cloud > 0, values[1] * to_cloud, 0.0)).mean())
    return None if math.isnan(mean) else mean


def _tail(values: Both, to_cloud: Vector) -> float:
    weights = np.concatenate([1 - to_cloud, to_cloud])
    taken = weights > 0
    tail = np.quantile(np.concatenate(values)[taken], 0.95, weights=weights[taken], method="inverted_cdf")
    return float(tail)
