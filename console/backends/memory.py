"""Reads the peak memory of a model, whether it is in the worker itself or in processes of its own."""

import os
from collections.abc import Iterable
from weakref import WeakSet

from console.peak_memory import PeakMemory
from console.telemetry.gpu import GpuMonitor
from console.telemetry.memory import peak_resident_bytes, reset_own_peak

_in_this_process: WeakSet["WorkerMemory"] = WeakSet()


class WorkerMemory:
    """One model's use of the worker's process. The system counts by process, so two models share a figure."""

    def __init__(self, device: str = "cpu") -> None:
        self._device = device
        _in_this_process.add(self)

    def start(self) -> None:
        """Call it just before loading, so that neither a download nor a router's classifier counts."""
        if not self._others:
            reset_own_peak()
        if self._device.startswith("cuda") and self._device not in self._others:
            import torch

            torch.cuda.init()
            torch.cuda.reset_peak_memory_stats(self._device)

    def peak(self, with_processes: Iterable[int] = ()) -> PeakMemory | None:
        if self._device.startswith("cuda"):
            import torch

            held_bytes = torch.cuda.max_memory_reserved(self._device)
            return PeakMemory(held_bytes, "gpu", self._device in self._others)
        if self._device != "cpu":
            return None  # What Apple's GPU holds is in no high-water mark that we can read.
        found = peak_resident_bytes({os.getpid(), *with_processes})
        return None if found is None else PeakMemory(found, "ram", bool(self._others))

    def close(self) -> None:
        _in_this_process.discard(self)

    @property
    def _others(self) -> set[str]:
        """The devices of the other models in this process."""
        return {other._device for other in _in_this_process if other is not self}


def server_peak(pid: int, gpus: GpuMonitor | None = None) -> PeakMemory | None:
    """Of a server's own process, or with `gpus`, of what it holds on them.

    The driver keeps no high-water mark, so that figure is right only for a server that gives no memory back.
    """
    if gpus is None:
        found = peak_resident_bytes([pid])
    else:
        found = sum(gpus.memory_by_process(gpu.index).get(pid, 0) for gpu in gpus.read())
    return PeakMemory(found, "gpu" if gpus else "ram") if found else None
