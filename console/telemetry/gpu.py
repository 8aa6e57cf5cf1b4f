"""NVIDIA GPU readings through NVML. A reading that the device does not give is None, never 0."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import pynvml

from console.telemetry.cuda_devices import in_cuda_order


@dataclass(frozen=True)
class GpuReading:
    index: int
    name: str
    utilisation: float | None = None
    """0 to 1."""
    memory_used_bytes: int | None = None
    memory_total_bytes: int | None = None
    power_w: float | None = None
    temperature_c: int | None = None
    lost: bool = False
    """The device has stopped answering."""
    device: str | None = field(default=None, compare=False)
    """What torch and a job call it, such as `cuda:0`. None if it is hidden, or if that is not known."""
    hidden: bool = field(default=False, compare=False)
    """CUDA_VISIBLE_DEVICES keeps our models off it."""


class GpuMonitor:
    """Starts NVML on first use. `absent` says why there is nothing to read."""

    def __init__(self, nvml: Any = pynvml) -> None:
        self._nvml = nvml
        self._count: int | None = None
        self._names: dict[int, str] = {}
        self._cuda_order: list[int] | None = None
        self.absent: str | None = None

    def read(self) -> list[GpuReading]:
        if self._count is None:
            self._count = self._start()
            self._cuda_order = self._find_cuda_order(self._count) if self._count else None
        return [self._placed(self._read_device(index)) for index in range(self._count)]

    def power_w(self, index: int) -> float | None:
        power_mw = self._ask("PowerUsage", index)
        return None if power_mw is None else power_mw / 1000

    def energy_j(self, index: int) -> float | None:
        """All that the board has used since the driver was loaded. GPUs before Volta do not count it."""
        energy_mj = self._ask("TotalEnergyConsumption", index)
        return None if energy_mj is None else energy_mj / 1000

    def uuid(self, index: int) -> str:
        return self._ask("UUID", index) or ""

    def memory_by_process(self, index: int) -> dict[int, int]:
        """Bytes by process id, 0 where the driver lists a process and not its memory."""
        return {one.pid: one.usedGpuMemory or 0 for one in self._ask("ComputeRunningProcesses", index) or ()}

    def use_by_process(self, index: int) -> dict[int, float] | None:
        """Each process's share of the GPU's time, over the last second."""
        samples = self._ask("ProcessUtilization", index, int((time.time() - 1) * 1e6))
        return None if samples is None else {one.pid: one.smUtil / 100 for one in samples}

    def _ask(self, reading: str, index: int, *arguments: Any) -> Any:
        try:
            handle = self._nvml.nvmlDeviceGetHandleByIndex(index)
            return getattr(self._nvml, f"nvmlDeviceGet{reading}")(handle, *arguments)
        except pynvml.NVMLError:
            return None

    def _start(self) -> int:
        try:
            self._nvml.nvmlInit()
            count = int(self._nvml.nvmlDeviceGetCount())
        except pynvml.NVMLError as error:
            no_driver = (pynvml.NVML_ERROR_LIBRARY_NOT_FOUND, pynvml.NVML_ERROR_DRIVER_NOT_LOADED)
            self.absent = "no NVIDIA driver" if error.value in no_driver else f"NVML: {error}"
            return 0
        if not count:
            self.absent = "the NVIDIA driver lists no device"
        return count

    def _find_cuda_order(self, count: int) -> list[int] | None:
        models = {self._ask("Name", index) for index in range(count)}
        return in_cuda_order([self.uuid(index) for index in range(count)], all_alike=len(models) == 1)

    def _placed(self, gpu: GpuReading) -> GpuReading:
        if self._cuda_order is None:
            return gpu
        if gpu.index not in self._cuda_order:
            return replace(gpu, hidden=True)
        return replace(gpu, device=f"cuda:{self._cuda_order.index(gpu.index)}")

    def _read_device(self, index: int) -> GpuReading:
        nvml = self._nvml
        try:
            handle = nvml.nvmlDeviceGetHandleByIndex(index)
            if index not in self._names:
                self._names[index] = _optional(nvml.nvmlDeviceGetName, handle) or "GPU"
            rates = _optional(nvml.nvmlDeviceGetUtilizationRates, handle)
            memory = _optional(nvml.nvmlDeviceGetMemoryInfo, handle)
            power_mw = _optional(nvml.nvmlDeviceGetPowerUsage, handle)
            temperature = _optional(nvml.nvmlDeviceGetTemperature, handle, pynvml.NVML_TEMPERATURE_GPU)
        except pynvml.NVMLError:
            return GpuReading(index, self._names.get(index, "GPU"), lost=True)
        return GpuReading(
            index,
            self._names[index],
            utilisation=None if rates is None else rates.gpu / 100,
            memory_used_bytes=None if memory is None else memory.used,
            memory_total_bytes=None if memory is None else memory.total,
            power_w=None if power_mw is None else power_mw / 1000,
            temperature_c=temperature,
        )


def _optional(query: Callable[..., Any], *arguments: Any) -> Any:
    """One reading, or None where the device lacks it. Only a lost device raises."""
    try:
        return query(*arguments)
    except pynvml.NVMLError as error:
        if error.value == pynvml.NVML_ERROR_GPU_IS_LOST:
            raise
        return None
