"""The machine's readings: each GPU, the host and the worker."""

import asyncio

from textual.content import Content
from textual.widgets import Static

from console.telemetry.gpu import GpuMonitor, GpuReading
from console.telemetry.host import HostMonitor, HostReading
from console.text import NOT_AVAILABLE, percent, size
from console.tui.drawing import MUTED, bar, labelled, lines, literal

_LABEL = 7


class MachineCard(Static):
    def __init__(self, gpus: GpuMonitor | None = None) -> None:
        super().__init__()
        self._gpus = gpus or GpuMonitor()
        self._host = HostMonitor()

    async def read(self, worker_pid: int | None) -> None:
        # On a thread, because NVML can take seconds to answer for a busy or failing device.
        gpus, host = await asyncio.to_thread(lambda: (self._gpus.read(), self._host.read(worker_pid)))
        absent = [labelled("GPU", f"none ({self._gpus.absent})", _LABEL)] if self._gpus.absent else []
        self.update(lines(*absent, *(line for gpu in gpus for line in self._gpu(gpu)), *self._machine(host)))

    def _gauge(self, label: str, share: float | None, text: str) -> Content:
        width = max(self.size.width - _LABEL - 13, 3)
        return labelled(label, bar(share, width, "$text-secondary") + literal(f" {text}"), _LABEL)

    def _memory(self, label: str, used: int | None, total: int | None) -> Content:
        if used is None or not total:
            return self._gauge(label, None, NOT_AVAILABLE)
        return self._gauge(label, used / total, f"{used / 2**30:.1f}/{total / 2**30:.0f} GiB")

    def _gpu(self, gpu: GpuReading) -> list[Content]:
        label = f"GPU {gpu.index}"
        if gpu.lost:
            return [labelled(label, literal(f"lost: {gpu.name}", "bold $text-error"), _LABEL)]
        power = NOT_AVAILABLE if gpu.power_w is None else f"{gpu.power_w:.0f} W"
        heat = NOT_AVAILABLE if gpu.temperature_c is None else f"{gpu.temperature_c} °C"
        return [
            self._gauge(label, gpu.utilisation, percent(gpu.utilisation, 0)),
            self._memory(" VRAM", gpu.memory_used_bytes, gpu.memory_total_bytes),
            literal(f" {power}, {heat}, ") + literal(gpu.name.removeprefix("NVIDIA "), MUTED),
        ]

    def _machine(self, host: HostReading) -> list[Content]:
        worker = "not running"
        if host.worker_rss_bytes is not None:
            worker = f"{percent(host.worker_cores, 0)} CPU, {size(host.worker_rss_bytes)}"
        return [
            self._gauge("CPU", host.cpu, percent(host.cpu, 0)),
            self._memory("memory", host.memory_used_bytes, host.memory_total_bytes),
            labelled("worker", worker, _LABEL),
        ]
