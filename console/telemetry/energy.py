"""The energy that GPUs draw, shared evenly at each moment among the requests in flight."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from console.telemetry.gpu import GpuMonitor

_SAMPLE_EVERY_S = 0.1


class EnergyMeter:
    """It counts all that the boards draw, idle power and other programs' work included."""

    def __init__(
        self, power_w: Callable[[], float | None], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._power_w, self._clock = power_w, clock
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._watts, self._at = power_w(), clock()
        self._in_flight = self._gaps = 0
        self._each_j = 0.0
        """What a request would have used, had it been in flight from the start."""

    def start(self) -> None:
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
        before, self._at = self._at, self._clock()
        if self._watts is None:
            self._gaps += 1
        elif self._in_flight:
            self._each_j += self._watts * (self._at - before) / self._in_flight
        return self._each_j, self._gaps


def meter_for(devices: frozenset[str], gpus: GpuMonitor | None = None) -> EnergyMeter | None:
    """None unless every one of torch's devices is a GPU that can be found in NVML, and gives its power."""
    if not devices or not all(name.startswith("cuda:") for name in devices):
        return None
    monitor = gpus or GpuMonitor()
    visible = _visible(monitor)
    numbers = [int(name.removeprefix("cuda:")) for name in devices]
    indices = [
        index for number in numbers if number < len(visible) and (index := visible[number]) is not None
    ]

    def power_w() -> float | None:
        readings = [watts for index in indices if (watts := monitor.power_w(index)) is not None]
        return sum(readings) if len(readings) == len(numbers) else None

    return None if power_w() is None else EnergyMeter(power_w)


def _visible(gpus: GpuMonitor) -> list[int | None]:
    """NVML's index for each of CUDA's. NVML counts along the bus, and CUDA puts faster models first."""
    readings = gpus.read()
    same_order = os.environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID" or len({r.name for r in readings}) == 1
    numbered = {str(reading.index): reading.index for reading in readings} if same_order else {}
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return list(numbered.values())

    def find(entry: str) -> int | None:
        by_uuid = (
            r.index for r in readings if entry.startswith("GPU-") and gpus.uuid(r.index).startswith(entry)
        )
        return numbered.get(entry, next(by_uuid, None))

    return [find(entry.strip()) for entry in listed.split(",")]
