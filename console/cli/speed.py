"""`cloudedge-console speed`: the same prompts with no speculation and with each method, and which to use."""

import json
import sys
from argparse import Namespace

from pydantic import TypeAdapter

from console.analysis.speed import SpeedReport
from console.cli import exits, printing
from console.cli.following import follow
from console.run import speed_tables
from console.run.opening import read_any_job
from console.run.probe import Prober
from console.run.speed import plan_speed


def run(arguments: Namespace) -> int:
    document = read_any_job(arguments.job, arguments.overrides)
    plan = plan_speed(document, arguments.side, arguments.drafts, arguments.questions, arguments.db, Prober())
    err = printing.terminal(sys.stderr)
    printing.say(err, plan.described)
    followed = follow(plan.task, plan.warnings, err, arguments.debug)
    report = TypeAdapter(SpeedReport).validate_python(followed.report) if followed.report else None
    not_tried, setting = speed_tables.not_tried(plan, report), speed_tables.setting(report)
    if arguments.json:
        print(json.dumps(followed.json() | {"setting": setting, "not_tried": not_tried}, indent=2))
    elif report and report.methods:
        printing.print_parts(printing.terminal(sys.stdout), speed_tables.parts(plan, report))
    for name, reason in report.failed.items() if report else ():
        printing.say(err, f"{name}: {reason}", "error")
    return followed.exit_code or (
        exits.FAILED if not report or report.failed or not report.methods else exits.DONE
    )
