"""`cloudedge-console drift`: whether the served traffic is still what its policy was tuned on."""

from argparse import Namespace

from console.cli import exits
from console.cli.following import dry_run, exit_code, follow_operation
from console.cli.printing import print_result, tell
from console.operations.base import Context
from console.operations.drift import prepare
from console.planning.job_files import read_any_job
from console.views.drift import drift_parts


def run(arguments: Namespace) -> int:
    policy = read_any_job(arguments.job, arguments.overrides)
    operation = prepare(Context(arguments.db, tell), policy, arguments.record)
    if arguments.dry_run and operation.plan:
        return dry_run(operation.plan, arguments.json)
    result = follow_operation(operation, arguments.debug)
    print_result(result, arguments.json, lambda: drift_parts(result))
    return exits.NOT_MET if result.drifted and not result.interrupted else exit_code(result)
