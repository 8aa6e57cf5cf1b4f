"""Masks private text in what a worker says, since a server's error or a traceback may quote a request."""

import logging
from dataclasses import replace

from console.config.job import Job
from console.events import Emit, Event, Retrying, RunFinished, Warned
from console.privacy.create import detector_for


def mask_output(job: Job, emit: Emit) -> Emit:
    """Masks this process's log from now on. It returns `emit`, with the messages of its events masked."""
    if not (detector := detector_for(job.rules)):
        return emit
    mask = detector.masked

    class Masking(logging.Formatter):
        def __init__(self, inner: logging.Formatter) -> None:
            super().__init__()
            self._inner = inner

        def format(self, record: logging.LogRecord) -> str:
            return mask(self._inner.format(record))

    for handler in logging.getLogger().handlers:
        handler.setFormatter(Masking(handler.formatter or logging.Formatter()))

    def masking(event: Event) -> None:
        match event:
            case Warned():
                event = replace(event, message=mask(event.message))
            case Retrying():
                event = replace(event, reason=mask(event.reason))
            case RunFinished():
                event = replace(event, error=mask(event.error))
        emit(event)

    return masking
