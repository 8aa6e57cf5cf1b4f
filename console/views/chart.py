"""Draws accuracy against cost or cloud share, as SVG. The page's stylesheet colours its text and grid."""

import io
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

Pairs = list[tuple[float, float]]
# Text stays text, for the stylesheet and for screen readers. A label's `$` is a price, and starts no formula.
STYLE: dict[Any, Any] = {"svg.fonttype": "none", "text.parse_math": False, "axes.linewidth": 0}


@dataclass(frozen=True)
class Series:
    name: str
    style: str
    """A matplotlib colour."""
    line: Pairs = field(default_factory=list)
    run: int | None = None
    mark: tuple[float, float] | None = None
    interval: tuple[float, float] | None = None


@rc_context(STYLE)
def accuracy_chart(x_title: str, x_text: Callable[[float], str], series: list[Series]) -> str:
    axes = (figure := Figure((6.4, 4.2))).subplots()
    labels_at: Counter[tuple[float, float]] = Counter()
    for one in series:
        xs, ys = [x for x, _ in one.line], [y for _, y in one.line]
        if not (one.mark and one.interval):
            axes.plot(xs, ys, "--", color=one.style, linewidth=1.2, label=one.name)
            continue
        axes.plot(xs, ys, color=one.style)
        axes.vlines(one.mark[0], *one.interval, color=one.style, alpha=0.4)
        axes.plot(*one.mark, "o", color=one.style, label=f"{one.run} {one.name}")
        labels_at[one.mark] += 1
        offset = (5, -11 * labels_at[one.mark])
        axes.annotate(str(one.run), one.mark, offset, textcoords="offset points", weight="bold")
    axes.set_xlabel(x_title)
    axes.xaxis.set_major_formatter(lambda value, _: x_text(value))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.tick_params(length=0)
    axes.grid(color="gray", alpha=0.25)
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.14), ncols=3, frameon=False)
    return as_svg(figure)


def as_svg(figure: Figure) -> str:
    unsigned = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    figure.savefig(
        svg := io.StringIO(), format="svg", transparent=True, bbox_inches="tight", metadata=unsigned
    )
    return svg.getvalue()[svg.getvalue().index("<svg") :]
