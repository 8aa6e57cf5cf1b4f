"""Runs a task other than a benchmark in a worker, and reads its events."""

import threading
from collections.abc import Iterator

from console.errors import StoreError
from console.events import Event, RunFinished, decode
from console.run.process import WorkerProcess
from console.tasks import SpeedTask, TrainTask


def task_events(task: SpeedTask | TrainTask, stop: threading.Event) -> Iterator[Event]:
    """The last is a `RunFinished`, whatever the worker does."""
    try:
        worker = WorkerProcess(task, task.log, task.patience_s)
    except OSError as error:
        raise StoreError(f"The worker cannot start: {error}. Check the store's folder and disk.") from error
    end = None
    with worker:
        for event in map(decode, worker.lines(stop)):
            if isinstance(event, RunFinished):
                end = event
            else:
                yield event
    died = RunFinished("failed", f"the worker {worker.how_it_ended()}. Finished answers are kept.")
    yield end or (RunFinished("stopped") if stop.is_set() else died)
