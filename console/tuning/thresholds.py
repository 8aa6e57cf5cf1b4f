"""Chooses the threshold that meets a target.

A threshold that only just meets it on the questions at hand would miss it on new ones half the time, so each
figure must hold with one standard error to spare.
"""

import numpy as np

from console.analysis.curves import Ranking
from console.analysis.outcome_matrix import Both, OutcomeMatrix, Point, Vector
from console.config.tuning import Target

_RANDOM_STEPS = 200
_ROUNDING = 1e-12


class _AtRandom:
    """What random routing expects, in the form of a `Ranking`."""

    shares: Vector = np.linspace(0, 1, _RANDOM_STEPS + 1, dtype=np.float64)

    def means(self, values: Both) -> Vector:
        return np.asarray(values[0].mean() + self.shares * (values[1] - values[0]).mean())

    def threshold(self, place: int) -> float:
        return round(1 - float(self.shares[place]), 3)


def choose_threshold(
    ledger: OutcomeMatrix, scores: Vector | None, target: Target, design_effect: float = 1.0
) -> tuple[float, float] | None:
    """The threshold and its cloud share, or None if none is within the budget. No scores means random.

    `design_effect` widens the margin, for the turns of a conversation tend to go well or badly together.
    """
    cuts = _AtRandom() if scores is None else Ranking(scores)
    edge, cloud = ledger.right

    def with_margin(values: Both, sign: int) -> Vector:
        means = cuts.means(values)
        variances = np.maximum(cuts.means((values[0] ** 2, values[1] ** 2)) - means**2, 0.0)
        return np.asarray(means + sign * np.sqrt(variances * design_effect / len(edge)))

    if target.kind == "keep":
        met = with_margin((edge - target.value * cloud, (1 - target.value) * cloud), -1) >= -_ROUNDING
        place = int(met.argmax()) if met.any() else len(met) - 1
    else:
        used = (np.zeros_like(edge), np.ones_like(edge)) if target.kind == "max_cloud" else ledger.cost_usd
        limit = target.value / (1 if target.kind == "max_cloud" else 1000)
        if not (within := with_margin(used, 1) <= limit + _ROUNDING).any():
            return None
        place = int(np.where(within, cuts.means(ledger.right).round(12), -1).argmax())
    return cuts.threshold(place), float(cuts.shares[place])


def meets(point: Point, target: Target) -> bool:
    if target.kind == "keep":
        return point.kept is None or point.kept >= target.value - _ROUNDING
    used = point.cloud_share if target.kind == "max_cloud" else point.cost_per_1000_usd
    return used is not None and used <= target.value + _ROUNDING
