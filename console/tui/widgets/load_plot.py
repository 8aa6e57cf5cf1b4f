"""One figure of a load test's steps against their rate, in text."""

import math
from collections.abc import Callable
from itertools import groupby

from textual.content import Content

from console.analysis.load_steps import Step
from console.tui.drawing import MUTED, Card, lines, literal
from console.tui.widgets.curve import Grid

_MARGIN = 7
_PASSED, _FAILED = ("●", "bold $text-primary"), ("x", "bold $text-error")


class LoadPlot(Card):
    def __init__(self, title: str, figure: Callable[[Step], float | None], style: str) -> None:
        super().__init__()
        self._heading, self._figure, self._line_style = title, figure, style
        self._steps: list[Step] = []

    def show(self, steps: list[Step]) -> None:
        self._steps = steps
        self.on_resize()

    def on_resize(self) -> None:
        points = [(step, value) for step in self._steps if (value := self._figure(step)) is not None]
        drawn = _plot(points, self._line_style, self.size.width, self.size.height - 1)
        self.draw(literal(f"{'':<{_MARGIN}}{self._heading}", self._line_style), drawn, layout=False)


def _plot(points: list[tuple[Step, float]], style: str, width: int, height: int) -> Content:
    """Rates run from the lowest to the highest, and values from zero."""
    if not points or width < 24 or height < 5:
        return Content()
    points = sorted(points, key=lambda point: point[0].rate)
    lowest, highest = points[0][0].rate, points[-1][0].rate
    # The grid takes shares of one, and gives each row a round one. A power of ten keeps them round.
    scale = 10.0 ** math.ceil(math.log10(max(value for _, value in points) or 1))
    line = [((step.rate - lowest) / (highest - lowest or 1), value / scale) for step, value in points]
    grid = Grid(width - _MARGIN, height - 2, [0.0, *(share for _, share in line)])
    if highest > lowest:
        grid.solid(line, style)
    for (step, _), point in zip(points, line, strict=True):
        grid.write(point, *(_PASSED if step.passed else _FAILED))
    low, high = f"{lowest:g}", f"{highest:g}" if highest > lowest else ""
    legend = "rate: ● passed x failed".center(grid.columns - len(low + high))
    below = f"{'└':>{_MARGIN}}{'─' * grid.columns}\n{'':>{_MARGIN}}{low}{legend}{high}"
    return lines(*(_row(grid, row, scale) for row in range(grid.rows)), literal(below, MUTED))


def _row(grid: Grid, row: int, scale: float) -> Content:
    above_zero = grid.rows - 1 - row
    label = "│" if above_zero % 2 else f"{above_zero * grid.step * scale:.4g}┤"
    spans = groupby(grid.cells[row], key=lambda cell: cell[1])
    marks = (("".join(letter for letter, _ in cells), style) for style, cells in spans)
    return Content.assemble((label.rjust(_MARGIN), MUTED), *marks)
