"""A session on a thread of its own, for a front end that must keep drawing."""

import queue
import threading
import time
from collections import deque
from pathlib import Path

from console.errors import OperatorError
from console.events import Event
from console.records import SIDES, Side
from console.run.plan import Plan
from console.run.session import Session
from console.run.state import SweepState

_SAMPLE_EVERY_S = 1.0
_SMOOTHING_SAMPLES = 3
_HISTORY_SAMPLES = 120


class BackgroundRun:
    """The state changes only inside `poll`, so its reader needs no lock."""

    def __init__(self, plan: Plan, store_path: Path) -> None:
        self.state = SweepState(plan)
        self.session = Session(plan, store_path)
        self.over = False
        self.error: str | None = None
        """What ended the whole sweep, as a store that cannot be written does."""
        self.tokens_per_s: dict[Side, deque[float]] = {side: deque(maxlen=_HISTORY_SAMPLES) for side in SIDES}
        """Fresh tokens only, a sample a second, from each side's first token on."""
        self._samples = deque([(time.monotonic(), dict.fromkeys(SIDES, 0))], maxlen=_SMOOTHING_SAMPLES)
        self._events: queue.SimpleQueue[Event | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._run, name="session", daemon=True)
        self._thread.start()

    def _run(self) -> None:
        try:
            for event in self.session.events():
                self._events.put(event)
        except Exception as error:
            known = isinstance(error, OperatorError)
            self.error = str(error) if known else f"unexpected {type(error).__name__}: {error}"
        finally:
            self._events.put(None)

    def poll(self) -> None:
        for _ in range(self._events.qsize()):
            if (event := self._events.get()) is None:
                self.over = True
            else:
                self.state.apply(event)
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
        self.session.stop()
        self._thread.join()
