import os

import pynvml
import pytest

from console.telemetry.gpu import GpuMonitor, GpuReading
from console.telemetry.host import HostMonitor
from tests.support.nvml import LOST, UNSUPPORTED, ScriptedNvml, device


def test_each_gpu_is_read_and_an_unsupported_reading_is_none():
    monitor = GpuMonitor(
        ScriptedNvml(device("H100"), device("Orin", PowerUsage=UNSUPPORTED, MemoryInfo=UNSUPPORTED))
    )
    assert monitor.read() == [
        GpuReading(0, "H100", 0.81, 12 * 2**30, 80 * 2**30, 310.0, 61),
        GpuReading(1, "Orin", 0.81, None, None, None, 61),
    ]


def test_a_lost_device_keeps_its_name_and_does_not_hide_the_others():
    nvml = ScriptedNvml(device("first"), device("second"))
    monitor = GpuMonitor(nvml)
    monitor.read()
    nvml.devices[0].update(dict.fromkeys(nvml.devices[0], LOST))
    lost, second = monitor.read()
    assert lost == GpuReading(0, "first", lost=True)
    assert second.utilisation == 0.81


def test_without_a_driver_the_reason_is_given():
    monitor = GpuMonitor(ScriptedNvml(init_error=pynvml.NVMLError(pynvml.NVML_ERROR_LIBRARY_NOT_FOUND)))
    assert (monitor.read(), monitor.absent) == ([], "no NVIDIA driver")


def test_cpu_use_is_unknown_until_there_are_two_readings():
    monitor = HostMonitor()
    first = monitor.read(os.getpid())
    assert (first.cpu, first.worker_cores) == (None, None)
    assert 0 < first.worker_rss_bytes < first.memory_total_bytes
    sum(range(10_000_000))
    second = monitor.read(os.getpid())
    assert 0 < second.cpu <= 1
    assert second.worker_cores > 0


@pytest.mark.gpu
def test_a_real_gpu_shows_the_memory_that_is_allocated_on_it():
    import torch

    monitor = GpuMonitor()
    before = sum(gpu.memory_used_bytes for gpu in monitor.read())
    held = torch.ones(2**30, dtype=torch.uint8, device="cuda")
    assert sum(gpu.memory_used_bytes for gpu in monitor.read()) >= before + held.numel() // 2
    assert all(gpu.name and not gpu.lost for gpu in monitor.read())
