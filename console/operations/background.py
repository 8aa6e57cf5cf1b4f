"""An operation on a thread of its own, for a front end that must keep drawing."""

import queue
import threading
import time
from collections import deque
from typing import Generic

from console.errors import message_of
from console.events import Event, Progressed
from console.operations.base import AnyResult, Operation, Result
from console.records import SIDES, Side
from console.run.state import SweepState

_SAMPLE_EVERY_S = 1.0
_SMOOTHING_SAMPLES = 3
_HISTORY_SAMPLES = 120


class BackgroundOperation(Generic[AnyResult]):
    """The operation's state changes only inside `poll`, so its reader needs no lock."""

    def __init__(self, operation: Operation[AnyResult]) -> None:
        self.operation, self.over = operation, False
        self.progress: Progressed | None = None
        self.tokens_per_s: dict[Side, deque[float]] = {side: deque(maxlen=_HISTORY_SAMPLES) for side in SIDES}
        """Fresh tokens only, a sample a second, from each side's first token on."""
        self._samples = deque([(time.monotonic(), dict.fromkeys(SIDES, 0))], maxlen=_SMOOTHING_SAMPLES)
        self._events: queue.SimpleQueue[Event | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._run, name="operation", daemon=True)
        self._thread.start()

    @property
    def state(self) -> SweepState:
        assert self.operation.state, "only an operation with a plan has runs"
        return self.operation.state

    def _run(self) -> None:
        try:
            for event in self.operation.work():
                self._events.put(event)
        except Exception as error:
            self.operation.error = message_of(error)
        finally:
            self._events.put(None)

    def poll(self) -> None:
        for _ in range(self._events.qsize()):
            if (event := self._events.get()) is None:
                self.over = True
            else:
                self.operation.apply(event)
                self.progress = event if isinstance(event, Progressed) else self.progress
        if self.operation.state:
            self._sample()

    def _sample(self) -> None:
        now = time.monotonic()
        if now - self._samples[-1][0] < _SAMPLE_EVERY_S:
            return
        totals = {side: sum(run.fresh_tokens[side] for run in self.state.runs) for side in SIDES}
        then, before = self._samples[0]
        for side in (side for side in SIDES if totals[side]):
            self.tokens_per_s[side].append((totals[side] - before[side]) / (now - then))
        self._samples.append((now, totals))

    def close(self) -> None:
        """Stops the worker and waits until it has gone."""
        if not self.over:
            self.operation.stop()
        self._thread.join()


Running = BackgroundOperation[Result]
