"""Prints plans, results and messages. Results go to stdout, and everything else to stderr."""

import json
import sys
from collections.abc import Callable, Iterable
from typing import Any, Protocol, TextIO

from rich.console import Console
from rich.text import Text

from console.planning.plan import Plan
from console.text import counted, printable
from console.views.plan import obstacle_lines, plan_lines, plan_notes, plan_rows
from console.views.preview import preview_lines
from console.views.table import Headline, Part, Rows, rich_table

_PIPE_WIDTH = 1000
_LABEL_STYLES = {"WARNING": "bold yellow", "error": "bold red"}


class Printable(Protocol):
    def to_dict(self) -> dict[str, Any]: ...


def terminal(stream: TextIO) -> Console:
    """In a pipe, nothing is wrapped or cut."""
    return Console(file=stream, width=None if stream.isatty() else _PIPE_WIDTH, highlight=False, markup=False)


def say(console: Console, message: str, label: str | None = None) -> None:
    lead = (f"{label}: ", _LABEL_STYLES[label]) if label else ""
    # Soft wrapping keeps a suggested command in one piece, to be copied.
    console.print(Text.assemble(lead, printable(message)), soft_wrap=True)


def tell(message: str, label: str | None = None) -> None:
    say(terminal(sys.stderr), message, label)


def print_table(console: Console, title: str, rows: Rows) -> None:
    console.print()
    if title:
        console.print(Text(printable(title), style="bold underline"))
    for line in console.render_lines(rich_table(rows.within(console.width)), pad=False):
        text = Text.assemble(*((segment.text, segment.style or "") for segment in line))
        text.rstrip()
        console.print(text)


def print_parts(console: Console, parts: Iterable[Part | Text]) -> None:
    for part in parts:
        if isinstance(part, Headline):
            console.print(Text(printable(part), style="bold"), soft_wrap=True)
        elif isinstance(part, str):
            say(console, part)
        elif isinstance(part, Text):
            console.print(part, soft_wrap=True)
        else:
            print_table(console, *part)


def print_plan(plan: Plan, console: Console, err: Console, with_preview: bool = False) -> None:
    title = f"Plan for {printable(plan.runs[0].job.name)}: {counted(len(plan.runs), 'run')}"
    console.print(Text(title, style="bold underline"))
    print_parts(console, [*plan_lines(plan), ("", plan_rows(plan)), "", *plan_notes(plan)])
    print_parts(console, preview_lines(plan) if with_preview else ())
    for warning in plan.warnings:
        say(err, warning, "WARNING")
    if not all(run.obstacle for run in plan.runs):  # Otherwise the error that follows says why.
        for line in obstacle_lines(plan):
            say(err, line, "WARNING")


def print_result(result: Printable, as_json: bool, parts: Callable[[], Iterable[Part | Text]]) -> None:
    if as_json:
        print(json.dumps(result.to_dict(), indent=2))
    else:
        print_parts(terminal(sys.stdout), parts())
