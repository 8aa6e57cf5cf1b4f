"""Batch mode's plan and results, for a person to read."""

import sys
from typing import TextIO

from rich.console import Console
from rich.text import Text

from console.run import tables
from console.run.drawing import rich_table
from console.run.plan import Plan
from console.run.state import SweepState, run_label
from console.text import counted, dollars, printable

_PIPE_WIDTH = 1000
_MOST_SUBJECT_COLUMNS = 6
_LABEL_STYLES = {"WARNING": "bold yellow", "error": "bold red"}


def terminal(stream: TextIO) -> Console:
    """In a pipe, nothing is wrapped or cut."""
    return Console(file=stream, width=None if stream.isatty() else _PIPE_WIDTH, highlight=False, markup=False)


def say(console: Console, message: str, label: str | None = None) -> None:
    lead = (f"{label}: ", _LABEL_STYLES[label]) if label else ""
    # Soft wrapping keeps a suggested command in one piece, to be copied.
    console.print(Text.assemble(lead, printable(message)), soft_wrap=True)


def tell(message: str) -> None:
    say(terminal(sys.stderr), message)


def print_table(console: Console, title: str, rows: tables.Rows) -> None:
    console.print()
    if title:
        console.print(Text(title, style="bold underline"))
    for line in console.render_lines(rich_table(rows), pad=False):
        text = Text.assemble(*((segment.text, segment.style or "") for segment in line))
        text.rstrip()
        console.print(text)


def print_parts(console: Console, parts: list[tables.Part]) -> None:
    for part in parts:
        if isinstance(part, str):
            say(console, part)
        else:
            print_table(console, *part)


def print_plan(plan: Plan, console: Console, err: Console) -> None:
    title = f"Plan for {printable(plan.runs[0].job.name)}: {counted(len(plan.runs), 'run')}"
    console.print(Text(title, style="bold underline"))
    for line in tables.plan_lines(plan):
        say(console, line)
    print_table(console, "", tables.plan_rows(plan))
    console.print()
    for note in tables.plan_notes(plan):
        say(console, note)
    for warning in plan.warnings:
        say(err, warning, "WARNING")
    if not all(run.obstacle for run in plan.runs):
        for run in (run for run in plan.runs if run.obstacle):
            say(err, f"{run_label(run)} cannot start. {run.obstacle}", "WARNING")


def print_results(state: SweepState, console: Console) -> None:
    runs = state.started
    answered = [run for run in runs if run.tally.reached]
    summaries = {run.id or 0: run.summary for run in answered}
    if len(answered) <= _MOST_SUBJECT_COLUMNS and len((subjects := tables.subjects(summaries)).rows) > 1:
        print_table(console, "Accuracy by subject", subjects)
    if answered:
        print_table(console, "Traffic", tables.traffic(answered))
        print_table(console, "Speed of one request (ms: mean / p50 / p95)", tables.timings(answered))
        for note in (
            tables.measured_notes(list(summaries.values()))
            + tables.speculation_notes(answered)
            + tables.routing_notes(answered)
        ):
            say(console, note)
    print_table(console, "Leaderboard", tables.leaderboard(tables.ranked(runs)))
    if any(len(run.plan.sides) > 1 for run in runs):
        say(
            console,
            "random: what random routing would score at that edge share; it needs both sides' answers.",
        )
    if any(tables.STAND_IN in line for line in tables.plan_lines(state.plan)):
        say(console, f"The cloud side is {tables.STAND_IN}.")
    spent = [run.summary.spent_usd for run in runs]
    say(console, f"New spend: {dollars(None if None in spent else sum(usd or 0.0 for usd in spent))}")
