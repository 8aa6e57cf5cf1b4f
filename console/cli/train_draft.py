"""`cloudedge-console train-draft`: makes an EAGLE or Medusa head for a job's model, on the job's prompts."""

import json
import sys
from argparse import Namespace

from console.cli import printing
from console.cli.following import follow
from console.run.opening import read_any_job
from console.run.training import head_text, plan_training
from console.store.database import Store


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
        printing.say(printing.terminal(sys.stdout), head_text(followed.report, document, arguments.side))
    if followed.status == "stopped":
        head = "The head is as far as it got" if followed.report else "No new head was written"
        printing.say(err, f"Stopped. {head}. Finished replies are kept, and the same command reuses them.")
    return followed.exit_code
