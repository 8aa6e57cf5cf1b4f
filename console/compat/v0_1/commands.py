"""The command line's own ways of following a run or a task."""

import sys
import threading
from argparse import Namespace
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import Progress as Bar

from console.cli import exits
from console.cli.following import dry_run, exit_code
from console.cli.printing import print_parts, print_plan, say, terminal
from console.cli.progress import ProgressPrinter, show_log
from console.cli.signals import stopping_on_signals
from console.compat.v0_1.operations import task_events
from console.events import Reported, RunFinished, Warned
from console.operations.base import Context
from console.operations.run import RunOperation
from console.planning.plan import Plan
from console.records import RunStatus
from console.run.state import SweepState
from console.tasks import ReportingTask
from console.views.run import result_parts

Progress = ProgressPrinter


def show_plan(plan: Plan, arguments: Namespace) -> None:
    if arguments.dry_run:
        dry_run(plan, arguments.json)
    else:
        print_plan(plan, err := terminal(sys.stderr), err)
        plan.check()


def carry_out(plan: Plan, arguments: Namespace) -> tuple[SweepState, int]:
    operation, err = RunOperation(Context(arguments.db), plan), terminal(sys.stderr)
    progress = ProgressPrinter(operation.state, err, arguments.db, arguments.debug)
    with stopping_on_signals(operation.stop), progress.showing():
        for event in operation.events():
            progress.show(event)
    if operation.error:
        say(err, operation.error, "error")
    return operation.state, exit_code(operation.result())


def print_results(state: SweepState, console: Console) -> None:
    print_parts(console, result_parts(state))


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


def follow(task: ReportingTask, warnings: list[str], err: Console, debug: bool) -> Followed:
    followed, stop, progress = (
        Followed(list(warnings)),
        threading.Event(),
        ProgressPrinter(None, err, task.log, debug),
    )
    for warning in warnings:
        progress.show(Warned(warning))
    with stopping_on_signals(stop.set), progress.showing():
        for event in task_events(task, stop):
            progress.show(event)
            match event:
                case Warned() if event.message not in followed.warnings:
                    followed.warnings.append(event.message)
                case Reported():
                    followed.report = event.report
                case RunFinished():
                    followed.status, followed.error = event.status, event.error
    if followed.error:
        show_failure(err, followed.error, task.log, debug)
    return followed


def show_failure(err: Console, error: str, log: Path, debug: bool) -> None:
    say(err, error, "error")
    show_log(err, log, debug)


def showing(bar: Bar) -> AbstractContextManager[object]:
    return nullcontext() if bar.disable else bar
