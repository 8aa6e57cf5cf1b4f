"""`cloudedge-console --batch`: plans a job and runs it without a screen."""

import sys
from argparse import Namespace

from console.cli import exits
from console.cli.following import dry_run, exit_code, follow_operation
from console.cli.printing import print_result, tell
from console.config.document import STARTER_JOB
from console.config.saving import save_job
from console.operations.base import Context
from console.operations.run import RunResult, prepare
from console.planning.job_files import open_job
from console.store.location import store_flags
from console.views.requirements import check_lines, checks_summary
from console.views.run import result_parts


def run(arguments: Namespace) -> int:
    job = open_job(arguments.job, arguments.overrides, arguments.db, tell)
    if arguments.save:
        save_job(job, arguments.save.expanduser())
        tell(f"Saved the job as {arguments.save}.")
        return exits.DONE
    context = Context(arguments.db, tell)
    operation = prepare(context, job, arguments.cache_mode, arguments.outcomes, arguments.require)
    if arguments.dry_run:
        return dry_run(operation.plan, arguments.json)
    result = follow_operation(operation, arguments.debug)
    print_result(
        result, arguments.json, lambda: result_parts(result.state, result.quantization, result.round_trips)
    )
    for note in result.notes if arguments.json else ():
        tell(note)
    if result.ok and job.path == STARTER_JOB:
        tell(f"To see what to deploy, and what it saves: {job.command('tune', *store_flags(arguments.db))}")
    if result.checks:
        _tell_checks(result)
    return exits.NOT_MET if result.worked and result.unmet else exit_code(result)


def _tell_checks(result: RunResult) -> None:
    """On stderr and last of all, so that a CI log ends with the reason, wherever the results were sent."""
    sys.stdout.flush()
    state = result.state
    for line in (*check_lines(state, met=True), *check_lines(state, met=False), checks_summary(state)):
        tell(line)
