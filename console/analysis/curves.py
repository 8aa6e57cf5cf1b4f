"""A router's curve as its threshold falls, and RouteLLM's measures of it.

With cloud share c, PGR(c) is the part of the gap between the edge's accuracy and the cloud's that is recovered.
APGR is the area under PGR, 0.5 for random routing. CPT(x) is the least c at which PGR reaches x.
"""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from console.analysis.outcome_matrix import Both, OutcomeMatrix, Point, Vector
from console.analysis.rule_columns import CHANCES
from console.routers.base import UNSCORED

RESAMPLES = 1000
_SHUFFLES, _SHUFFLES_FOR_A_TEST = 2000, 200
_CELLS_AT_ONCE = 100_000
_NEARLY_NORMAL = 0.05
"""The Lyapunov ratio below which shuffles are not needed. A few thousand questions reach it."""
_CURVE_STEPS = 20

Interval = tuple[float, float]
Counts = NDArray[np.intp]


class Ranking:
    """Questions by falling score. A cut sends all above it to the cloud, and never parts equal scores.

    A question whose score is NaN is one that a rule decides. It has no place in the order or in `shares`.
    """

    def __init__(self, scores: Vector) -> None:
        self._scores = scores
        self.order = np.argsort(-scores, kind="stable")[: len(scores) - np.isnan(scores).sum()]
        self._sorted = scores[self.order]
        self.cuts = np.concatenate([[0], np.flatnonzero(np.diff(self._sorted)) + 1, [len(self.order)]])
        self.shares: Vector = self.cuts / len(self.order)

    def means(self, values: Both) -> Vector:
        """At each cut."""
        moved = np.concatenate([[0.0], np.cumsum((values[1] - values[0])[self.order])])
        return np.asarray(values[0].mean() + moved[self.cuts] / len(self._scores))

    def threshold(self, place: int) -> float:
        """The shortest number near the middle of the gap between the scores on either side of a cut."""
        cut = self.cuts[place]
        if cut in (0, len(self.order)):
            return float(cut == 0)
        kept, sent = float(self._sorted[cut]), float(self._sorted[cut - 1])
        if kept == UNSCORED:
            return 0.0
        middles = (round((kept + sent) / 2, digits) for digits in range(2, 16))
        return next((middle for middle in middles if kept < middle <= sent), sent)

    def to_cloud(self, share: float) -> Vector:
        """Each question's chance of the cloud at this share, were ties broken at random."""
        place = min(int(np.searchsorted(self.shares, share, side="right")), len(self.cuts) - 1)
        below, above = self.shares[place - 1 : place + 1]
        tied = self._sorted[self.cuts[place] - 1]
        return np.asarray((self._scores > tied) + (self._scores == tied) * (share - below) / (above - below))

    def curve(self, ledger: OutcomeMatrix, steps: int = _CURVE_STEPS) -> list[Point]:
        return [ledger.point(self.to_cloud(step / steps)) for step in range(steps + 1)]


@dataclass(frozen=True)
class Recovery:
    """None where the cloud is not ahead of the edge. An interval is None where it is not surely ahead."""

    apgr: float | None = None
    apgr_ci: Interval | None = None
    cpt50: float | None = None
    cpt50_ci: Interval | None = None
    cpt80: float | None = None
    cpt80_ci: Interval | None = None


def recovery(
    ranking: Ranking, gains: Vector, groups: NDArray[np.intp], resamples: int = RESAMPLES
) -> Recovery:
    """With 95% bootstrap intervals. Questions of one group are drawn together, and alike for every router."""
    measure = _Measures(ranking, gains, groups)
    draws, count = np.random.default_rng(0), int(groups.max()) + 1
    whole = measure(np.ones((1, count), dtype=np.intp))[0]
    if np.isnan(whole).any():
        return Recovery()
    drawn = np.concatenate(
        [measure(_resampled(draws, count, rows)) for rows in _in_parts(resamples, len(gains))]
    )
    usable = drawn[~np.isnan(drawn[:, 0])]
    sure = len(usable) >= 0.975 * resamples
    bounds = [(low, high) if sure else None for low, high in _bounds(usable if sure else whole[None])]
    apgr, cpt50, cpt80 = whole.round(12).tolist()
    return Recovery(apgr, bounds[0], cpt50, bounds[1], cpt80, bounds[2])


