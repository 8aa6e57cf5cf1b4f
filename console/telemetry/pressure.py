"""How hard pressed this machine is, apart from the load of our own inference."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import psutil

from console.telemetry.gpu import GpuMonitor, GpuReading
from console.telemetry.host import cpu_seconds

Number = TypeVar("Number", int, float)

# Disks, radios and the chipset run hot by design, and say nothing of the processor.
_PROCESSOR_SENSORS = re.compile(r"coretemp|k\d+temp|zenpower|cpu|soc|gpu|x86_pkg|tj", re.IGNORECASE)
_BOARD_SENSORS = re.compile("acpitz|thermal", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Pressure:
    """None is a reading that this machine does not give. Loads are those of other programs."""

    cpu_percent: float | None = None
    memory_percent: float | None = None
    gpu_percent: float | None = None
    gpu_memory_percent: float | None = None
    temperature_c: float | None = None
    battery_percent: float | None = None
    plugged_in: bool | None = None


class PressureMonitor:
    """Processor use is a difference between two readings, so the first has none."""

    def __init__(
        self,
        own: Iterable[int],
        edge_is_here: bool,
        gpus: GpuMonitor | None = None,
        devices: frozenset[str] | None = None,
    ) -> None:
        """`own` are the processes whose load, with their children's, is ours. `devices` are torch's names for
        those that the edge runs on, where the job says so.
        """
        self._devices = devices
        self._own, self._edge_is_here = list(own), edge_is_here
        self._gpus = gpus or GpuMonitor()
        self._cpu_before: tuple[float, float, dict[int, float]] | None = None
        self._gpus_at_start: list[GpuReading] | None = None
        self.gpu_is_stale = False
        """The driver does not say whose a GPU's load is, so the reading from the start still stands."""

    def read(self) -> Pressure:
        used_s, held_bytes = self._own_use()
        memory, gpus = psutil.virtual_memory(), self._gpus.read()
        if self._gpus_at_start is None:
            self._gpus_at_start = gpus
        gpus = self._used_by_the_edge(gpus, set(used_s))
        loads = [self._gpu_load(gpu, set(used_s)) for gpu in gpus]
        charge, plugged_in = battery()
        return Pressure(
            cpu_percent=self._cpu_percent(used_s),
            memory_percent=100 * max(memory.total - memory.available - held_bytes, 0) / memory.total,
            gpu_percent=_most(busy for busy, _ in loads),
            gpu_memory_percent=_most(full for _, full in loads),
            temperature_c=hottest_c(gpus),
            battery_percent=charge,
            plugged_in=plugged_in,
        )

    def _used_by_the_edge(self, gpus: list[GpuReading], own: set[int]) -> list[GpuReading]:
        """Another job's load on any other GPU does not slow the edge. A GPU counts in case of doubt."""
        visible = [gpu for gpu in gpus if not gpu.hidden]
        if self._devices is not None:
            on_gpu = any(name.startswith("cuda") for name in self._devices)
            return [gpu for gpu in visible if gpu.device in self._devices] or (visible if on_gpu else [])
        # A server beside us has an environment of its own, so only its memory shows where it runs.
        return [gpu for gpu in gpus if own & self._gpus.memory_by_process(gpu.index).keys()] or visible

    def _own_use(self) -> tuple[dict[int, float], int]:
        """Seconds of processor time by process, and the bytes that they hold."""
        family: set[psutil.Process] = set()
        for pid in self._own:
            with suppress(psutil.Error):
                root = psutil.Process(pid)
                family |= {root, *root.children(recursive=True)}
        used_s, held_bytes = {}, 0
        for process in family:
            with suppress(psutil.Error):
                times, memory = process.cpu_times(), process.memory_info()
                used_s[process.pid] = times.user + times.system
                # Pages of mapped files, such as weights, already count as available.
                held_bytes += memory.rss - getattr(memory, "shared", 0)
        return used_s, held_bytes

    def _cpu_percent(self, used_s: dict[int, float]) -> float | None:
        total_s, idle_s = cpu_seconds()
        before, self._cpu_before = self._cpu_before, (total_s, idle_s, used_s)
        if before is None or (passed_s := total_s - before[0]) <= 0:
            return None
        own_s = sum(seconds - before[2].get(pid, 0.0) for pid, seconds in used_s.items())
        return 100 * min(max(1 - (idle_s - before[1] + own_s) / passed_s, 0.0), 1.0)

    def _gpu_load(self, gpu: GpuReading, own: set[int]) -> tuple[float | None, float | None]:
        """Others' share of one GPU's time and of its memory, in percent."""
        assert self._gpus_at_start is not None
        busy, used = gpu.utilisation, gpu.memory_used_bytes
        held = self._gpus.memory_by_process(gpu.index)
        if own_bytes := sum(held.get(pid, 0) for pid in own):
            used = None if used is None else max(used - own_bytes, 0)
            shares = self._gpus.use_by_process(gpu.index) if held.keys() - own else {}
            others = None if shares is None else sum(shares[pid] for pid in shares.keys() - own)
            busy = None if others is None or busy is None else min(others, busy)
        elif self._edge_is_here and not (held and all(held.values()) and all(map(psutil.pid_exists, held))):
            # In a container the driver lists the host's process ids, or none, so any of the load may be ours.
            start = self._gpus_at_start[gpu.index]
            self.gpu_is_stale |= (used or 0) > (start.memory_used_bytes or 0)
            busy, used = _least(busy, start.utilisation), _least(used, start.memory_used_bytes)
        full = None if used is None or not gpu.memory_total_bytes else 100 * used / gpu.memory_total_bytes
        return None if busy is None else 100 * busy, full


def hottest_c(gpus: list[GpuReading]) -> float | None:
    sensors: dict[str, list[Any]] = {}
    with suppress(OSError):  # psutil has no such function on macOS or Windows.
        sensors = getattr(psutil, "sensors_temperatures", dict)()

    def readings(names: re.Pattern[str]) -> list[float]:
        found = (one.current for name, group in sensors.items() if names.search(name) for one in group)
        return [value for value in found if 0 < value < 200]

    processor = readings(_PROCESSOR_SENSORS) or readings(_BOARD_SENSORS)
    return _most([*processor, *(gpu.temperature_c for gpu in gpus)])


def battery() -> tuple[float | None, bool | None]:
    """Its charge in percent, and whether the machine is plugged in."""
    with suppress(AttributeError, OSError):
        if found := psutil.sensors_battery():
            return found.percent, found.power_plugged
    return None, None


def listener(port: int) -> int | None:
    """The process that serves a port of this machine, where the system lets us see it."""
    with suppress(psutil.Error, OSError):
        for one in psutil.net_connections("tcp"):
            if one.status == psutil.CONN_LISTEN and one.laddr and one.laddr.port == port and one.pid:
                return one.pid
    return None


def _most(values: Iterable[float | None]) -> float | None:
    return max((value for value in values if value is not None), default=None)


def _least(now: Number | None, then: Number | None) -> Number | None:
    return None if now is None or then is None else min(now, then)
