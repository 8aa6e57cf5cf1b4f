"""Draws tokens a second against the round trip, a line for each way of asking the cloud."""

from matplotlib import rc_context
from matplotlib.figure import Figure

from console.analysis.round_trips import RoundTripSweep
from console.text import printable
from console.views.chart import STYLE, as_svg
from console.views.round_trips import X_TITLE, Y_TITLE


@rc_context(STYLE)
def round_trip_chart(sweep: RoundTripSweep) -> str | None:
    if len(sweep.rtts_ms) < 2:
        return None
    axes = (figure := Figure((6.4, 4.2))).subplots()
    for one in sweep.series:
        xs, ys = zip(*((point.rtt_ms, point.tokens_per_s) for point in one.points), strict=True)
        plain = one.kind == "streaming"
        (line,) = axes.plot(
            *zip(*one.curve, strict=True),
            "--" if plain else "-",
            color="gray" if plain else None,
            label=printable(one.name),
        )
        axes.plot(xs, ys, "o", color=line.get_color())
    for name, rtt_ms, dashes in (
        ("measured", sweep.measured_break_even_rtt_ms, "-."),
        ("predicted", sweep.predicted_break_even_rtt_ms, ":"),
    ):
        if rtt_ms and rtt_ms <= sweep.rtts_ms[-1]:
            axes.axvline(rtt_ms, color="C3", linestyle=dashes, linewidth=1, label=f"{name} break-even")
    axes.set(xlabel=f"{X_TITLE}, in ms", ylabel=Y_TITLE, ylim=(0, None))
    axes.tick_params(length=0)
    axes.grid(color="gray", alpha=0.25)
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.14), ncols=2, frameon=False)
    return as_svg(figure)
