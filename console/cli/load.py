"""`cloudedge-console load`: how many requests a second a policy takes."""

import sys
from argparse import Namespace

from console.cli import exits
from console.cli.following import exit_code, follow_operation
from console.cli.printing import print_parts, print_result, tell, terminal
from console.config.load import LoadOptions
from console.operations.base import Context
from console.operations.load_test import prepare
from console.planning.job_files import read_any_job
from console.views.load import load_parts, plan_lines


def run(arguments: Namespace) -> int:
    job = read_any_job(arguments.job, arguments.overrides)
    limits = arguments.ttft, arguments.latency
    options = LoadOptions.of(arguments.rate, arguments.duration, *limits, arguments.seed)
    operation = prepare(Context(arguments.db, tell), job, options)
    plan = operation.load_plan
    if arguments.dry_run:
        for warning in plan.warnings:
            tell(warning, "WARNING")
        print_result(plan, arguments.json, lambda: plan_lines(plan))
        return exits.DONE
    print_parts(terminal(sys.stderr), plan_lines(plan))
    result = follow_operation(operation, arguments.debug)
    for warning in result.warnings[len(operation.warnings) :]:
        tell(warning, "WARNING")
    if result.interrupted:
        kept = "The steps that had finished are reported." if result.steps else "No step had finished."
        tell(f"Stopped. {kept}")
    print_result(result, arguments.json, lambda: load_parts(result))
    return exit_code(result)
