"""Follows a worker's task on stderr, and keeps what it reports."""

import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.console import Console

from console.cli import exits
from console.cli.printing import say
from console.cli.progress import LINE_EVERY_S, progress_bar, showing
from console.cli.signals import stopping_on_signals
from console.events import Progressed, Reported, RunFinished, Warned
from console.records import RunStatus
from console.run.errand import task_events
from console.store.location import log_tail
from console.tasks import Errand
from console.text import percent, printable


@dataclass
class Followed:
    warnings: list[str]
    status: RunStatus = "running"
    error: str | None = None
    report: dict[str, Any] | None = None

    @property
    def exit_code(self) -> int:
        return {"done": exits.DONE, "stopped": exits.INTERRUPTED}.get(self.status, exits.FAILED)

    def json(self) -> dict[str, Any]:
        return {"status": self.status, "error": self.error, **(self.report or {}), "warnings": self.warnings}


def follow(task: Errand, warnings: list[str], err: Console, debug: bool) -> Followed:
    for warning in warnings:
        say(err, warning, "WARNING")
    followed, stop, bar = Followed(list(warnings)), threading.Event(), progress_bar(err)
    row, stage, line_at = bar.add_task("starting", total=1), "", -LINE_EVERY_S
    with stopping_on_signals(stop.set), showing(bar):
        for event in task_events(task, stop):
            match event:
                case Progressed() if not bar.disable:
                    if event.stage != stage:
                        bar.reset(row)
                    stage = event.stage
                    bar.update(
                        row, completed=event.share, description=printable(f"{event.stage}: {event.detail}")
                    )
                case Progressed() if time.monotonic() - line_at >= LINE_EVERY_S:
                    line_at = time.monotonic()
                    say(err, f"{event.stage} {percent(event.share, 0)}: {event.detail}")
                case Warned() if event.message not in followed.warnings:
                    followed.warnings.append(event.message)
                    say(err, event.message, "WARNING")
                case Reported():
                    followed.report = event.report
                case RunFinished():
                    followed.status, followed.error = event.status, event.error
    if followed.error:
        show_failure(err, followed.error, task.log, debug)
    return followed


def show_failure(err: Console, error: str, log: Path, debug: bool) -> None:
    say(err, error, "error")
    say(err, f"The worker's log is {log}")
    if debug:
        say(err, log_tail(log))