def in_all_questions(found: Recovery, matrix: OutcomeMatrix) -> Recovery:
    """With each CPT as a share of all the questions, and not only of those that the rules leave to a router."""
    if matrix.rules is None:
        return found
    least, width = float(matrix.rules.in_cloud.mean()), float(matrix.rules.free.mean())

    def share(own: float | None) -> float | None:
        return None if own is None else least + own * width

    def interval(own: Interval | None) -> Interval | None:
        return own and (least + own[0] * width, least + own[1] * width)

    cpts = share(found.cpt50), interval(found.cpt50_ci), share(found.cpt80), interval(found.cpt80_ci)
    return Recovery(found.apgr, found.apgr_ci, *cpts)


def random_in_conversations(matrix: OutcomeMatrix) -> tuple[Recovery, list[Point]]:
    """Under `rules.sticky` later turns go first, so random routing's curve is no straight line."""
    assert matrix.rules
    rules = matrix.rules
    shares, right = (rules.random_means(*values, CHANCES) for values in (matrix.in_cloud, matrix.right))
    steps = np.linspace(shares[0], shares[-1], _CURVE_STEPS + 1)
    chances = [*map(rules.chance_for, steps[:-1]), 1.0]
    curve = [matrix.point(matrix.at_random(chance)) for chance in chances]
    if (gap := right[-1] - right[0]) <= 1e-9:
        return Recovery(), curve
    pgr = (right - right[0]) / gap
    cpt50, cpt80 = (float(_reaches(shares[None], pgr[None], level)[0]) for level in (0.5, 0.8))
    apgr = float(np.trapezoid(pgr, shares) / (shares[-1] - shares[0]))
    return Recovery(apgr, cpt50=cpt50, cpt80=cpt80), curve


def _bounds(samples: NDArray[np.float64]) -> list[list[float]]:
    return list(np.quantile(samples, [0.025, 0.975], axis=0).T.round(12).tolist())


def _resampled(draws: np.random.Generator, count: int, rows: int) -> Counts:
    """(rows, count): how often each group is drawn, when `count` of them are drawn with replacement."""
    picks = draws.integers(count, size=(rows, count)) + count * np.arange(rows)[:, None]
    return np.bincount(picks.ravel(), minlength=rows * count).reshape(rows, count)


class _Measures:
    """APGR, CPT(50%) and CPT(80%) of one ranking, for any number of resamples."""

    def __init__(self, ranking: Ranking, gains: Vector, groups: NDArray[np.intp]) -> None:
        self._groups, ordered = groups[ranking.order], gains[ranking.order]
        # On most questions both models do equally well. The curve is flat there, and needs no points.
        self._differing = np.flatnonzero(ordered)
        self._gains = ordered[self._differing]
        differing_above = np.searchsorted(self._differing, ranking.cuts)
        slopes = np.diff(differing_above) > 0
        corners = np.concatenate([[True], slopes[:-1] | slopes[1:], [True]])
        self._cuts, self._differing_above = ranking.cuts[corners], differing_above[corners]

    def __call__(self, drawn: Counts) -> NDArray[np.float64]:
        """(samples, 3), from how often each sample drew each group."""
        weights = drawn.take(self._groups, axis=1)
        sent = _running(weights, self._cuts)
        gained = _running(weights.take(self._differing, axis=1) * self._gains, self._differing_above)
        ahead = gained[:, -1:] > 1e-9
        shares, pgr = sent / np.maximum(sent[:, -1:], 1), gained / np.where(ahead, gained[:, -1:], np.nan)
        return np.stack(
            [np.trapezoid(pgr, shares), _reaches(shares, pgr, 0.5), _reaches(shares, pgr, 0.8)], axis=1
        )


