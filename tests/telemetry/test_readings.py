import os

import pynvml
import pytest

from console.telemetry.cuda_devices import driver_uuids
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


@pytest.mark.parametrize(
    ("visible", "models", "driver", "expected"),
    [
        (None, "AAA", None, ["cuda:0", "cuda:1", "cuda:2"]),
        ("2, 0", "AAA", None, ["cuda:1", "hidden", "cuda:0"]),
        ("1,7,0", "AAA", None, ["hidden", "cuda:0", "hidden"]),
        ("", "AB", None, ["hidden", "hidden"]),
        ("-1", "AA", None, ["hidden", "hidden"]),
        ("GPU-1f", "AB", None, ["hidden", "cuda:0"]),
        ("0", "AB", ["GPU-1f3"], ["hidden", "cuda:0"]),
        (None, "AB", ["GPU-1f3", "GPU-0f3"], ["cuda:1", "cuda:0"]),
        ("0", "AB", None, [None, None]),
        ("MIG-77", "AA", ["GPU-77"], [None, None]),
    ],
)
def test_each_gpu_gets_the_name_that_torch_gives_it(monkeypatch, visible, models, driver, expected):
    monkeypatch.setattr(os, "environ", {} if visible is None else {"CUDA_VISIBLE_DEVICES": visible})
    monkeypatch.setattr("console.telemetry.cuda_devices.driver_uuids", lambda: driver)
    nvml = ScriptedNvml(*(device(model, UUID=f"GPU-{index}f3") for index, model in enumerate(models)))
    assert ["hidden" if gpu.hidden else gpu.device for gpu in GpuMonitor(nvml).read()] == expected


@pytest.mark.gpu
def test_the_driver_torch_and_nvml_agree_on_a_real_gpus_uuid():
    import torch

    monitor, uuid = GpuMonitor(), f"GPU-{torch.cuda.get_device_properties(0).uuid}"
    assert driver_uuids()[0] == uuid
    assert [monitor.uuid(gpu.index) for gpu in monitor.read() if gpu.device == "cuda:0"] == [uuid]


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
