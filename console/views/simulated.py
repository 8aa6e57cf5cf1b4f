"""Marks the figures that a simulated network has touched."""

from collections.abc import Iterable

from console.analysis.summary import Summary
from console.text import NOT_AVAILABLE

MARK = "*"


def starred(figure: str, is_simulated: object) -> str:
    return figure + MARK if is_simulated and figure not in (NOT_AVAILABLE, "-") else figure


def simulated_notes(runs: Iterable[tuple[int | None, Summary | None]]) -> list[str]:
    ids = sorted(
        id_ or 0 for id_, one in runs if one and (one.timings_simulated or one.cloud.timings_simulated)
    )
    if not ids:
        return []
    whose = f"run {ids[0]}" if len(ids) == 1 else f"runs {', '.join(map(str, ids))}"
    return [
        f"{MARK} Simulated: {whose} reached the cloud over a simulated network, whose delays these include."
    ]
