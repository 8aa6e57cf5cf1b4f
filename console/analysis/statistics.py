"""Intervals and percentiles."""

import math
from dataclasses import dataclass

Z_95 = 1.959964


@dataclass(frozen=True)
class Spread:
    mean: float | None = None
    p50: float | None = None
    p95: float | None = None


def spread(values: list[float]) -> Spread:
    if not values:
        return Spread()
    ordered = sorted(values)
    return Spread(math.fsum(ordered) / len(ordered), _percentile(ordered, 0.5), _percentile(ordered, 0.95))


def _percentile(ordered: list[float], share: float) -> float:
    place = share * (len(ordered) - 1)
    below, above = ordered[math.floor(place)], ordered[math.ceil(place)]
    return below + (above - below) * (place % 1)


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def wilson_interval(successes: int, trials: int) -> tuple[float, float] | None:
    """The 95% interval of a share. Unlike the normal one, it holds for few trials and at 0% and 100%."""
    if not trials:
        return None
    z2 = Z_95**2
    centre = (successes + z2 / 2) / (trials + z2)
    half = Z_95 * math.sqrt(successes * (trials - successes) / trials + z2 / 4) / (trials + z2)
    return 0.0 if successes == 0 else centre - half, 1.0 if successes == trials else centre + half


def covered_s(intervals: list[tuple[float, float]]) -> float:
    """The length of time during which at least one of the (start, end) intervals was open."""
    total, reached = 0.0, -math.inf
    for start, end in sorted(intervals):
        total += max(end - max(start, reached), 0.0)
        reached = max(reached, end)
    return total
