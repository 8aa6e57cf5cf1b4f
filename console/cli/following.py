"""Follows any operation to its end, with its plan, warnings and progress on stderr."""

import sys
from contextlib import nullcontext

from console.cli import exits
from console.cli.printing import print_plan, print_result, say, terminal
from console.cli.progress import ProgressPrinter, show_log
from console.cli.signals import stopping_on_signals
from console.events import Emit
from console.operations.base import AnyResult, Operation, Result
from console.planning.plan import Plan


def follow_operation(
    operation: Operation[AnyResult], debug: bool, on_event: Emit | None = None, stop_on_hangup: bool = True
) -> AnyResult:
    """A command that gives `on_event` shows its own progress."""
    err = terminal(sys.stderr)
    if operation.plan:
        print_plan(operation.plan, err, err)
    else:
        for warning in operation.warnings:
            say(err, warning, "WARNING")
    progress = ProgressPrinter(operation.state, err, operation.context.store, debug)
    with (
        stopping_on_signals(operation.stop, stop_on_hangup),
        nullcontext() if on_event else progress.showing(),
    ):
        for event in operation.events():
            (on_event or progress.show)(event)
    if operation.error:
        say(err, operation.error, "error")
    result = operation.result()
    if result.status == "failed" and operation.log:
        show_log(err, operation.log, debug)
    if result.interrupted and operation.plan:
        say(err, "Stopped. Finished answers are kept, and the same command resumes.")
    return result


def dry_run(plan: Plan, as_json: bool) -> int:
    print_plan(plan, terminal(sys.stderr if as_json else sys.stdout), terminal(sys.stderr), not as_json)
    print_result(plan, as_json, list)
    plan.check()
    return exits.FAILED if any(run.obstacle for run in plan.runs) else exits.DONE


def exit_code(result: Result) -> int:
    return exits.DONE if result.ok else exits.INTERRUPTED if result.interrupted else exits.FAILED
