"""Draws each quantisation's accuracy, speed and memory side by side, a row for each."""

from collections.abc import Sequence

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from console.analysis.quantization import QuantizationComparison
from console.views.chart import STYLE, as_svg
from console.views.judge import accuracy_name
from console.views.quantization import accuracy_ranges, difference_name, quantization_rows


@rc_context(STYLE)
def quantization_chart(comparison: QuantizationComparison) -> str:
    variants, rows = comparison.variants, quantization_rows(comparison).rows
    figure = Figure((10, 1 + 0.5 * len(variants)))
    accuracy, speed, memory = figure.subplots(1, 3, sharey=True, width_ratios=(3, 2, 2))
    _draw_accuracy(accuracy, comparison)
    edges = [one.summary.edge for one in variants]
    _draw_bars(speed, [edge.tokens_per_s for edge in edges], [row[3] for row in rows], "C1")
    _draw_bars(memory, [edge.peak_memory_bytes for edge in edges], [row[5] for row in rows], "C4")
    speed.set_title("decoding, in tokens a second", size="medium", loc="left")
    memory.set_title("peak memory", size="medium", loc="left")
    accuracy.set_yticks(range(len(variants)), [f"{row[0]}   {row[1].partition(' [')[0]}" for row in rows])
    accuracy.set_ylim(len(variants) - 0.5, -0.5)
    for axes in figure.axes:
        axes.tick_params(length=0)
    return as_svg(figure)


def _draw_accuracy(axes: Axes, comparison: QuantizationComparison) -> None:
    name = accuracy_name(one.summary for one in comparison.variants)
    unit = difference_name(comparison) if comparison.baseline else "percent"
    axes.set_title(f"{name}, in {unit}", size="medium", loc="left")
    axes.grid(axis="x", color="gray", alpha=0.25)
    if comparison.baseline:
        axes.axvline(0, color="gray", linewidth=1)
    for row, found in enumerate(accuracy_ranges(comparison)):
        if found:
            low, value, high = found
            axes.hlines(row, low, high, color="C0", alpha=0.5, linewidth=3)
            axes.plot(value, row, "o", color="C0")


def _draw_bars(axes: Axes, values: Sequence[float | None], labels: list[str], colour: str) -> None:
    lengths = [value or 0 for value in values]
    axes.bar_label(axes.barh(range(len(values)), lengths, 0.55, color=colour), labels, padding=4)
    axes.set_xlim(0, 1.4 * max(lengths) or 1)  # The rest is for the longest bar's label.
    axes.set_xticks([])
