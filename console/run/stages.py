"""One side's way through a run: its phases with their times, and its pace."""

import time
from collections import deque

from console.events import Phase

_LATENCIES_KEPT = 120
_LEAST_PACE_S = 2.0


class Stages:
    def __init__(self) -> None:
        self.current: Phase = "load"
        self.share: float | None = None
        """Of a download."""
        self.spent_s: dict[Phase, float] = {}
        """In the phases that it has left."""
        self.latencies_s: deque[float] = deque(maxlen=_LATENCIES_KEPT)
        """Of its latest fresh answers."""
        self._since = self._answered_at = time.monotonic()

    @property
    def generating(self) -> bool:
        return self.current == "generate"

    def enter(self, phase: Phase, share: float | None) -> None:
        self.share = share
        if phase != self.current:
            now = time.monotonic()
            self.spent_s[self.current] = self.spent_s.get(self.current, 0.0) + now - self._since
            self.current, self._since = phase, now

    def answered(self, latency_s: float) -> None:
        self.latencies_s.append(latency_s)
        self._answered_at = time.monotonic()

    def left_s(self, generated: int, expected: int) -> float | None:
        """Of the current phase. Loading has no measure of progress, and so none."""
        if self.generating:
            done, passed_s = generated / max(expected, generated, 1), self._answered_at - self._since
        else:
            done, passed_s = self.share or 0.0, time.monotonic() - self._since
        return passed_s * (1 - done) / done if 0 < done < 1 and passed_s >= _LEAST_PACE_S else None
