"""One figure of a load test's steps against their rate, in text."""

from collections.abc import Callable

from console.analysis.load_steps import Step
from console.tui.drawing import Card, literal
from console.tui.widgets.curve import WIDE_MARGIN, Line, plot_from_zero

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
        steps = sorted(self._steps, key=lambda step: step.rate)
        known = [(step, value) for step in steps if (value := self._figure(step)) is not None]
        marks = [((step.rate, value), *(_PASSED if step.passed else _FAILED)) for step, value in known]
        line = Line([mark[0] for mark in marks], self._line_style, marks)
        drawn = plot_from_zero([line], "rate: ● passed x failed", self.size.width, self.size.height - 1)
        self.draw(literal(f"{'':<{WIDE_MARGIN}}{self._heading}", self._line_style), drawn, layout=False)
