"""Chooses the device and the arithmetic that suits it."""

import torch

from console.errors import BackendError
from console.telemetry.host import cpu_name


def available_devices() -> list[str]:
    """Fastest first."""
    devices = (
        [f"cuda:{index}" for index in range(torch.cuda.device_count())] if torch.cuda.is_available() else []
    )
    return [*devices, *(["mps"] if torch.backends.mps.is_available() else []), "cpu"]


def pick_device(wanted: str) -> str:
    devices = available_devices()
    name = {"auto": devices[0], "cuda": "cuda:0"}.get(wanted, wanted)
    if name not in devices:
        raise BackendError(
            f"device {wanted} is not available to torch {torch.__version__}. Choose from {', '.join(devices)}."
        )
    return name


def pick_dtype(wanted: str, device: str) -> str:
    if wanted != "auto":
        return wanted
    if device == "cpu":
        # Most processors emulate 16-bit arithmetic, at a fifth of the speed.
        return "float32"
    if device.startswith("cuda") and torch.cuda.get_device_capability(device)[0] >= 8:
        return "bfloat16"
    return "float16"


def hardware_name(device: str) -> str:
    if device.startswith("cuda"):
        return torch.cuda.get_device_name(device)
    if device not in ("cpu", "mps"):
        return device
    return f"{cpu_name()} " + ("GPU" if device == "mps" else f"CPU ({torch.get_num_threads()} threads)")
