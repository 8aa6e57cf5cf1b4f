"""Watches the latest requests for drift, with the tests that `drift` puts to a record."""

from collections import deque

from console.config.tuned_on import Expectation
from console.drift.comparison import WINDOW, compare
from console.drift.expectation import NO_FIGURES
from console.drift.observation import Observation
from console.events import Emit, Warned
from console.telemetry.drift import Drift

NOT_WATCHED = Drift("no-figures", f"This policy {NO_FIGURES}")
# A check takes a few milliseconds. At this rate it delays too few requests to move their p95.
_CHECK_EVERY = 100


class DriftWatch:
    """For one policy. It keeps about a megabyte, and no text."""

    def __init__(self, expected: Expectation, emit: Emit) -> None:
        self.expected, self._emit = expected, emit
        self._window: deque[Observation] = deque(maxlen=WINDOW)
        self._drift = compare(expected, [], [])
        self._added = self._checked_at = 0
        self._drifted_at: int | None = None

    def add(self, observation: Observation) -> None:
        self._window.append(observation)
        self._added += 1
        if self._added - self._checked_at >= _CHECK_EVERY:
            self.check()

    def check(self) -> Drift:
        if self._checked_at < self._added:
            window, self._checked_at = list(self._window), self._added
            self._drift = compare(self.expected, window, window)
            if self._drift.drifted:
                self._warn_once()
        return self._drift

    def _warn_once(self) -> None:
        """Traffic that hovers at a limit is one drift. A new one begins only after a whole window without."""
        if self._drifted_at is None or self._added - self._drifted_at > WINDOW:
            self._emit(Warned(" ".join([self._drift.sentence, *self._drift.findings])))
        self._drifted_at = self._added
