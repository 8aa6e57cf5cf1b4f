"""Chooses the device and the arithmetic that suits it."""

import torch

from console.errors import BackendError
from console.telemetry.host import cpu_name

# Their activations exceed float16's range, on some prompts or on all.
_OVERFLOW_IN_FLOAT16 = ("gemma2", "gemma3", "glm4")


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


def pick_dtype(wanted: str, device: str, model_type: str = "") -> str:
    if wanted != "auto":
        return wanted
    if device == "cpu":
        # Most processors emulate 16-bit arithmetic, at a fifth of the speed.
        return "float32"
    if device.startswith("cuda") and torch.cuda.get_device_capability(device)[0] >= 8:
        return "bfloat16"
    return wide_dtype(device) if model_type.startswith(_OVERFLOW_IN_FLOAT16) else "float16"


def wide_dtype(device: str) -> str:
    """A type with float32's range, for a device whose usual choice is float16."""
    return "bfloat16" if device == "mps" and torch.backends.mps.is_macos_or_newer(14, 0) else "float32"


def dtype_warnings(dtype: str, device: str) -> list[str]:
    if device != "cpu" or dtype == "float32":
        return []
    return [
        f"dtype: {dtype} misses the fast float32 kernels on a CPU, and most processors run it at half the "
        "speed or less. Unless you need it, set dtype: auto."
    ]


def hardware_name(device: str) -> str:
    """`device` may have a number, as in the `mps:0` that torch reports for a model on a Mac's GPU."""
    match device.partition(":")[0]:
        case "cuda":
            return torch.cuda.get_device_name(device)
        case "mps":
            return f"{cpu_name()} GPU"
        case "cpu":
            return f"{cpu_name()} CPU ({torch.get_num_threads()} threads)"
    return device
