"""The four tests of some requests against the tuning set: of wording, lengths, scores and the cloud share.

Each allows for chance in both samples, and on top of that for a difference that is too small to matter.
Each gives None if it has too few requests, or if the policy lacks its figures.
"""

import math
from collections.abc import Callable, Sequence
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from console.config.tuned_on import Expectation
from console.drift.observation import Groups, Observation, compared_scores, independent
from console.drift.wording import distance
from console.telemetry.drift import Signal
from console.text import percent

ERROR_RATE = 0.05 / 9
"""Of each test. There are these four on two stretches of traffic, and one of quality."""
FEWEST_CONVERSATIONS = 30

# The differences that are too small to matter.
_SMALL_DISTANCE = 0.005
_SMALL_SHARE = 0.05
_SMALL_SCORE = 0.05
_SMALL_LENGTH_RATIO = 1.25

Observations = Sequence[Observation]
Values = NDArray[np.float64]


def is_enough(groups: Groups) -> bool:
    return len(np.unique(groups)) >= FEWEST_CONVERSATIONS


def wording(expected: Expectation, observations: Observations, groups: Groups) -> Signal | None:
    places = [place for place, one in enumerate(observations) if one.sketch is not None]
    if not ((tuned := expected.tuned.wording) and is_enough(groups[places])):
        return None
    sketches = np.array([observations[place].sketch for place in places])
    found, by_chance = distance(tuned, sketches, groups[places], ERROR_RATE)
    limit = by_chance + _SMALL_DISTANCE
    figures = (
        f"the wording is at a distance of {found:.3f} from the tuning set's, and traffic of the same kind "
        f"stays below {limit:.3f}"
    )
    return Signal("wording", found, limit, figures)


def lengths(expected: Expectation, observations: Observations, groups: Groups) -> Signal | None:
    places = [place for place, one in enumerate(observations) if one.characters is not None]
    if not ((tuned := expected.tuned.lengths) and is_enough(groups[places])):
        return None
    values, cuts = np.array([observations[place].characters for place in places]), np.array(tuned.characters)
    gap, is_higher, step = _widest_gap(values, cuts / _SMALL_LENGTH_RATIO, cuts * _SMALL_LENGTH_RATIO)
    now, then = _shares_beyond(values, cuts, step, is_higher)
    figures = (
        f"{now} are {'longer' if is_higher else 'shorter'} than {cuts[step]:,.0f} characters, against {then} "
        "of the tuning set"
    )
    return Signal("lengths", gap, _gap_limit(tuned.independent, groups[places]), figures)


def scores(expected: Expectation, observations: Observations, groups: Groups) -> Signal | None:
    if not (tuned := expected.scores):
        return None
    places = compared_scores(observations, tuned.first_turns_only)
    if not is_enough(groups[places]):
        return None
    values, cuts = np.array([observations[place].score for place in places]), np.array(tuned.unseen)
    # Any mixture of new and repeated questions lies between the two.
    seen = np.array(tuned.seen) if tuned.seen and len(tuned.seen) == len(cuts) else cuts
    lows, highs = np.minimum(cuts, seen) - _SMALL_SCORE, np.maximum(cuts, seen) + _SMALL_SCORE
    gap, is_higher, step = _widest_gap(values, lows, highs)
    now, then = _shares_beyond(values, cuts, step, is_higher)
    side = "above" if is_higher else "below"
    figures = f"{now} of the scores are {side} {cuts[step]:.2f}, against {then} of the tuning set's"
    return Signal("scores", gap, _gap_limit(tuned.independent, groups[places]), figures)


def cloud_share(expected: Expectation, observations: Observations, groups: Groups) -> Signal | None:
    places = [place for place, one in enumerate(observations) if one.chosen]
    if expected.cloud_share is None or expected.repeated_cloud_share is None or not is_enough(groups[places]):
        return None
    share = sum(one.chosen == "cloud" for one in observations) / len(places)
    low, high = sorted((expected.cloud_share, expected.repeated_cloud_share))
    nearest = min(max(share, low), high)
    served, tuned = independent(groups[places]), expected.tuned.routing.independent
    # Two of each kind are added, as Agresti and Coull do, so that it holds near 0% and 100% too.
    pooled = (share * served + nearest * tuned + 2) / (served + tuned + 4)
    error = math.sqrt(pooled * (1 - pooled) * (1 / served + 1 / tuned))
    limit = _SMALL_SHARE - NormalDist().inv_cdf(ERROR_RATE / 2) * error
    figures = (
        f"the policy sends {percent(share, 0)} to the cloud, against the {percent(expected.cloud_share, 0)} "
        "that was expected"
    )
    return Signal("cloud share", abs(share - nearest), limit, figures)


SIGNALS: tuple[Callable[[Expectation, Observations, Groups], Signal | None], ...] = (
    wording,
    lengths,
    scores,
    cloud_share,
)


def _widest_gap(values: Values, lows: Values, highs: Values) -> tuple[float, bool, int]:
    """The greatest excess of values beyond a quantile of the tuning set, whether it is above it, and which it is.

    This is Kolmogorov and Smirnov's statistic, with each quantile widened to a range.
    """
    ordered, levels = np.sort(values), np.linspace(0, 1, len(lows))
    below = np.searchsorted(ordered, lows, "left") / len(values) - levels
    above = levels - np.searchsorted(ordered, highs, "right") / len(values)
    gaps = above if above.max() > below.max() else below
    return max(float(gaps.max()), 0.0), gaps is above, int(gaps.argmax())


def _shares_beyond(values: Values, cuts: Values, step: int, is_higher: bool) -> tuple[str, str]:
    level = step / (len(cuts) - 1)
    now = float((values > cuts[step] if is_higher else values < cuts[step]).mean())
    return percent(now, 0), percent(1 - level if is_higher else level, 0)


def _gap_limit(tuned: float, groups: Groups) -> float:
    return _SMALL_SHARE + math.sqrt(-math.log(ERROR_RATE / 2) / 2 * (1 / tuned + 1 / independent(groups)))
