"""A sweep over the round trip as one table, for the command, the page and the console alike."""

from collections.abc import Sequence

from console.analysis.round_trips import RoundTripSweep, TripPoint, TripSeries, milliseconds
from console.text import rate
from console.views.simulated import MARK, starred
from console.views.speculative import break_even_text
from console.views.table import Headline, Part, Rows

X_TITLE = "simulated round trip"
Y_TITLE = "tokens a second, over whole requests"


def round_trip_title(sweep: RoundTripSweep) -> str:
    link = "".join(f", {name} {value:g}" for name, value in sweep.link.items())
    return f"Speed against {X_TITLE}: {sweep.model}{link}"


def round_trip_parts(sweeps: Sequence[RoundTripSweep]) -> list[Part]:
    parts: list[Part] = []
    for one in sweeps:
        parts += [(round_trip_title(one), round_trip_rows(one)), *round_trip_notes(one), Headline(one.advice)]
    return parts


def round_trip_rows(sweep: RoundTripSweep) -> Rows:
    """A row for each run, so that it is no wider for a longer sweep."""
    rows = [
        [f"{rtt_ms:g} ms", str(point.run), one.name, *_figures(point)]
        for rtt_ms in sweep.rtts_ms
        for one in sweep.series
        if (point := one.at(rtt_ms))
    ]
    table = Rows([">round trip", ">run", "how", ">tok/s", ">vs streaming"], rows)
    return table if sweep.of_kind("streaming") else table.without(">vs streaming")


def _figures(point: TripPoint) -> list[str]:
    speed = ("~" if point.tokens_estimated else "") + rate(point.tokens_per_s)
    speedup = "-" if point.speedup is None else f"{point.speedup:.2f}x"
    return [starred(figure, point.timings_simulated) for figure in (speed, speedup)]


def round_trip_notes(sweep: RoundTripSweep) -> list[str]:
    drafting = sweep.of_kind("speculative")
    notes = [_break_even_note(one) for one in drafting] if len(drafting) > 1 else []
    notes.append("tok/s is over whole requests, the wait for the first token included.")
    if any(point.timings_simulated for point in sweep.points):
        notes.append(
            f"{MARK} Simulated. That round trip is added to any real one, which only a predicted break-even "
            "includes."
        )
    if any(point.timings_cached for point in sweep.points):
        notes.append(
            "Some of these timings are cached, perhaps under another load. --remeasure takes all afresh."
        )
    return notes


def _break_even_note(series: TripSeries) -> str:
    measured_ms = series.measured_break_even_rtt_ms
    measured = "not measured" if measured_ms is None else f"measured {milliseconds(measured_ms)}"
    predicted = break_even_text(series.predicted_break_even_rtt_ms)
    return f"Break-even of {series.name}: {measured}, predicted {predicted}."
