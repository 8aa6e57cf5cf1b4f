"""`cloudedge-console check-judge`: a run's judge against the operator's own verdicts."""

import shlex
from argparse import Namespace

from console.cli import exits
from console.cli.arguments import PROGRAM
from console.cli.printing import print_result, tell
from console.operations.check_judge import CheckResult, check_judge
from console.store.location import store_flags
from console.text import counted
from console.views.judge_check import check_parts, check_title, imported_text
from console.views.table import Part
from console.views.verdict_sheet import write_sheet

_HOW_TO_START = "To give verdicts, press j on the console's Results screen, or add --export sheet.csv."


def run(arguments: Namespace) -> int:
    result = check_judge(arguments.db, arguments.run, arguments.verdicts)
    for warning in result.warnings:
        tell(warning, "WARNING")
    if result.imported:
        tell(imported_text(result.imported))
    if arguments.export:
        count = counted(write_sheet(arguments.export, result, arguments.pairs), "pair")
        store = store_flags(arguments.db)
        command = [PROGRAM, "check-judge", result.run, "--verdicts", arguments.export, *store]
        tell(f"Wrote {count} to {arguments.export}. Put A, B or tie in the column verdict, and then run:")
        tell(f"  {shlex.join(map(str, command))}")
    print_result(result, arguments.json, lambda: [] if arguments.export else _parts(result))
    return exits.DONE


def _parts(result: CheckResult) -> list[Part]:
    check = result.check
    advice = [_HOW_TO_START] if check.waiting and not check.agreement.verdicts else []
    return [check_title(result), *check_parts(check), "", check.sentence, *advice]
