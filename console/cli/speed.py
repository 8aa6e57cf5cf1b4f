"""`cloudedge-console speed`: the same prompts with no speculation and with each method, and which to use."""

import json
import sys
from argparse import Namespace
from typing import Any

from pydantic import TypeAdapter
from rich.console import Console

from console.analysis.speed import FEWEST_GROUPS, MethodSpeed, SpeedReport
from console.cli import exits, printing
from console.cli.following import follow
from console.config.yaml_text import inline
from console.run.opening import read_any_job
from console.run.probe import Prober
from console.run.speed import plan_speed
from console.run.tables import Rows
from console.text import NOT_AVAILABLE, counted, duration, percent, rate


def run(arguments: Namespace) -> int:
    document = read_any_job(arguments.job, arguments.overrides)
    plan = plan_speed(document, arguments.side, arguments.drafts, arguments.questions, arguments.db, Prober())
    settings, err = plan.task.settings, printing.terminal(sys.stderr)
    printing.say(
        err,
        f"{settings.model} on {settings.backend}: {counted(len(plan.task.questions), 'prompt')}, "
        f"{settings.concurrency} at a time, up to {counted(settings.max_tokens, 'token')} each",
    )
    followed = follow(plan.task, plan.warnings, err, arguments.debug)
    report = TypeAdapter(SpeedReport).validate_python(followed.report) if followed.report else None
    tried = {method.speculation["method"] for method in report.methods} if report else set()
    tried |= {name.split()[0] for name in report.failed} if report else set()
    not_tried = {name: reason for name, reason in plan.not_tried.items() if name not in tried}
    setting = (
        next((one.speculation for one in report.methods if one.name == report.use), None) if report else None
    )
    if arguments.json:
        print(json.dumps(followed.json() | {"setting": setting, "not_tried": not_tried}, indent=2))
    elif report and report.methods:
        _print(printing.terminal(sys.stdout), report, not_tried, arguments.side, settings.backend, setting)
    for name, reason in report.failed.items() if report else ():
        printing.say(err, f"{name}: {reason}", "error")
    return followed.exit_code or (
        exits.FAILED if not report or report.failed or not report.methods else exits.DONE
    )


def _print(
    out: Console,
    report: SpeedReport,
    not_tried: dict[str, str],
    side: str,
    backend: str,
    setting: dict[str, Any] | None,
) -> None:
    columns = ["method", ">tok/s", ">speed-up [95%]", ">tok/pass", ">accepted", ">first token", ">same text"]
    rows = [_row(method, report.questions) for method in report.methods]
    printing.print_table(out, "Speed, prompts included", Rows(columns, rows))
    for method in (method for method in report.methods if method.window_share is not None):
        printing.say(
            out, f"{method.name} carried its window in {percent(method.window_share, 0)} of its passes."
        )
    for name, reason in not_tried.items():
        printing.say(out, f"{name} was not tried: {reason}")
    if any(method.identical < report.questions for method in report.methods):
        printing.say(
            out, "Some text differs: a wider pass can round a near-tie the other way, and vLLM samples anew."
        )
    out.print()
    if setting is None:
        printing.say(
            out,
            f"Too few prompts to choose: an interval needs {FEWEST_GROUPS} batches. Give it more questions.",
        )
        return
    verdict = "No method is surely faster than none." if report.use == "none" else f"Use {report.use}."
    printing.say(
        out, f"{verdict} In the job, under {side}:\n  backend: {backend}\n  speculation: {inline(setting)}"
    )


def _row(method: MethodSpeed, questions: int) -> list[str]:
    interval = " [{:.2f}, {:.2f}]".format(*method.speedup_ci) if method.speedup_ci else ""
    return [
        method.name,
        rate(method.tokens_per_s),
        f"{method.speedup:.2f}x{interval}",
        NOT_AVAILABLE if method.tokens_per_pass is None else f"{method.tokens_per_pass:.2f}",
        percent(method.acceptance, 0),
        duration(method.ttft_s),
        f"{method.identical}/{questions}",
    ]
