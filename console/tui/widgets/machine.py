"""The machine's readings: each GPU, the host and the worker."""

import asyncio
from itertools import chain, starmap

from textual.content import Content

from console.telemetry.gpu import GpuMonitor, GpuReading
from console.telemetry.host import HostMonitor, HostReading
from console.text import NOT_AVAILABLE, percent, size
from console.tui.drawing import MUTED, Card, bar, labelled, literal

_LABEL = 7


class MachineCard(Card):
    def __init__(self, gpus: GpuMonitor | None = None) -> None:
        super().__init__()
        self._gpus = gpus or GpuMonitor()
        self._host = HostMonitor()

    async def read(self, worker_pid: int | None, brief: bool = False) -> None:
        # On a thread, because NVML can take seconds to answer for a busy or failing device.
        gpus, host = await asyncio.to_thread(lambda: (self._gpus.read(), self._host.read(worker_pid)))
        self.show(gpus, self._gpus.absent, host, brief)

    def show(self, gpus: list[GpuReading], no_gpu: str | None, host: HostReading, brief: bool) -> None:
        absent = [labelled("GPU", f"none ({no_gpu})", _LABEL)] if no_gpu else []
        marked = list(zip(gpus, _marks(gpus), strict=True))
        if brief:
            self.draw(*absent, *starmap(_brief_gpu, marked), _brief_host(host))
        else:
            self.draw(*absent, *chain.from_iterable(starmap(self._gpu, marked)), *self._machine(host))

    def _gauge(self, label: str, share: float | None, text: str) -> Content:
        width = max(self.size.width - _LABEL - 13, 3)
        return labelled(label, bar(share, width, "$text-secondary") + literal(f" {text}"), _LABEL)

    def _memory(self, label: str, used: int | None, total: int | None) -> Content:
        return self._gauge(
            label, used / total if used is not None and total else None, _fullness(used, total)
        )

    def _gpu(self, gpu: GpuReading, mark: str) -> list[Content]:
        if gpu.lost:
            return [_brief_gpu(gpu, mark)]
        return [
            self._gauge(f"GPU {gpu.index}", gpu.utilisation, percent(gpu.utilisation, 0) + mark),
            self._memory(" VRAM", gpu.memory_used_bytes, gpu.memory_total_bytes),
            literal(" ") + _power_and_heat(gpu),
        ]

    def _machine(self, host: HostReading) -> list[Content]:
        return [
            self._gauge("CPU", host.cpu, percent(host.cpu, 0)),
            self._memory("memory", host.memory_used_bytes, host.memory_total_bytes),
            labelled("worker", _worker(host), _LABEL),
        ]


def _marks(gpus: list[GpuReading]) -> list[str]:
    """Which GPUs are ours, and what a job calls them. That needs saying only if their numbers would mislead."""
    if not any(gpu.hidden or gpu.device not in (None, f"cuda:{gpu.index}") for gpu in gpus):
        return [""] * len(gpus)
    return [f" {gpu.device or 'hidden'}" for gpu in gpus]


def _fullness(used: int | None, total: int | None) -> str:
    return NOT_AVAILABLE if used is None or not total else f"{used / 2**30:.1f}/{total / 2**30:.0f} GiB"


def _power_and_heat(gpu: GpuReading) -> Content:
    power = NOT_AVAILABLE if gpu.power_w is None else f"{gpu.power_w:.0f} W"
    heat = NOT_AVAILABLE if gpu.temperature_c is None else f"{gpu.temperature_c} °C"
    return literal(f"{power}, {heat}, ") + literal(gpu.name.removeprefix("NVIDIA "), MUTED)


def _worker(host: HostReading) -> str:
    if host.worker_rss_bytes is None:
        return "not running"
    return f"{percent(host.worker_cores, 0)} CPU, {size(host.worker_rss_bytes)}"


def _brief_gpu(gpu: GpuReading, mark: str) -> Content:
    load = (
        f"{percent(gpu.utilisation, 0)}{mark}, {_fullness(gpu.memory_used_bytes, gpu.memory_total_bytes)}, "
    )
    figures = (
        literal(f"lost: {gpu.name}", "bold $text-error") if gpu.lost else literal(load) + _power_and_heat(gpu)
    )
    return labelled(f"GPU {gpu.index}", figures, _LABEL)


def _brief_host(host: HostReading) -> Content:
    memory = labelled("  memory ", _fullness(host.memory_used_bytes, host.memory_total_bytes), 0)
    return labelled("CPU", percent(host.cpu, 0), _LABEL) + memory + labelled("  worker ", _worker(host), 0)
