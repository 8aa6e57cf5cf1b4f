"""Masks private text in what a worker says, since a server's error or a traceback may quote a request."""

import logging
from collections.abc import Callable
from dataclasses import replace

from console.config.job import Job
from console.events import Emit, Event, Retrying, RunFinished, Warned
from console.privacy.create import detector_for


def mask_output(job: Job, emit: Emit) -> Emit:
    """Masks this process's log from now on. It returns `emit`, with the messages of its events masked."""
    return Masks(job, emit).emit if job.rules.private else emit


class Masks:
    """Masks this process's log from now on, and the messages of the events that go through its `emit`."""

    def __init__(self, job: Job, emit: Emit) -> None:
        self._emit = emit
        self.follow([job])
        for handler in logging.getLogger().handlers:
            handler.setFormatter(_Masking(handler.formatter or logging.Formatter(), self._masked))

    def follow(self, jobs: list[Job]) -> None:
        """After a reload, the old job's rules hold beside the new one's until its requests have ended."""
        self._detectors = [one for rules in {job.rules for job in jobs} if (one := detector_for(rules))]

    def _masked(self, text: str) -> str:
        for detector in self._detectors:
            text = detector.masked(text)
        return text

    def emit(self, event: Event) -> None:
        match event:
            case Warned():
                event = replace(event, message=self._masked(event.message))
            case Retrying():
                event = replace(event, reason=self._masked(event.reason))
            case RunFinished(error=str(error)):
                event = replace(event, error=self._masked(error))
        self._emit(event)


class _Masking(logging.Formatter):
    def __init__(self, inner: logging.Formatter, mask: Callable[[str], str]) -> None:
        super().__init__()
        self._inner, self._mask = inner, mask

    def format(self, record: logging.LogRecord) -> str:
        return self._mask(self._inner.format(record))
