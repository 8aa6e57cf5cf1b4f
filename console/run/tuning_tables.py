"""What `tune` found, as rows of plain text, for the console and the command alike."""

from collections.abc import Callable

from console.analysis.curves import Interval
from console.analysis.ledger import Point
from console.analysis.tuned import RouterFigures, Tuned
from console.run.tables import Part, Rows, with_interval
from console.text import NOT_AVAILABLE, dollars, duration, percent

_READS = {"question": "question", "answer": "edge's answer", "gold": "gold (a bound)", "device": "device"}
_SHOWN_STEPS = (0, 2, 4, 6, 10, 14, 20)


def parts(tuned: Tuned) -> list[Part]:
    """All but the verdict."""
    if not tuned.routers:
        return []
    figures = [(_heading(tuned), _router_rows(tuned)), *_curve_tables(tuned).items()]
    return [*figures, (f"To {tuned.target}", _choice_rows(tuned)), "", *_notes(tuned)]


def _router_rows(tuned: Tuned) -> Rows:
    def apgr(value: float | None, interval: Interval | None) -> str:
        bounds = " [{:.2f}, {:.2f}]".format(*interval) if interval and interval[0] < interval[1] else ""
        return NOT_AVAILABLE if value is None else f"{value:.3f}{bounds}"

    rows = [
        [
            one.name,
            "nothing" if one.name == "random" else _READS[one.reads],
            apgr(one.apgr, one.apgr_ci),
            with_interval(one.cpt50, one.cpt50_ci, 0),
            with_interval(one.cpt80, one.cpt80_ci, 0),
        ]
        for one in tuned.routers
    ]
    return Rows(["router", "reads", ">APGR [95%]", ">CPT(50%)", ">CPT(80%)"], rows)


def _curve_tables(tuned: Tuned) -> dict[str, Rows]:
    """Accuracy, and cost and latency where they are known, at some cloud shares."""
    views: dict[str, Callable[[Point], str]] = {
        "Accuracy": lambda point: percent(point.accuracy),
        _marked("Cost of a thousand", tuned, "price"): lambda point: _cost(point, tuned),
        _marked("Mean latency", tuned, "latency"): lambda point: duration(point.latency_s),
    }
    columns = ["router", *(f">{percent(point.cloud_share, 0)}" for point in _shown(tuned.routers[0]))]
    tables = {
        f"{title}, by cloud share": Rows(
            columns, [[one.name, *map(view, _shown(one))] for one in tuned.routers]
        )
        for title, view in views.items()
    }
    return {title: rows for title, rows in tables.items() if rows.rows[0][-1] != NOT_AVAILABLE}


def _shown(router: RouterFigures) -> list[Point]:
    return [router.curve[step] for step in _SHOWN_STEPS]


def _marked(title: str, tuned: Tuned, topic: str) -> str:
    simulated = any(("price" in text) == (topic == "price") for text in tuned.simulated)
    return f"{title} (simulated)" if simulated else title


def _cost(point: Point, tuned: Tuned) -> str:
    return dollars(point.cost_per_1000_usd, tuned.tokens_estimated)


def _choice_rows(tuned: Tuned) -> Rows:
    """The policy, between the two sides alone."""
    policy = tuned.policy
    routed = (
        [(f"{policy.name} {policy.threshold:.15g}", policy)]
        if policy and policy.threshold is not None
        else []
    )
    ways = [
        (name, way) for name, way in [("edge-only", tuned.edge), *routed, ("cloud-only", tuned.cloud)] if way
    ]
    cells: dict[str, Callable[[Point], str]] = {
        ">cloud": lambda way: percent(way.cloud_share, 0),
        ">accuracy [95%]": lambda way: with_interval(way.accuracy, way.accuracy_ci),
        ">random": lambda way: percent(way.random_accuracy),
        ">cost/1000": lambda way: _cost(way, tuned),
        ">latency": lambda way: duration(way.latency_s),
        ">GPU energy": lambda way: NOT_AVAILABLE if way.energy_j is None else f"{way.energy_j:,.1f} J",
    }
    if all(way.energy_j is None for _, way in ways):
        del cells[">GPU energy"]
    return Rows(["policy", *cells], [[name, *(cell(way) for cell in cells.values())] for name, way in ways])


def _heading(tuned: Tuned) -> str:
    return (
        f"Fitted on {tuned.fit_questions:,} questions, and judged on the other {tuned.held_out_questions:,}"
    )


def _notes(tuned: Tuned) -> list[str]:
    found = [
        "APGR: the mean share of the gap to the cloud that is won back. CPT(x): the cloud share that wins x."
    ]
    if tuned.routers and tuned.routers[0].apgr is None:
        found = ["APGR and CPT are n/a, since the cloud is not ahead of the edge on these questions."]
    elif tuned.routers and tuned.routers[0].apgr_ci is None:
        found.append("They have no interval, since the cloud is not surely ahead of the edge.")
    found += ["~ Token counts are estimated from the length of the text."] * (
        tuned.tokens_estimated and bool(tuned.cloud and tuned.cloud.cost_per_1000_usd)
    )
    return found + ([f"Simulated: {'; '.join(tuned.simulated)}."] if tuned.simulated else [])
