"""Peak memory as text, with the marks that say what kind of figure it is."""

from collections.abc import Iterable

from console.analysis.summary import SideSummary, Summary
from console.text import size
from console.views.table import Rows

CACHED_MARK = "†"
MEMORY_COLUMN = ">memory"


def memory_text(side: SideSummary) -> str:
    before = "<=" if side.peak_memory_shared else ""
    after = " GPU" if side.peak_memory_kind == "gpu" else ""
    return before + size(side.peak_memory_bytes) + after + (CACHED_MARK if side.peak_memory_cached else "")


def edge_memory_text(summary: Summary | None, has_edge: bool) -> str:
    return memory_text(summary.edge) if summary and has_edge else "-"


def with_memory_if_known(table: Rows, sides: Iterable[SideSummary]) -> Rows:
    """APIs have no figure, so a table of them alone has no such column."""
    return table if any(side.peak_memory_bytes for side in sides) else table.without(MEMORY_COLUMN)


def memory_notes(sides: Iterable[SideSummary]) -> list[str]:
    known = [side for side in sides if side.peak_memory_bytes]
    notes = ["memory: the peak, loading included. A leaderboard gives the edge's."] if known else []
    if any(side.peak_memory_cached for side in known):
        notes.append(
            f"{CACHED_MARK} This memory was measured by the earlier run that made the cached answers."
        )
    if any(side.peak_memory_shared for side in known):
        notes.append(
            "<= This memory includes another model in the same process. For the side's own, run it alone "
            "with --remeasure."
        )
    return notes
