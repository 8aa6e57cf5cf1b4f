"""`cloudedge-console --batch`: plans a job and runs it without a screen."""

import json
import sys
from argparse import Namespace
from pathlib import Path

from console.cli import exits, printing
from console.cli.json_output import plan_json, results_json
from console.cli.progress import Progress
from console.cli.signals import stopping_on_signals
from console.config.saving import save_job
from console.errors import InputError, OperatorError
from console.run.opening import open_job
from console.run.outcomes import check_outcomes_path, write_outcomes
from console.run.plan import Plan, make_plan
from console.run.session import Session
from console.run.state import SweepState
from console.store.database import Store


def run(arguments: Namespace) -> int:
    document = open_job(arguments.job, arguments.overrides, arguments.db, printing.tell)
    if arguments.save:
        save_job(document, arguments.save.expanduser())
        printing.tell(f"Saved the job as {arguments.save}.")
        return exits.DONE
    with Store(arguments.db, create=False) as store:
        plan = make_plan(document, store, arguments.cache_mode, tell=printing.tell)
    if arguments.outcomes:
        inputs = [arguments.db, document.path, *(Path(run.job.dataset.path) for run in plan.runs)]
        check_outcomes_path(arguments.outcomes, inputs)
    show_plan(plan, arguments)
    if arguments.dry_run:
        return exits.FAILED if any(run.obstacle for run in plan.runs) else exits.DONE
    state, code = carry_out(plan, arguments)
    if arguments.outcomes and state.started:
        try:
            write_outcomes(arguments.outcomes, state, arguments.db)
        except OperatorError as error:
            printing.say(printing.terminal(sys.stderr), str(error), "error")
            code = code or exits.FAILED
    if arguments.json:
        print(json.dumps(results_json(state), indent=2))
    else:
        printing.print_results(state, printing.terminal(sys.stdout))
    return code


def show_plan(plan: Plan, arguments: Namespace) -> None:
    """Raises if none of it can start."""
    out, err = printing.terminal(sys.stdout), printing.terminal(sys.stderr)
    printing.print_plan(plan, out if arguments.dry_run and not arguments.json else err, err)
    if arguments.dry_run and arguments.json:
        print(json.dumps(plan_json(plan), indent=2))
    if all(run.obstacle for run in plan.runs):
        raise InputError("\n".join(dict.fromkeys(str(run.obstacle) for run in plan.runs)))


def carry_out(plan: Plan, arguments: Namespace) -> tuple[SweepState, int]:
    """With its progress on stderr. Returns the exit code too."""
    err = printing.terminal(sys.stderr)
    state, session = SweepState(plan), Session(plan, arguments.db)
    progress, failed = Progress(state, err, arguments.db, arguments.debug), False
    try:
        with stopping_on_signals(session.stop), progress.showing():
            for event in session.events():
                state.apply(event)
                progress.show(event)
    except OperatorError as error:
        if not state.started:
            raise
        # What did finish is still reported.
        printing.say(err, str(error), "error")
        failed = True
    if session.stopping or any(run.status == "stopped" and not run.error for run in state.runs):
        printing.say(err, "Stopped. Finished answers are kept, and the same command resumes.")
        return state, exits.INTERRUPTED
    clean = all(run.status == "done" and not run.summary.counts["error"] for run in state.runs)
    return state, exits.DONE if clean and not failed else exits.FAILED
