"""Decides by measurement whether to draft the next round while the last one is on its way.

A draft that was made ahead is of use only if the cloud accepts just what the edge expected. Then it saves the
drafting time. It always costs the cloud some speed if the two share a processor, and a lost bet takes a moment to
give up.
"""

from collections import deque
from statistics import fmean, median

_LEAST_ROUNDS = 8
_REMEMBERED = 128
_TRIAL_EVERY = 12


class AheadTrial:
    def __init__(self) -> None:
        self._slowness: dict[bool, deque[float]] = {on: deque(maxlen=_REMEMBERED) for on in (False, True)}
        """The cloud's time for a round, over what its table of costs says, with and without drafting ahead."""
        self._saved_s: deque[float] = deque(maxlen=_REMEMBERED)
        self._expected_s: deque[float] = deque(maxlen=_REMEMBERED)
        self._rounds = 0

    def wanted(self) -> bool:
        """For the next round. The way that is losing is still tried now and then, since conditions change."""
        self._rounds += 1
        if min(map(len, self._slowness.values())) < _LEAST_ROUNDS:
            return self._rounds % 2 == 0
        return self.pays != (self._rounds % _TRIAL_EVERY == 0)

    def note(self, ahead: bool, cloud_s: float, expected_s: float, saved_s: float) -> None:
        """`saved_s` is the next draft's own time, less the time that the reply waited for it."""
        self._slowness[ahead].append(cloud_s / expected_s)
        self._expected_s.append(expected_s)
        if ahead:
            self._saved_s.append(saved_s)

    @property
    def pays(self) -> bool:
        slowed = max(median(self._slowness[True]) - median(self._slowness[False]), 0)
        return fmean(self._saved_s) > slowed * fmean(self._expected_s)
