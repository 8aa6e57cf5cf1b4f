"""`cloudedge-console speed`: the same prompts with no speculation and with each method, and which to use."""

from argparse import Namespace

from console.cli.following import exit_code, follow_operation
from console.cli.printing import print_result, tell
from console.operations.base import Context
from console.operations.speed import prepare
from console.planning.job_files import read_any_job
from console.views.speed import speed_parts


def run(arguments: Namespace) -> int:
    job = read_any_job(arguments.job, arguments.overrides)
    operation = prepare(
        Context(arguments.db, tell), job, arguments.side, arguments.drafts, arguments.questions
    )
    tell(operation.described)
    result = follow_operation(operation, arguments.debug)
    print_result(result, arguments.json, lambda: speed_parts(result))
    for name, reason in result.report.failed.items() if result.report else ():
        tell(f"{name}: {reason}", "error")
    return exit_code(result)
