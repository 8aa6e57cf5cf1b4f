"""The Results screen's leaderboard for a narrow terminal, and its lines about one run."""

from textual.content import Content

from console.analysis.leaderboard import Entry
from console.analysis.summary import Summary
from console.analysis.trace import Trace
from console.records import SIDES
from console.text import NOT_AVAILABLE
from console.tui.drawing import MUTED, lines, literal, table_lines
from console.views.labels import confusions_text, label_rows
from console.views.memory import MEMORY_COLUMN
from console.views.speculative import speculative_lines
from console.views.table import Rows


def narrowed_board(rows: Rows) -> tuple[dict[str, int | None], list[list[str]]]:
    """For 80 columns: the status of a run that had trouble, and the settings, join the router's name."""
    widths = {0: 4, 1: None, 2: 20, 4: 5, 5: max([10, *(len(row[5]) for row in rows.rows)]), 6: 8}
    if MEMORY_COLUMN in rows.columns:
        # It takes the place of the cloud's share and the cost where no run has either, or else of the latency.
        local = all(row[4] in ("0%", NOT_AVAILABLE) for row in rows.rows)
        widths = {n: width for n, width in widths.items() if n not in ((4, 5) if local else (6,))}
        widths[7] = max(6, *(len(row[7]) for row in rows.rows))
    status = rows.columns.index("status")
    for row in rows.rows:
        row[1] = " ".join(
            [row[1] if row[status] == "done" else f"({row[status]}) {row[1]}", *row[status + 1 :]]
        )
    columns = {rows.columns[n]: width for n, width in widths.items()}
    return columns, [[row[n] for n in widths] for row in rows.rows]


def setting_lines(entry: Entry) -> list[Content]:
    """The run's models and its link, and what any drafts did."""
    job = entry.run.job
    texts = [
        f"{side}{'' if side in entry.sides else ', which drafts'}: {job[side]['model']}"
        for side in SIDES
        if side in job
    ]
    texts += [f"network: {entry.network.label}"] if entry.network else []
    return list(map(literal, texts + speculative_lines(entry.summary.speculative if entry.summary else None)))


def label_lines(summary: Summary) -> list[Content]:
    confusions = [literal(confusions_text(summary))] if summary.confusions else []
    return [Content(), table_lines(label_rows(summary)), *confusions]


def sent_lines(traced: Trace, threshold: float | None) -> Content:
    sent = traced.sent(threshold)
    cells = {
        "rescued: only the cloud was right": sent.rescued,
        "unneeded: both were": sent.unneeded,
        "still wrong: neither was": sent.still_wrong,
        "made worse: only the edge was": sent.made_worse,
    }
    if sent.beyond_edge:
        cells["the edge cannot serve them"] = sent.beyond_edge
    heading = literal(f"Of {sum(cells.values()):,} sent to the cloud", "bold")
    return lines(heading, *(literal(f"{count:>6,} ") + literal(text, MUTED) for text, count in cells.items()))
