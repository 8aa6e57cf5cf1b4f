"""`cloudedge-console train-draft`: makes an EAGLE or Medusa head for a job's model, on the job's prompts."""

import json
import sys
from argparse import Namespace
from typing import Any

from console.cli import printing
from console.cli.following import follow
from console.config.document import JobDocument
from console.config.yaml_text import inline
from console.run.opening import read_any_job
from console.run.training import plan_training
from console.store.database import Store
from console.text import counted, percent


def run(arguments: Namespace) -> int:
    document = read_any_job(arguments.job, arguments.overrides)
    with Store(arguments.db, create=False) as store:
        plan = plan_training(
            document, arguments.side, arguments.method, arguments.output, arguments.minutes, store
        )
    task, err = plan.task, printing.terminal(sys.stderr)
    printing.say(
        err,
        f"Training {task.kind} for {task.settings.model}, in {task.minutes:g} minutes at most. About half "
        f"goes to replies: {plan.side.cached:,} are cached, and {plan.side.to_generate:,} can be generated.",
    )
    followed = follow(task, plan.warnings, err, arguments.debug)
    if arguments.json:
        print(json.dumps(followed.json(), indent=2))
    elif followed.report:
        printing.say(printing.terminal(sys.stdout), _described(followed.report, document, arguments.side))
    if followed.status == "stopped":
        head = "The head is as far as it got" if followed.report else "No new head was written"
        printing.say(err, f"Stopped. {head}. Finished replies are kept, and the same command reuses them.")
    return followed.exit_code


def _described(report: dict[str, Any], document: JobDocument, side: str) -> str:
    replies, held_out = report["replies"], report["held_out"]
    setting = {"method": report["method"].removesuffix("3"), "draft_model": report["folder"]}
    acceptance = ", ".join(percent(share, 0) for share in held_out["acceptance"])
    options = ["--draft", report["folder"], *(["--side", side] if side != "edge" else [])]
    return (
        f"Wrote {report['folder']} after {report['minutes']:.1f} minutes: {report['epochs']:.1f} epochs over "
        f"{counted(report['tokens'], 'token')} of {counted(replies['trained_on'], 'question')}.\n"
        f"On {counted(replies['held_out'], 'held-out question')}, its first, second and third guesses were "
        f"accepted {acceptance} of the time: "
        f"{held_out['tokens_per_pass']:.2f} tokens a pass as a chain of three.\n"
        f"To use it, under {side}, with backend: huggingface or vllm:\n  speculation: {inline(setting)}\n"
        f"To see whether it pays:\n  {document.command('speed', *options)}"
    )
