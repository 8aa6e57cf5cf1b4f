"""Runs a task other than a benchmark in a worker, and reads its events."""

import threading
from collections.abc import Callable, Iterator

from console.events import Event, RunFinished, decode
from console.launch.process import WorkerProcess, start_worker
from console.tasks import ReportingTask


def events_of(
    task: ReportingTask,
    stop: threading.Event,
    on_start: Callable[[WorkerProcess], object] = lambda worker: None,
) -> Iterator[Event]:
    """The last is a `RunFinished`, whatever the worker does."""
    end = None
    with start_worker(task, task.log, task.patience_s) as worker:
        on_start(worker)
        for event in map(decode, worker.lines(stop)):
            if isinstance(event, RunFinished):
                end = event
            else:
                yield event
    died = RunFinished("failed", f"the worker {worker.how_it_ended()}. Finished answers are kept.")
    yield end or (RunFinished("stopped") if stop.is_set() else died)
