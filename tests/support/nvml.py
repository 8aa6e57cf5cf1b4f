"""Scripted NVML readings."""

from types import SimpleNamespace

import pynvml

UNSUPPORTED = pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
LOST = pynvml.NVMLError(pynvml.NVML_ERROR_GPU_IS_LOST)


def device(name, **readings):
    return {
        "Name": name,
        "UtilizationRates": SimpleNamespace(gpu=81),
        "MemoryInfo": SimpleNamespace(used=12 * 2**30, total=80 * 2**30),
        "PowerUsage": 310_000,
        "Temperature": 61,
        "UUID": UNSUPPORTED,
        "TotalEnergyConsumption": UNSUPPORTED,
        "ComputeRunningProcesses": [],
    } | readings


class ScriptedNvml:
    def __init__(self, *devices, init_error=None):
        self.devices, self._init_error = devices, init_error

    def nvmlInit(self):
        if self._init_error:
            raise self._init_error

    def nvmlDeviceGetCount(self):
        return len(self.devices)

    def nvmlDeviceGetHandleByIndex(self, index):
        return self.devices[index]

    def __getattr__(self, name):
        assert hasattr(pynvml, name)

        def read(handle, *_):
            value = handle[name.removeprefix("nvmlDeviceGet")]
            if isinstance(value, Exception):
                raise value
            return value

        return read
