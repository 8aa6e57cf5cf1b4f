"""Batch mode's progress on stderr: a bar on a terminal, plain lines in a pipe."""

import time
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from rich import progress as bars
from rich.console import Console

from console.cli.printing import say
from console.events import BackendReady, Event, PhaseChanged, Retrying, RouterReady, RunFinished, RunStarted
from console.run import tables
from console.run.state import RunState, SweepState
from console.store.location import log_tail, run_log
from console.text import clock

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


def showing(bar: bars.Progress) -> AbstractContextManager[object]:
    return nullcontext() if bar.disable else bar


class Progress:
    def __init__(self, state: SweepState, console: Console, store: Path, debug: bool) -> None:
        self._state, self._console, self._store, self._debug = state, console, store, debug
        self._bar = progress_bar(console)
        self._task = self._bar.add_task("", total=1)
        self._line_at = self._retry_at = -LINE_EVERY_S
        self._warned = 0

    def showing(self) -> AbstractContextManager[object]:
        return showing(self._bar)

    def show(self, event: Event) -> None:
        run, now = self._state.current, time.monotonic()
        match event:
            case RunStarted():
                self._bar.reset(self._task)
                self._line_at, self._warned = now, 0
                self._console.print()
                self._say(run, f"{run.label} ({event.index + 1} of {len(self._state.runs)})")
            case PhaseChanged(phase="download", share=None):
                self._say(run, f"downloading {run.plan.job.sides[event.side].model}, this once")
            case BackendReady() if event.in_effect:
                self._say(run, f"{event.side} loaded: {tables.in_effect_text(event.in_effect)}")
            case RouterReady():
                self._say(run, f"router: {tables.in_effect_text(event.in_effect)}")
            case Retrying() if now - self._retry_at >= _RETRY_LINE_EVERY_S:
                self._retry_at = now
                self._say(run, f"{event.side}: {event.reason} Trying again in {event.wait_s:.1f} s.")
        for warning in run.warnings[self._warned :]:
            say(self._console, warning, "WARNING")
        self._warned = len(run.warnings)
        if isinstance(event, RunFinished):
            self._finish(run)
        elif not self._bar.disable:
            self._bar.update(self._task, completed=run.progress, description=run.activity)
        elif now - self._line_at >= LINE_EVERY_S:
            self._line_at = now
            self._say(run, f"{run.tally.reached:,}/{run.questions:,} questions; {run.activity}")

    def _finish(self, run: RunState) -> None:
        self._say(run, f"{run.status} after {clock(run.elapsed_s)}: {tables.counts_text(run.summary)}")
        if run.error is None:
            return
        say(self._console, run.error, "error")
        if run.id and not run.plan.obstacle:
            log = run_log(self._store, run.id)
            say(self._console, f"The worker's log is {log}")
            if self._debug:
                say(self._console, log_tail(log))

    def _say(self, run: RunState, message: str) -> None:
        say(self._console, f"run {run.id}: {message}")
