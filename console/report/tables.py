"""Stored runs as rows of plain text, for the command, the page and the console alike."""

from console.config.tuning import WhatIf
from console.report.board import Board, Entry
from console.report.comparison import timings_of
from console.report.trace import Trace
from console.run.tables import Rows, accuracy_text
from console.text import NOT_AVAILABLE, dollars, duration, percent


def board_rows(board: Board, entries: list[Entry] | None = None, what_if: WhatIf | None = None) -> Rows:
    """`entries` are the board's in another order. A simulated column is starred."""
    cost = ">cost/1000" + "*" * bool(what_if and what_if.prices)
    latency = ">latency" + "*" * bool(what_if and what_if.changes_latency)
    columns = [">run", "router", ">accuracy [95%]", ">random", ">cloud", cost, latency, "timings", "status"]
    rows = [[*_row(entry), board.what_sets_apart(entry)] for entry in entries or board.entries]
    if any(row[-1] for row in rows):
        return Rows([*columns, "settings"], rows)
    return Rows(columns, [row[:-1] for row in rows])


def _row(entry: Entry) -> list[str]:
    summary = entry.summary
    errors = f", {summary.counts['error']:,} failed" if summary and summary.counts["error"] else ""
    return [
        str(entry.id),
        entry.label,
        accuracy_text(summary) if summary else NOT_AVAILABLE,
        percent(summary.random_accuracy) if summary and len(entry.sides) > 1 else "-",
        percent(entry.cloud_share, 0),
        dollars(entry.cost_per_1000_usd, entry.tokens_estimated),
        duration(entry.latency_s),
        timings_of(entry),
        entry.run.status + errors,
    ]


def board_notes(boards: list[Board], what_if: WhatIf) -> list[str]:
    entries = [entry for board in boards for entry in board.entries]
    notes = [entry.caution for entry in entries if entry.caution]
    if any(entry.tokens_estimated and entry.cost_per_1000_usd for entry in entries):
        notes.append("~ The token counts behind this cost are estimates.")
    return notes + ([f"* Simulated: {'; '.join(what_if.described)}."] if what_if.described else [])


def subject_rows(entry: Entry, traced: Trace | None) -> Rows:
    """One run, its worst subject first."""
    alone = traced.sides_by_subject if traced else {}
    subjects = entry.summary.subjects.items() if entry.summary else ()
    rows = [
        [
            *(name, f"{one.questions:,}", percent(one.accuracy)),
            *map(percent, alone.get(name, (None, None))),
            percent(None if one.edge_ratio is None else 1 - one.edge_ratio, 0),
        ]
        for name, one in sorted(subjects, key=lambda item: (item[1].accuracy is None, item[1].accuracy))
    ]
    return Rows(["subject", ">questions", ">accuracy", ">edge alone", ">cloud alone", ">to cloud"], rows)
