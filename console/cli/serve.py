"""`cloudedge-console serve`: a policy as an OpenAI-compatible endpoint."""

import json
import shlex
import sys
import threading
from argparse import Namespace

from console.cli import exits, printing
from console.cli.following import show_failure
from console.cli.signals import stopping_on_signals
from console.events import BackendReady, PhaseChanged, Reported, RouterReady, RunFinished, Warned
from console.run.errand import task_events
from console.run.opening import read_any_job
from console.run.serving import plan_serving
from console.run.tables import in_effect_text


def run(arguments: Namespace) -> int:
    document = read_any_job(arguments.job, arguments.overrides)
    task, warnings = plan_serving(document, arguments.host, arguments.port, arguments.db)
    err, stop, served = printing.terminal(sys.stderr), threading.Event(), False
    for warning in warnings:
        printing.say(err, warning, "WARNING")
    with stopping_on_signals(stop.set):
        for event in task_events(task, stop):
            match event:
                case PhaseChanged(phase="download", share=None):
                    printing.tell(f"{event.side}: downloading {task.sides[event.side].model}, this once")
                case BackendReady():
                    ready = in_effect_text(event.in_effect) or str(event.conditions)
                    printing.tell(f"{event.side}: {task.sides[event.side].model}: {ready}")
                case RouterReady():
                    printing.tell(f"router: {in_effect_text(event.in_effect)}")
                case Warned():
                    printing.say(err, event.message, "WARNING")
                case Reported():
                    served, url = True, event.report["url"]
                    told = (
                        json.dumps({"url": url, "model": task.job.name})
                        if arguments.json
                        else f"Serving {task.job.router.label} at {url}"
                    )
                    print(told, flush=True)
                    printing.tell(
                        f"Ctrl-C stops it. To watch it: cloudedge-console --attach {shlex.quote(url)}"
                    )
                case RunFinished(error=str(error)):
                    show_failure(err, error, task.log, arguments.debug)
                    return exits.FAILED
    return exits.DONE if served else exits.INTERRUPTED
