"""`cloudedge-console report`: the leaderboard over stored runs, two of them compared, CSV and HTML."""

import json
import sys
from argparse import Namespace
from dataclasses import asdict
from typing import Any

from console.cli import exits, printing
from console.cli.what_if import what_if_of
from console.config.tuning import WhatIf
from console.errors import InputError
from console.report import spreadsheet
from console.report.board import Board, Entry, boards
from console.report.comparison import Comparison, compare_runs
from console.report.tables import board_notes, board_rows
from console.store.database import Store
from console.text import printable


def run(arguments: Namespace) -> int:
    _check(arguments)
    what_if, ids = what_if_of(arguments), list(dict.fromkeys(arguments.runs))
    with Store(arguments.db, create=False) as store:
        found = boards(store, ids or None, what_if)
        by_id = {entry.id: entry for board in found for entry in board.entries}
        comparison = compare_runs(store, by_id[ids[0]], by_id[ids[1]], what_if) if len(ids) == 2 else None
        _write_files(store, found, what_if, comparison, arguments)
    if arguments.json:
        print(json.dumps(_json(found, what_if, comparison), indent=2))
    else:
        _print(found, what_if, comparison)
    return exits.DONE


def _check(arguments: Namespace) -> None:
    files = [file.resolve() for file in (arguments.csv, arguments.html) if file]
    if arguments.answers and not files:
        raise InputError("--answers goes into a file. Add --csv FILE or --html FILE.")
    if len({*files, arguments.db.resolve()}) <= len(files):
        raise InputError("--csv, --html and the store must be different files.")


def _write_files(
    store: Store, found: list[Board], what_if: WhatIf, comparison: Comparison | None, arguments: Namespace
) -> None:
    if not found and (arguments.csv or arguments.html):
        raise InputError(f"{store.path} holds no runs, so there is nothing to write. Run a job first.")
    if arguments.csv:
        if arguments.answers:
            spreadsheet.write_misses(arguments.csv, store, found)
        else:
            spreadsheet.write_leaderboard(arguments.csv, found, what_if)
        printing.tell(f"Wrote {arguments.csv}")
    if arguments.html:
        from console.report.page import write_page

        write_page(arguments.html, store, found, what_if, comparison, arguments.answers)
        printing.tell(f"Wrote {arguments.html}")


def _print(found: list[Board], what_if: WhatIf, comparison: Comparison | None) -> None:
    out = printing.terminal(sys.stdout)
    if not found:
        printing.say(out, "No run is stored yet. To make some: cloudedge-console --batch")
    for board in found:
        printing.print_table(out, printable(board.title), board_rows(board, what_if=what_if))
    for note in board_notes(found, what_if):
        printing.say(out, note)
    if comparison:
        printing.print_table(out, comparison.title, comparison.figure_rows)
        if comparison.differing:
            printing.print_table(out, "", comparison.setting_rows)
        out.print()
        printing.say(out, comparison.sentence + " Their settings are the same." * (not comparison.differing))


def _json(found: list[Board], what_if: WhatIf, comparison: Comparison | None) -> dict[str, Any]:
    entries = [entry for board in found for entry in board.entries]
    return {
        "runs": list(map(_run_json, entries)),
        "comparison": comparison and _comparison_json(comparison),
        "simulated": what_if.described,
        "warnings": [entry.caution for entry in entries if entry.caution],
    }


def _run_json(entry: Entry) -> dict[str, Any]:
    """The figures that `--batch --json` gave, as measured. The what-ifs change only `outlook`."""
    names = ("id", "status", "error", "started_at", "job", "questions")
    outlook = {name: getattr(entry, name) for name in ("cost_per_1000_usd", "latency_s", "latency_p95_s")}
    measured = asdict(entry.summary) if entry.summary else {}
    return {name: getattr(entry.run, name) for name in names} | measured | {"outlook": outlook}


def _comparison_json(comparison: Comparison) -> dict[str, Any]:
    settings = {row.name: {"first": row.cached, "second": row.current} for row in comparison.differing}
    runs = {"first": comparison.first.id, "second": comparison.second.id}
    return runs | asdict(comparison.paired) | {"sentence": comparison.sentence, "settings": settings}
