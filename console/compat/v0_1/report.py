"""A comparison with its own table rows, and the layout of a plot from before matplotlib drew them."""

import math
from collections.abc import Callable

from console.analysis.comparison import RunComparison, compare
from console.analysis.leaderboard import Entry
from console.config.tuning import WhatIf
from console.store.database import Store
from console.views.chart import Pairs, Series
from console.views.report import figure_rows, setting_rows

WIDTH, HEIGHT = 560, 360
LEFT, RIGHT, TOP, BOTTOM = 52, WIDTH - 28, 16, HEIGHT - 44
_LABEL_ROOM_PX = (22, 12)


class Comparison(RunComparison):
    figure_rows = property(figure_rows)
    setting_rows = property(setting_rows)


def compare_runs(store: Store, first: Entry, second: Entry, what_if: WhatIf | None = None) -> Comparison:
    return Comparison(**vars(compare(store, first, second, what_if)))


def ticks(low: float, high: float, most: int = 6) -> list[float]:
    """Round numbers that enclose the range."""
    span = (high - low) or abs(high) or 1.0
    unit = 10.0 ** math.floor(math.log10(span / most))
    step = next(unit * factor for factor in (1, 2, 2.5, 5, 10) if span / (unit * factor) <= most)
    first = math.floor(low / step + 1e-9)
    return [round(n * step, 12) for n in range(first, max(math.ceil(high / step - 1e-9), first + 1) + 1)]


class Plot:
    def __init__(self, x_title: str, x_text: Callable[[float], str], series: list[Series]) -> None:
        self.x_title, self.series = x_title, series
        points = [point for one in series for point in (*one.line, *([one.mark] if one.mark else []))]
        heights = [y for _, y in points] + [y for one in series for y in one.interval or ()]
        self._xs, self._ys = ticks(0, max(x for x, _ in points), 5), ticks(min(heights), max(heights))
        self.x_ticks = [(self.x(value), x_text(value)) for value in self._xs]
        self.y_ticks = [(self.y(value), f"{100 * value:g}%") for value in self._ys]

    def x(self, value: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * (value - self._xs[0]) / (self._xs[-1] - self._xs[0]), 1)

    def y(self, value: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * (value - self._ys[0]) / (self._ys[-1] - self._ys[0]), 1)

    def path(self, line: Pairs) -> str:
        return " ".join(f"{self.x(x)},{self.y(y)}" for x, y in line)

    @property
    def labels(self) -> list[tuple[float, float, Series]]:
        """Beside each run's mark, and further down where another label is in the way."""
        placed: list[tuple[float, float, Series]] = []
        width, height = _LABEL_ROOM_PX
        for one in (one for one in self.series if one.mark):
            assert one.mark
            x, y = self.x(one.mark[0]) + 7, self.y(one.mark[1]) + 13
            while any(abs(x - at) < width and abs(y - level) < height for at, level, _ in placed):
                y += height
            placed.append((x, y, one))
        return placed
