"""An operation's progress on stderr: a bar on a terminal, plain lines in a pipe."""

import time
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from rich import progress as bars
from rich.console import Console

from console import events
from console.cli.printing import say
from console.config.sides import SideSettings
from console.records import Role
from console.run.state import RunState, SweepState
from console.store.location import log_tail, run_log
from console.text import clock, percent, printable
from console.views.run import counts_text, in_effect_text

LINE_EVERY_S = 10.0
_RETRY_LINE_EVERY_S = 2.0


def progress_bar(console: Console) -> bars.Progress:
    return bars.Progress(
        bars.BarColumn(bar_width=16),
        bars.TaskProgressColumn(),
        bars.TimeElapsedColumn(),
        bars.TextColumn("{task.description}", markup=False),
        console=console,
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
        disable=not console.is_interactive,
    )


def show_log(console: Console, log: Path, debug: bool) -> None:
    say(console, f"The worker's log is {log}")
    if debug:
        say(console, log_tail(log))


class ProgressPrinter:
    def __init__(self, state: SweepState | None, console: Console, store: Path, debug: bool) -> None:
        """`state` is that of the operation's runs, if it has any."""
        self._state, self._console, self._store, self._debug = state, console, store, debug
        self._bar = progress_bar(console)
        self._row = self._bar.add_task("starting", total=1)
        self._line_at = self._retry_at = -LINE_EVERY_S
        self._warned: set[str] = set()

    def showing(self) -> AbstractContextManager[object]:
        return nullcontext() if self._bar.disable else self._bar

    def show(self, event: events.Event) -> None:
        if self._state and (self._state.current.status == "running" or isinstance(event, events.RunFinished)):
            self._show_run(self._state, event)
        elif isinstance(event, events.Progressed):
            line = f"{event.stage} {percent(event.share, 0)}: {event.detail}"
            self._advance(event.share, f"{event.stage}: {event.detail}", line)
        elif isinstance(event, events.Warned):
            self._warn([event.message])

    def _show_run(self, state: SweepState, event: events.Event) -> None:
        run, now = state.current, time.monotonic()
        match event:
            case events.RunStarted():
                self._bar.reset(self._row)
                self._line_at, self._warned = now, set()
                self._console.print()
                self._say(run, f"{run.label} ({event.index + 1} of {len(state.runs)})")
            case events.Retrying() if now - self._retry_at >= _RETRY_LINE_EVERY_S:
                self._retry_at = now
                self._say(run, f"{event.side}: {event.reason} Trying again in {event.wait_s:.1f} s.")
            case _ if line := loading_line(event, run.plan.job.models):
                self._say(run, line)
        self._warn(run.warnings)
        if isinstance(event, events.RunFinished):
            self._finish(run)
            self._line_at = -LINE_EVERY_S  # What follows the run is announced at once.
        elif not isinstance(event, events.AnswerStored):  # Its outcome follows, and shows the same.
            line = f"run {run.id}: {run.tally.reached:,}/{run.questions:,} questions; {run.activity}"
            self._advance(run.progress, run.activity, line)

    def _advance(self, share: float, description: str, line: str) -> None:
        if not self._bar.disable:
            self._bar.update(self._row, completed=share, description=printable(description))
        elif time.monotonic() - self._line_at >= LINE_EVERY_S:
            self._line_at = time.monotonic()
            say(self._console, line)

    def _warn(self, warnings: list[str]) -> None:
        for warning in (text for text in warnings if text not in self._warned):
            self._warned.add(warning)
            say(self._console, warning, "WARNING")

    def _finish(self, run: RunState) -> None:
        self._say(run, f"{run.status} after {clock(run.elapsed_s)}: {counts_text(run.summary)}")
        if run.error:
            say(self._console, run.error, "error")
            if run.id and not run.plan.obstacle:
                show_log(self._console, run_log(self._store, run.id), self._debug)

    def _say(self, run: RunState, message: str) -> None:
        say(self._console, f"run {run.id}: {message}")


def loading_line(event: events.Event, sides: Mapping[Role, SideSettings]) -> str | None:
    match event:
        case events.PhaseChanged(phase="download", share=None):
            return f"downloading {sides[event.side].model}, this once"
        case events.BackendReady() if event.in_effect:
            return f"{event.side} loaded: {in_effect_text(event.in_effect)}"
        case events.RouterReady():
            return f"router: {in_effect_text(event.in_effect)}"
    return None
