"""Draws each candidate's quality against its cost, with the chosen router's curve, as SVG."""

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from console.text import one_line
from console.tuning.report import TuningReport
from console.views.chart import STYLE, as_svg
from console.views.decision import CostPlot


@rc_context(STYLE)
def decision_chart(report: TuningReport) -> str | None:
    if not (plot := CostPlot.of(report)) or not report.baseline:
        return None
    axes = (figure := Figure((8, 4))).subplots()
    if plot.target is not None:
        axes.axhline(plot.target, color="C2", linestyle=":", label="the target")
    _draw_curve(axes, report, plot)
    axes.plot(*plot.cloud_alone, "s", color="C7", label=f"{one_line(report.baseline.cloud, 60)} alone")
    for number, point in plot.points.items():
        _draw_candidate(axes, report, number, point)
    _number_points(axes, plot)
    axes.set_xlabel(plot.cost_name)
    axes.set_ylabel("quality kept")
    axes.xaxis.set_major_formatter(lambda value, _: plot.cost_text(value))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.tick_params(length=0)
    axes.grid(color="gray", alpha=0.25)
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.15), ncols=2, frameon=False)
    return as_svg(figure)


def _draw_curve(axes: Axes, report: TuningReport, plot: CostPlot) -> None:
    for router in (one for one in report.routers if one.name == report.best):
        costs = [point.cost_per_1000_usd if plot.by_cost else point.cloud_share for point in router.curve]
        known = [
            (cost, point.kept) for cost, point in zip(costs, router.curve, strict=True) if cost is not None
        ]
        axes.plot(
            *zip(*known, strict=True), color="C0", alpha=0.5, label=f"{router.name} at other thresholds"
        )


def _draw_candidate(axes: Axes, report: TuningReport, number: int, point: tuple[float, float]) -> None:
    """A line runs down to its lower bound. One that is left out is hollow."""
    one = report.candidates[number - 1]
    colour, state = (
        ("C0", ", chosen") if one == report.chosen else ("C1", ", left out" if one.left_out else "")
    )
    several_clouds = len({other.cloud for other in report.candidates}) > 1
    name = one_line(f"{one.edge} with {one.cloud}" if several_clouds else one.edge, 60)
    if one.kept_at_least is not None:
        axes.vlines(point[0], one.kept_at_least, point[1], color=colour, alpha=0.4)
    fill = "none" if one.left_out else colour
    axes.plot(*point, "o", color=colour, markerfacecolor=fill, markersize=8, label=f"{number} {name}{state}")


def _number_points(axes: Axes, plot: CostPlot) -> None:
    """Candidates that use one cloud alone share a point, and so a label."""
    for point in dict.fromkeys(plot.points.values()):
        numbers = ",".join(str(number) for number, own in plot.points.items() if own == point)
        axes.annotate(numbers, point, (6, 5), textcoords="offset points", weight="bold")
