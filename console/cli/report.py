"""`cloudedge-console report`: the leaderboard over stored runs, two of them compared, and files to pass on."""

from argparse import Namespace

from console.cli import exits
from console.cli.printing import print_result, tell
from console.config.tuning import WhatIf
from console.operations.report import report_runs
from console.views.report import report_parts
from console.views.report_files import write_report_files


def run(arguments: Namespace) -> int:
    report = report_runs(arguments.db, arguments.runs, WhatIf.of(vars(arguments)))
    markdown = getattr(arguments, "markdown", None)  # A caller from release 0.1.0 has no such flag.
    write_report_files(report, arguments.csv, arguments.html, arguments.answers, markdown)
    for file in filter(None, (arguments.csv, arguments.html, markdown)):
        tell(f"Wrote {file}")
    print_result(report, arguments.json, lambda: report_parts(report))
    return exits.DONE
