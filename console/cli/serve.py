"""`cloudedge-console serve`: a policy as an OpenAI-compatible endpoint."""

import json
import shlex
from argparse import Namespace

from console.cli.following import exit_code, follow_operation
from console.cli.printing import tell
from console.cli.progress import loading_line
from console.config.job import by_role
from console.events import BackendReady, Event, Listening, Warned
from console.operations.base import Context
from console.operations.serve import prepare
from console.planning.job_files import read_any_job


def run(arguments: Namespace) -> int:
    policy = read_any_job(arguments.job, arguments.overrides)
    operation = prepare(Context(arguments.db), policy, arguments.host, arguments.port)
    job, sides = operation.task.job, by_role(operation.task.sides)

    def show(event: Event) -> None:
        match event:
            case Warned():
                tell(event.message, "WARNING")
            case Listening(url=url):
                as_json = json.dumps({"url": url, "model": job.name})
                print(as_json if arguments.json else f"Serving {job.router.label} at {url}", flush=True)
                tell(f"Ctrl-C stops it. To watch it: cloudedge-console --attach {shlex.quote(url)}")
            case _ if line := loading_line(event, sides):
                tell(line)
        if isinstance(event, BackendReady):
            tell(f"{event.side}: {sides[event.side].model}: {event.conditions}")

    return exit_code(follow_operation(operation, arguments.debug, show))
