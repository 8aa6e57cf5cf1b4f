"""The quantisations of a model as one table, for the command, the page and the console alike."""

from collections.abc import Sequence

from console.analysis.quantization import QuantizationComparison, Variant
from console.text import NOT_AVAILABLE, duration, percent, rate
from console.views.judge import accuracy_name, warning_mark
from console.views.memory import CACHED_MARK, memory_text
from console.views.table import Part, Rows


def quantization_title(comparison: QuantizationComparison) -> str:
    return f"Quantisations of {comparison.model}"


def quantization_parts(comparisons: Sequence[QuantizationComparison]) -> list[Part]:
    parts: list[Part] = []
    for one in comparisons:
        parts += [(quantization_title(one), quantization_rows(one)), *quantization_notes(one)]
    return parts


def quantization_rows(comparison: QuantizationComparison, digits: int = 1) -> Rows:
    """It fits in 80 columns, so its intervals have no spaces. `digits` is for the accuracy alone."""
    rows = []
    for one in comparison.variants:
        edge, cached = one.summary.edge, CACHED_MARK if one.timings_cached else ""
        difference = "baseline" if one is comparison.baseline else _difference(one)
        speed = [rate(edge.tokens_per_s) + cached, duration(edge.ttft_s.p50), memory_text(edge)]
        rows.append([one.name, _accuracy(one, digits), difference, *speed])
    accuracy = accuracy_name(one.summary for one in comparison.variants)
    return Rows(
        ["variant", f">{accuracy}", f">{difference_name(comparison)}", ">tok/s", ">TTFT", ">memory"], rows
    )


def difference_name(comparison: QuantizationComparison) -> str:
    return f"points vs {comparison.baseline.name.split()[0]}" if comparison.baseline else "difference"


def _accuracy(variant: Variant, digits: int) -> str:
    summary = variant.summary
    low, high = summary.accuracy_ci or (0, 0)
    interval = f" [{100 * low:.{digits}f},{100 * high:.{digits}f}]" if summary.accuracy_ci else ""
    return percent(summary.accuracy, digits) + (warning_mark(summary) or interval)


def _difference(variant: Variant) -> str:
    found = variant.paired
    if not found or found.difference is None or found.difference_ci is None:
        return NOT_AVAILABLE
    low, high = found.difference_ci
    return f"{100 * found.difference:+.1f} [{100 * low:+.1f},{100 * high:+.1f}]"


def quantization_notes(comparison: QuantizationComparison) -> list[str]:
    runs = "; ".join(
        f"{one.name} is run {one.run} on {one.backend}"
        for one in comparison.variants
        if one is not comparison.baseline
    )
    notes = [comparison.sentence, *comparison.notes, f"{runs}."]
    notes.append(
        "Intervals are 95%. tok/s is one request's decoding, and TTFT the median time to its first token."
    )
    if any(one.timings_cached for one in comparison.variants):
        notes.append(
            f"{CACHED_MARK} An earlier run measured this, and the TTFT beside it. --remeasure measures afresh."
        )
    return notes


def accuracy_ranges(comparison: QuantizationComparison) -> list[tuple[float, float, float] | None]:
    """For a plot: each variant's low end, value and high end, in points from the baseline if there is one."""
    ranges: list[tuple[float, float, float] | None] = []
    for one in comparison.variants:
        value, interval = one.summary.accuracy, one.summary.accuracy_ci
        if one.paired:
            value, interval = one.paired.difference, one.paired.difference_ci
        elif one is comparison.baseline and value is not None:
            value, interval = 0.0, (0.0, 0.0)
        ranges.append(
            None if value is None or interval is None else (100 * interval[0], 100 * value, 100 * interval[1])
        )
    return ranges
