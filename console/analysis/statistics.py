"""Intervals and percentiles."""

import math
import statistics
from dataclasses import dataclass

Z_95 = 1.959964


@dataclass(frozen=True)
class Spread:
    mean: float | None = None
    p50: float | None = None
    p95: float | None = None


def spread(values: list[float]) -> Spread:
    """Sorts the list in place, so that asking again after a few more values costs almost nothing."""
    if len(values) < 2:
        return Spread(*values, *values, *values)
    values.sort()
    twentieths = statistics.quantiles(values, n=20, method="inclusive")
    return Spread(sum(values) / len(values), twentieths[9], twentieths[18])


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def wilson_interval(successes: float, trials: float, z: float = Z_95) -> tuple[float, float] | None:
    """The interval of a share, by default at 95%. It holds for few trials, and at 0% and 100% too."""
    if not trials:
        return None
    z2 = z**2
    centre = (successes + z2 / 2) / (trials + z2)
    half = z * math.sqrt(successes * (trials - successes) / trials + z2 / 4) / (trials + z2)
    return 0.0 if successes == 0 else centre - half, 1.0 if successes == trials else centre + half


class Coverage:
    """The length of time during which at least one interval was open. They come in the order of their ends."""

    def __init__(self) -> None:
        self._apart: list[tuple[float, float]] = []
        self.seconds = 0.0

    def add(self, start: float, end: float) -> None:
        while self._apart and self._apart[-1][1] >= start:
            earlier, later = self._apart.pop()
            self.seconds -= later - earlier
            start, end = min(start, earlier), max(end, later)
        self._apart.append((start, end))
        self.seconds += end - start
