"""Ianvs' two leaderboard files, and the nine metrics of its query-routing example."""

import csv
import io
import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from console.errors import InputError
from console.files import replacing
from console.graders.as_ianvs import grade_as_ianvs
from console.records import Answer, Question, Side
from console.text import read_text, spreadsheet_cell

Served = list[tuple[Question, Side, Answer, Answer | None]]
"""The last is the edge's answer, where a router read it and then chose the cloud."""
Metric = Callable[[Served], float | None]
Entry = dict[str, str]

OVERRIDES_COLUMN = "cloudedge-set"
LINK_COLUMN = "cloudedge-link"
"""It marks a row whose timings are those of a simulated link."""
_LAST_COLUMNS = ["time", "url"]


def _token_latency_s(served: Served) -> float:
    """The mean over replies, in which Ianvs counts one that came in one piece as 0."""
    return statistics.fmean(answer.timing.itl_s or 0 for _, _, answer, _ in served)


def _tokens(side: Side, kind: str) -> Callable[[Served], int]:
    def total(served: Served) -> int:
        used = (
            answer if route == side else discarded if side == "edge" else None
            for _, route, answer, discarded in served
        )
        return sum(getattr(answer.usage, kind) for answer in used if answer)

    return total


def _first_token_s(served: Served) -> float:
    return statistics.fmean(
        (answer.timing.ttft_s or 0) + (discarded.timing.latency_s if discarded else 0)
        for _, _, answer, discarded in served
    )


def _percent(flags: list[bool]) -> float:
    return round(100 * sum(flags) / len(flags), 2)


METRICS: dict[str, Metric] = {
    "Accuracy": lambda served: _percent(
        [grade_as_ianvs(q, answer).status == "correct" for q, _, answer, _ in served]
    ),
    "Edge Ratio": lambda served: _percent([route == "edge" for _, route, *_ in served]),
    "Time to First Token": lambda served: round(_first_token_s(served), 3),
    "Throughput": lambda served: round(1 / gap_s, 2) if (gap_s := _token_latency_s(served)) else None,
    "Internal Token Latency": lambda served: round(gap_s, 3) if (gap_s := _token_latency_s(served)) else None,
    "Cloud Prompt Tokens": _tokens("cloud", "prompt_tokens"),
    "Cloud Completion Tokens": _tokens("cloud", "completion_tokens"),
    "Edge Prompt Tokens": _tokens("edge", "prompt_tokens"),
    "Edge Completion Tokens": _tokens("edge", "completion_tokens"),
}


@dataclass(frozen=True)
class Board:
    folder: Path
    metrics: list[str]
    order: list[tuple[str, bool]]
    """Columns to sort by, each with whether it descends."""
    selected: dict[str, list[str]]
    saves_all: bool
    formulas: dict[str, Metric] = field(default_factory=lambda: METRICS, repr=False)
    output_columns: tuple[str, ...] = ()
    """If there are any, the selected file has these in place of what `selected` names."""

    def add(self, algorithm: str, served: Served, described: dict[str, Any], time: str, url: str) -> None:
        """`described` holds the paradigm, then each module's name, then the hyperparameters."""
        figures = {name: self.formulas[name](served) for name in self.metrics}
        values = {"algorithm": algorithm, **figures, **described, "time": time, "url": url}
        entry = {name: spreadsheet_cell(value) for name, value in values.items()}
        files = {"all_rank.csv": entry} if self.saves_all else {}
        if {"all", described["paradigm"]} & set(self.selected["paradigms"]):
            files["selected_rank.csv"] = {name: entry.get(name, "") for name in self._shown(described)}
        # Both are read first, so that one that cannot be read leaves the two as they were.
        boards = {name: [own, *_read(self.folder / name)] for name, own in files.items()}
        for name, entries in boards.items():
            self._write(self.folder / name, entries if name == "all_rank.csv" else _distinct(entries))

    def _shown(self, described: dict[str, Any]) -> list[str]:
        ours = [name for name in (LINK_COLUMN, OVERRIDES_COLUMN) if name in described]
        if self.output_columns:
            # The earlier rows are read back from the file, so it must hold what they are sorted by.
            return [*self.output_columns, *(name for name, _ in self.order if name in self.metrics), *ours]
        every = {
            "metrics": self.metrics,
            "modules": [name for name in described if "-" not in name and name != "paradigm"],
            "hyperparameters": [name for name in described if "-" in name],
        }
        metrics, modules, values = (
            every[key] if "all" in self.selected[key] else self.selected[key] for key in every
        )
        return ["algorithm", *metrics, "paradigm", *modules, *values, *ours, *_LAST_COLUMNS]

    def _write(self, file: Path, entries: list[Entry]) -> None:
        def place(entry: Entry) -> list[float]:
            return [_sort_value(entry.get(name, ""), descends) for name, descends in self.order]

        # The earlier file's columns keep their order.
        columns = list({name: None for entry in (entries[-1], *entries) for name in entry})
        with replacing(file) as draft, draft.open("w", encoding="utf-8", newline="") as out:
            writer = csv.DictWriter(out, ["rank", *columns], lineterminator="\n")
            writer.writeheader()
            writer.writerows(
                {"rank": rank} | one for rank, one in enumerate(sorted(entries, key=place), start=1)
            )


def _sort_value(text: str, descends: bool) -> float:
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        return math.inf
    return math.inf if math.isnan(value) else -value if descends else value


def _read(file: Path) -> list[Entry]:
    if not file.exists() or not (text := read_text(file, [])).strip():
        return []
    # Older releases of Ianvs separate by spaces, and a spreadsheet may have saved it with semicolons.
    unreadable = InputError(f"{file} is not a rank file that can be added to. Move it away.")
    if not text.startswith("rank") or len(text) < 5:
        raise unreadable
    try:
        entries = list(csv.DictReader(io.StringIO(text), delimiter=text[4], restval="", strict=True))
    except (csv.Error, ValueError):
        raise unreadable from None
    if any(None in entry for entry in entries):
        raise unreadable
    return [{name: value for name, value in entry.items() if name != "rank"} for entry in entries]


def _distinct(entries: list[Entry]) -> list[Entry]:
    """Of those that are equal but for their time and url, the first."""
    found: dict[frozenset[tuple[str, str]], Entry] = {}
    for entry in entries:
        found.setdefault(frozenset((k, v) for k, v in entry.items() if v and k not in _LAST_COLUMNS), entry)
    return list(found.values())
