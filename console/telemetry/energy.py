"""The energy that GPUs draw, shared evenly at each moment among the requests in flight."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from console.telemetry.gpu import GpuMonitor

_SAMPLE_EVERY_S = 0.1


class EnergyMeter:
    """It counts all that the boards draw, idle power and other programs' work included."""

    def __init__(
        self,
        power_w: Callable[[], float | None],
        clock: Callable[[], float] = time.monotonic,
        counter_j: Callable[[], float | None] | None = None,
    ) -> None:
        """`counter_j` reads the boards' own running total. Without one the power is sampled, which is coarser,
        because most GPUs since Ampere report their power as an average over the last second.
        """
        self._power_w, self._clock, self._counter_j = power_w, clock, counter_j
        self._counted_j = counter_j() if counter_j else None
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._watts, self._at = power_w(), clock()
        self._in_flight = self._gaps = 0
        self._each_j = 0.0
        """What a request would have used, had it been in flight from the start."""

    def start(self) -> None:
        if self._counter_j is None:
            threading.Thread(target=self._sample_regularly, name="energy", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    @contextmanager
    def request(self) -> Iterator[Callable[[], float | None]]:
        """Yields a function that gives the request's joules so far, or None if a reading has failed."""
        with self._lock:
            start_j, gaps = self._advance()
            self._in_flight += 1

        def joules() -> float | None:
            with self._lock:
                now_j, gaps_now = self._advance()
            return now_j - start_j if gaps_now == gaps else None

        try:
            yield joules
        finally:
            with self._lock:
                self._advance()
                self._in_flight -= 1

    def sample(self) -> None:
        watts = self._power_w()
        with self._lock:
            self._advance()
            self._watts = watts

    def _sample_regularly(self) -> None:
        while not self._closed.wait(_SAMPLE_EVERY_S):
            self.sample()

    def _advance(self) -> tuple[float, int]:
        if (used_j := self._used_since_last_j()) is None:
            self._gaps += 1
        elif self._in_flight:
            self._each_j += used_j / self._in_flight
        return self._each_j, self._gaps

    def _used_since_last_j(self) -> float | None:
        if self._counter_j is None:
            before, self._at = self._at, self._clock()
            return None if self._watts is None else self._watts * (self._at - before)
        before_j, self._counted_j = self._counted_j, self._counter_j()
        # The counter starts again when the driver is reloaded.
        if before_j is None or self._counted_j is None or self._counted_j < before_j:
            return None
        return self._counted_j - before_j


def meter_for(devices: frozenset[str], gpus: GpuMonitor | None = None) -> EnergyMeter | None:
    """None unless every one of torch's devices is a GPU that can be found in NVML, and can be measured."""
    if not devices or not all(name.startswith("cuda:") for name in devices):
        return None
    monitor = gpus or GpuMonitor()
    indices = [gpu.index for gpu in monitor.read() if gpu.device in devices]

    def total(read: Callable[[int], float | None]) -> float | None:
        readings = [value for index in indices if (value := read(index)) is not None]
        return sum(readings) if len(readings) == len(devices) else None

    power_w, counter_j = partial(total, monitor.power_w), partial(total, monitor.energy_j)
    if counter_j() is not None:
        return EnergyMeter(power_w, counter_j=counter_j)
    return None if power_w() is None else EnergyMeter(power_w)
