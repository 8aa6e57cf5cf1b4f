"""The test that a way of routing keeps a share k of the cloud's accuracy on new traffic.

Count the losses L, where the cloud is right and the routed answer is not; the wins W, where it is the other way
round; and B, the cloud's right answers less L. The target is the same as k L <= W + (1 - k) B, so each loss
has to be paid for by a win or by a part of a right answer. If the target is missed, losses are more than
1 / (1 + k) of the losses and credits together, and a binomial test can reject that.
"""

from dataclasses import dataclass

import numpy as np

from console.analysis.outcome_matrix import Both, OutcomeMatrix, Vector

_BISECTIONS = 30
_DIGITS = 6


@dataclass(frozen=True)
class Disagreements:
    """Counts for one way of routing, or for each of several. Part marks make them fractional."""

    losses: Vector
    wins: Vector
    right: float
    """The cloud's."""
    can_win: bool
    """It cannot where the cloud is always right, as when the cloud's own reply is the reference."""

    @classmethod
    def of(cls, losses: Vector, wins: Vector, matrix: OutcomeMatrix, design_effect: float) -> "Disagreements":
        """From means. Questions that go well or badly together count for `design_effect` times fewer."""
        count = len(matrix.yardstick) / design_effect
        losses, wins = (np.maximum(means * count, 0).round(_DIGITS) for means in (losses, wins))
        can_win = np.count_nonzero(matrix.yardstick == 1) < matrix.graded
        return cls(losses, wins, float(matrix.yardstick.mean() * count), bool(can_win))

    def chance_if_missed(self, keep: float) -> Vector:
        """The p-value: how often so few losses would be seen if the target were only just missed."""
        from scipy.special import betainc  # Imported here, because only the worker needs it.

        both_right = np.maximum(self.right - self.losses, 0).round(_DIGITS)
        if self.can_win:
            # Rounded first, since 1 - 0.9 falls short of 0.1.
            others, odds = self.wins + np.floor(((1 - keep) * both_right).round(_DIGITS)), keep / (1 + keep)
        else:
            others, odds = both_right, keep
        # It equals P(X <= losses) for X ~ Binomial(losses + others, 1 - odds), and also takes fractions.
        return np.asarray(np.where(others > 0, betainc(np.maximum(others, 1e-9), self.losses + 1, odds), 1.0))


def losses_and_wins(matrix: OutcomeMatrix) -> tuple[Both, Both]:
    """For each question, on either side."""
    edge, cloud = (marks - matrix.yardstick for marks in matrix.right)
    return (np.maximum(-edge, 0), np.maximum(-cloud, 0)), (np.maximum(edge, 0), np.maximum(cloud, 0))


def kept_at_least(
    matrix: OutcomeMatrix, to_cloud: Vector, miss_rate: float, design_effect: float = 1.0
) -> float | None:
    """The highest target, up to 1, that would pass the test. None if the cloud is never right."""
    if not matrix.yardstick.any():
        return None
    found = _highest_passing(matrix, to_cloud, miss_rate, design_effect)
    if matrix.best_cloud_right is not None or (share := to_cloud.min()) != to_cloud.max():
        return found
    # Random routing loses its share of what the edge alone loses, which is known more closely.
    alone = _highest_passing(matrix, to_cloud * 0, miss_rate, design_effect)
    return max(found, round(float(share + (1 - share) * alone), _DIGITS))


def _highest_passing(
    matrix: OutcomeMatrix, to_cloud: Vector, miss_rate: float, design_effect: float
) -> float:
    losses, wins = (
        np.array([(edge * (1 - to_cloud) + cloud * to_cloud).mean()])
        for edge, cloud in losses_and_wins(matrix)
    )
    counts, low, high = Disagreements.of(losses, wins, matrix, design_effect), 0.0, 1.0
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        low, high = (middle, high) if counts.chance_if_missed(middle)[0] <= miss_rate else (low, middle)
    return round(low, _DIGITS)