def _running(values: NDArray[Any], cuts: NDArray[np.intp]) -> NDArray[Any]:
    """(samples, cuts): the sum of the values that come before each cut."""
    sums = np.zeros((len(values), values.shape[1] + 1), dtype=values.dtype)
    values.cumsum(1, out=sums[:, 1:])
    return sums.take(cuts, axis=1)


def _reaches(shares: NDArray[np.float64], pgr: NDArray[np.float64], level: float) -> Vector:
    rows, after = np.arange(len(pgr)), (pgr >= level).argmax(1)
    part = (level - pgr[rows, after - 1]) / (pgr[rows, after] - pgr[rows, after - 1])
    return np.asarray(shares[rows, after - 1] + part * (shares[rows, after] - shares[rows, after - 1]))


def lead_over_random(scores: Vector, gains: Vector) -> float:
    """The accuracy above random routing's, averaged over all cloud shares. Unlike APGR it needs no gap."""
    return float(_centred_ranks(scores) @ gains / len(gains))


def chance_of_luck(
    scores: Vector, gains: Vector, groups: NDArray[np.intp], cross_fitted: bool = False, tests: int = 1
) -> float:
    """A permutation test: how often scores that know nothing would lead by as much. A group counts once.

    In cross-fitted scores, each of two questions has a part in the other's score, so their luck counts twice.
    That at most doubles the lead's variance. Many `tests` with one error rate need smaller chances told apart.
    """
    from scipy.stats import permutation_test  # It takes over a second to import.

    sizes = np.bincount(groups)
    ranks = _centred_ranks(np.bincount(groups, scores) / sizes)
    group_gains = np.bincount(groups, gains) / sizes
    widening, shuffles = math.sqrt(2) if cross_fitted else 1.0, max(_SHUFFLES, _SHUFFLES_FOR_A_TEST * tests)
    if (lead := _normal_lead(ranks, group_gains)) is not None:
        # No less than the shuffles could show.
        return max(NormalDist().cdf(-lead / widening), 1 / (shuffles + 1))
    test = permutation_test(
        [group_gains],
        # Rounded, so that two sums that differ only in their order count as a tie.
        lambda shuffled, axis: (shuffled @ ranks).round(9),
        permutation_type="pairings",
        alternative="greater",
        n_resamples=shuffles,
        batch=max(_CELLS_AT_ONCE // len(sizes), 1),
        random_state=np.random.default_rng(0),
    )
    as_large = widening * test.null_distribution >= test.statistic
    return float((as_large.sum() + 1) / (len(as_large) + 1))


def _normal_lead(ranks: Vector, gains: Vector) -> float | None:
    """The lead in standard deviations of all shuffles' leads, or None if those may not be normal.

    They are close to normal when no few questions carry much of the variance, which the Lyapunov ratio measures.
    """
    centred, count = gains - gains.mean(), len(gains)
    deviation = np.sqrt((ranks**2).sum() * (centred**2).sum() / max(count - 1, 1))
    third_moments = (abs(ranks) ** 3).sum() * (abs(centred) ** 3).sum() / count
    if deviation < 1e-9 or third_moments > _NEARLY_NORMAL * deviation**3:
        return None
    return float(ranks @ centred / deviation)


def _centred_ranks(scores: Vector) -> Vector:
    """From -0.5 to 0.5, with equal scores at their mean rank."""
    from scipy.stats import rankdata

    return np.asarray((rankdata(scores) - 0.5) / len(scores) - 0.5)


def _in_parts(rows: int, width: int) -> list[int]:
    """Numbers of rows that add up to `rows`, each few enough to hold in memory."""
    most = max(_CELLS_AT_ONCE // width, 1)
    return [min(most, rows - first) for first in range(0, rows, most)]
