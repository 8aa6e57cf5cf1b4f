"""Chooses the threshold that meets a target.

A threshold that only just meets it on the questions at hand would miss it on new ones half the time, so each
figure must hold with a margin. The more policies there are to choose from, the wider it is, since one of
them will have been lucky.
"""

from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from console.analysis.curves import Ranking
from console.analysis.outcome_matrix import Both, OutcomeMatrix, Point, Vector
from console.analysis.rule_columns import RuleColumns
from console.config.tuning import Target
from console.routers.base import UNSCORED
from console.tuning.guarantee import Disagreements, losses_and_wins

_RANDOM_STEPS = 200
_TESTED_STEPS = 100
_ROUNDING = 1e-12
USUAL_MISS_RATE = NormalDist().cdf(-1)
"""That of a margin of one standard error."""


class _AtRandom:
    """What random routing expects, in the form of a `Ranking`."""

    shares: Vector = np.linspace(0, 1, _RANDOM_STEPS + 1, dtype=np.float64)

    def __init__(self, rules: RuleColumns | None) -> None:
        self._rules = rules

    def means(self, values: Both) -> Vector:
        if self._rules:
            return self._rules.random_means(*values, self.shares)
        return np.asarray(values[0].mean() + self.shares * (values[1] - values[0]).mean())

    def threshold(self, place: int) -> float:
        return round(1 - float(self.shares[place]), 3)


class _Cuts:
    """The ways in which a router can divide the questions, by rising cloud share."""

    def __init__(
        self, matrix: OutcomeMatrix, scores: Vector | None, target: Target, design_effect: float, tests: int
    ) -> None:
        self.ranking = _AtRandom(matrix.rules) if scores is None else Ranking(scores)
        self._matrix, self._target, self._design_effect = matrix, target, design_effect
        self._miss_rate = (1 - target.confidence if target.confidence else USUAL_MISS_RATE) / tests
        # No threshold sends an unscored question to the cloud.
        self._reaches_all = scores is None or np.nanmin(scores) > UNSCORED
        self._count = len(self.ranking.shares) - int(not self._reaches_all)

    def keeping(self) -> NDArray[np.bool_]:
        """Which of them keep enough of the cloud's accuracy."""
        if self._target.confidence:
            met = self._passing_in_sequence()
        else:
            edge, cloud = (
                marks - self._target.value * self._matrix.yardstick for marks in self._matrix.right
            )
            met = self._with_margin((edge, cloud), -1) >= -_ROUNDING
        if self._reaches_all and self._matrix.best_cloud_right is None:
            met[-1] = True  # The cloud keeps all of its own accuracy, and that needs no evidence.
        return met

    def _passing_in_sequence(self) -> NDArray[np.bool_]:
        """They are tested from the most cloud to the least, up to the first that fails.

        A wrong claim then takes a wrong pass at the first cut that misses, so their number needs no correction.
        """
        losses, wins = map(self._means, losses_and_wins(self._matrix))
        steps = np.searchsorted(self.ranking.shares, np.linspace(1, 0, _TESTED_STEPS + 1) - _ROUNDING)
        places = np.minimum(steps, self._count - 1)
        counts = Disagreements.of(losses[places], wins[places], self._matrix, self._design_effect)
        passed = np.logical_and.accumulate(counts.chance_if_missed(self._target.value) <= self._miss_rate)
        return np.isin(np.arange(self._count), places[passed])

    def best_within_budget(self) -> int | None:
        is_share = self._target.kind == "max_cloud"
        used = self._matrix.in_cloud if is_share else self._matrix.cost_usd
        limit = self._target.value if is_share else self._target.value / 1000
        within = self._with_margin(used, 1) <= limit + _ROUNDING
        accuracies = np.where(within, self._means(self._matrix.right).round(12), -1)
        return int(accuracies.argmax()) if within.any() else None

    def _means(self, values: Both) -> Vector:
        return self.ranking.means(values)[: self._count]

    def _with_margin(self, values: Both, sign: int) -> Vector:
        means = self._means(values)
        variances = np.maximum(self._means((values[0] ** 2, values[1] ** 2)) - means**2, 0.0)
        errors = np.sqrt(variances * self._design_effect / len(values[0]))
        return np.asarray(means - sign * NormalDist().inv_cdf(self._miss_rate) * errors)


def choose_threshold(
    ledger: OutcomeMatrix, scores: Vector | None, target: Target, design_effect: float = 1.0, tests: int = 1
) -> tuple[float, float] | None:
    """The threshold and its cloud share, or None if none meets the target. No scores means random.

    `design_effect` widens the margin, for the turns of a conversation tend to go well or badly together. `tests`
    counts the routers, random ones included, that share the chance of a miss.

    Under rules, the share is of the questions that no rule forces. For random routing it is that of one draw.
    """
    cuts = _Cuts(ledger, scores, target, design_effect, tests)
    if target.kind == "keep":
        place = int(met.argmax()) if (met := cuts.keeping()).any() else None
    else:
        place = cuts.best_within_budget()
    return None if place is None else (cuts.ranking.threshold(place), float(cuts.ranking.shares[place]))


def cloud_keeps_enough(matrix: OutcomeMatrix, target: Target, design_effect: float, tests: int) -> bool:
    """A cloud that is not the most accurate of several may miss the target all by itself."""
    return bool(_Cuts(matrix, None, target, design_effect, tests).keeping()[-1])


def meets(point: Point, target: Target) -> bool:
    if target.kind == "keep":
        return point.kept is None or point.kept >= target.value - _ROUNDING
    used = point.cloud_share if target.kind == "max_cloud" else point.cost_per_1000_usd
    return used is not None and used <= target.value + _ROUNDING
