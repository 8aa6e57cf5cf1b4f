"""A router's curve as its threshold falls, and RouteLLM's measures of it.

With cloud share c, PGR(c) is the part of the gap between the edge's accuracy and the cloud's that is recovered.
APGR is the area under PGR, 0.5 for random routing. CPT(x) is the least c at which PGR reaches x.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from console.analysis.outcome_matrix import Both, OutcomeMatrix, Point, Vector

RESAMPLES = 1000
_SHUFFLES = 2000
_CELLS_AT_ONCE = 1_000_000
_CURVE_STEPS = 20

Interval = tuple[float, float]


class Ranking:
    """Questions by falling score. A cut sends all above it to the cloud, and never parts equal scores."""

    def __init__(self, scores: Vector) -> None:
        self._scores = scores
        self.order = np.argsort(-scores, kind="stable")
        self._sorted = scores[self.order]
        self.cuts = np.concatenate([[0], np.flatnonzero(np.diff(self._sorted)) + 1, [len(scores)]])
        self.shares: Vector = self.cuts / len(scores)

    def means(self, values: Both) -> Vector:
        """At each cut."""
        moved = np.concatenate([[0.0], np.cumsum((values[1] - values[0])[self.order])])
        return np.asarray(values[0].mean() + moved[self.cuts] / len(self.order))

    def threshold(self, place: int) -> float:
        """The shortest number near the middle of the gap between the scores on either side of a cut."""
        cut = self.cuts[place]
        if cut in (0, len(self.order)):
            return float(cut == 0)
        kept, sent = float(self._sorted[cut]), float(self._sorted[cut - 1])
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
    whole = _measures(ranking, gains, np.ones((1, len(gains))))[0]
    if np.isnan(whole).any():
        return Recovery()
    draws, count = np.random.default_rng(0), int(groups.max()) + 1
    even = np.full(count, 1 / count)
    weights = (draws.multinomial(count, even, rows)[:, groups] for rows in _in_parts(resamples, len(gains)))
    drawn = np.concatenate([_measures(ranking, gains, part) for part in weights])
    usable = drawn[~np.isnan(drawn[:, 0])]
    sure = len(usable) >= 0.975 * resamples
    bounds = [(low, high) if sure else None for low, high in _bounds(usable if sure else whole[None])]
    apgr, cpt50, cpt80 = whole.round(12).tolist()
    return Recovery(apgr, bounds[0], cpt50, bounds[1], cpt80, bounds[2])


def _bounds(samples: NDArray[np.float64]) -> list[list[float]]:
    return list(np.quantile(samples, [0.025, 0.975], axis=0).T.round(12).tolist())


def _measures(ranking: Ranking, gains: Vector, weights: NDArray[np.generic]) -> NDArray[np.float64]:
    """(samples, 3): APGR, CPT(50%) and CPT(80%), under each row of weights for the questions."""
    ordered = weights[:, ranking.order].astype(float)

    def running(values: NDArray[np.float64]) -> NDArray[np.float64]:  # (samples, cuts)
        return np.pad(values.cumsum(1), ((0, 0), (1, 0)))[:, ranking.cuts]

    sent, gained = running(ordered), running(ordered * gains[ranking.order])
    ahead = gained[:, -1:] > 1e-9
    shares, pgr = sent / sent[:, -1:], gained / np.where(ahead, gained[:, -1:], np.nan)
    return np.stack(
        [np.trapezoid(pgr, shares), _reaches(shares, pgr, 0.5), _reaches(shares, pgr, 0.8)], axis=1
    )


def _reaches(shares: NDArray[np.float64], pgr: NDArray[np.float64], level: float) -> Vector:
    rows, after = np.arange(len(pgr)), (pgr >= level).argmax(1)
    part = (level - pgr[rows, after - 1]) / (pgr[rows, after] - pgr[rows, after - 1])
    return np.asarray(shares[rows, after - 1] + part * (shares[rows, after] - shares[rows, after - 1]))


def lead_over_random(scores: Vector, gains: Vector) -> float:
    """The accuracy above random routing's, averaged over all cloud shares. Unlike APGR it needs no gap."""
    return float(_centred_ranks(scores) @ gains / len(gains))


def chance_of_luck(scores: Vector, gains: Vector, groups: NDArray[np.intp]) -> float:
    """A permutation test: how often scores that know nothing would lead by as much. A group counts once."""
    from scipy.stats import permutation_test  # It takes over a second to import.

    sizes = np.bincount(groups)
    ranks = _centred_ranks(np.bincount(groups, scores) / sizes)
    test = permutation_test(
        [np.bincount(groups, gains) / sizes],
        # Rounded, so that two sums that differ only in their order count as a tie.
        lambda shuffled, axis: (shuffled @ ranks).round(9),
        permutation_type="pairings",
        alternative="greater",
        n_resamples=_SHUFFLES,
        batch=max(_CELLS_AT_ONCE // len(sizes), 1),
        random_state=np.random.default_rng(0),
    )
    return float(test.pvalue)


def _centred_ranks(scores: Vector) -> Vector:
    """From -0.5 to 0.5, with equal scores at their mean rank."""
    from scipy.stats import rankdata

    return np.asarray((rankdata(scores) - 0.5) / len(scores) - 0.5)


def _in_parts(rows: int, width: int) -> list[int]:
    """Numbers of rows that add up to `rows`, each few enough to hold in memory."""
    most = max(_CELLS_AT_ONCE // width, 1)
    return [min(most, rows - first) for first in range(0, rows, most)]
