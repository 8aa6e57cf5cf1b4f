"""`cloudedge-console tune`: which router to deploy, at which threshold, and whether it helps."""

import shlex
from argparse import Namespace
from dataclasses import replace

from console.cli.following import dry_run, exit_code, follow_operation
from console.cli.printing import print_result, tell
from console.config.tuning import Target, TuneOptions, WhatIf
from console.operations.base import Context
from console.operations.tune import TuneOperation, TuneResult, prepare
from console.planning.job_files import open_job, read_any_job
from console.views.costs import spend_text
from console.views.tune import parts


def run(arguments: Namespace) -> int:
    operation = _prepare(arguments)
    if arguments.dry_run and operation.plan:
        return dry_run(operation.plan, arguments.json)
    result = follow_operation(operation, arguments.debug)
    if result.run:
        tell(f"New spend: {spend_text([result.run])}")
    report = result.report
    for notice in report.notices if report else ():
        tell(notice)
    print_result(result, arguments.json, lambda: [*parts(report), "", report.sentence] if report else [])
    if report and not result.error:
        tell(_next_step(result) if report.policy else "There is no policy to write.")
    return exit_code(result)


def _prepare(arguments: Namespace) -> TuneOperation:
    flags = vars(arguments)
    options = TuneOptions(Target.of(flags), WhatIf.of(flags), arguments.train_size, arguments.seed)
    if arguments.table:
        options = replace(options, models={"edge": arguments.edge, "cloud": arguments.cloud})
        job = read_any_job(arguments.job, arguments.overrides) if arguments.job else None
    else:
        job = open_job(arguments.job, arguments.overrides, arguments.db, tell)
    context = Context(arguments.db, tell)
    return prepare(context, job, options, arguments.cache_mode, arguments.output, arguments.table)


def _next_step(result: TuneResult) -> str:
    if (file := result.policy_file) is None:
        return "Add -o DIR to write this policy."
    if result.inputs is None:
        return f"Wrote {file}, which has only the router. Add a dataset and both sides, or give `tune` a JOB too."
    return f"Wrote {file}. To serve it: cloudedge-console serve {shlex.quote(str(file))}"
