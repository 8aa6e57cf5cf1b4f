"""CPU and memory readings of this machine and of the worker, through psutil."""

import platform
import re
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

_MAC_CHIP_COMMAND = ("/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string")


@dataclass(frozen=True)
class HostReading:
    cpu: float | None
    """The share of all cores in use since the last reading."""
    memory_used_bytes: int
    memory_total_bytes: int
    worker_cores: float | None = None
    """Cores' worth of time that the worker and its children used since the last reading."""
    worker_rss_bytes: int | None = None


class HostMonitor:
    """CPU use is a difference between two readings, so the first gives None."""

    def __init__(self) -> None:
        self._times: tuple[float, float] | None = None
        self._processes: dict[int, psutil.Process] = {}

    def read(self, worker_pid: int | None = None) -> HostReading:
        memory = psutil.virtual_memory()
        cores, rss = self._worker(worker_pid) if worker_pid else (None, None)
        return HostReading(self._cpu(), memory.total - memory.available, memory.total, cores, rss)

    def _cpu(self) -> float | None:
        # psutil.cpu_percent keeps its last reading for each thread, and ours come from a pool of them.
        total, idle = cpu_seconds()
        before, self._times = self._times, (total, idle)
        if before is None or total <= before[0]:
            return None
        return min(max(1 - (idle - before[1]) / (total - before[0]), 0.0), 1.0)

    def _worker(self, pid: int) -> tuple[float | None, int | None]:
        known = self._processes
        try:
            worker = known.get(pid) or psutil.Process(pid)
            family = [worker, *worker.children(recursive=True)]
            self._processes = {process.pid: known.get(process.pid, process) for process in family}
            cores = sum(process.cpu_percent() for process in self._processes.values()) / 100
            rss = sum(process.memory_info().rss for process in self._processes.values())
        except psutil.Error:
            return None, None
        return (cores if pid in known else None), rss


def cpu_seconds() -> tuple[float, float]:
    """Since the machine started, over all its cores: in all, and idle."""
    times = psutil.cpu_times()
    total = sum(times) - getattr(times, "guest", 0) - getattr(times, "guest_nice", 0)
    return total, times.idle + getattr(times, "iowait", 0)


def cpu_name() -> str:
    """`platform.processor` is the last resort, since it says only `arm` on every Mac with Apple's chips."""
    with suppress(OSError, subprocess.CalledProcessError):
        if platform.system() == "Darwin":
            return subprocess.check_output(_MAC_CHIP_COMMAND, text=True).strip()
        # A Raspberry Pi names its board under Model, and no processor.
        if match := re.search(
            r"^(?:model name|Model)\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE
        ):
            return match[1].strip()
    return platform.processor() or platform.machine()
