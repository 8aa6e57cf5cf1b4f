"""Finds which of NVML's GPUs each of CUDA's device numbers stands for.

NVML lists every GPU of the machine along the bus. CUDA lists only those in CUDA_VISIBLE_DEVICES, and by default
it puts faster models first. The UUID is the one name that they share.
"""

import ctypes
import os
from collections.abc import Sequence
from uuid import UUID


def in_cuda_order(uuids: Sequence[str], all_alike: bool) -> list[int] | None:
    """NVML's index for cuda:0, cuda:1 and so on, or None if that cannot be known.

    `uuids` are in NVML's order, and `all_alike` says that the GPUs are of one model. Starting the CUDA driver
    takes time and memory, so it is asked only where the environment leaves a doubt.
    """
    same_order = all_alike or os.environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID"
    if (found := _from_environment(uuids, same_order)) is not None:
        return found
    named = driver_uuids()
    return [uuids.index(uuid) for uuid in named] if named and set(named) <= set(uuids) else None


def _from_environment(uuids: Sequence[str], same_order: bool) -> list[int] | None:
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return list(range(len(uuids))) if same_order else None
    found: list[int] = []
    for entry in map(str.strip, listed.split(",")):
        if entry.startswith("MIG-") or (entry.isdecimal() and not same_order):
            return None
        matches = [
            index
            for index, uuid in enumerate(uuids)
            if entry == str(index) or (entry.startswith("GPU-") and uuid.startswith(entry))
        ]
        if len(matches) != 1:
            break  # CUDA too ignores the first entry that names no device, and all that follow it.
        found += matches
    return found


def driver_uuids() -> list[str] | None:
    """Of each CUDA device, as NVML writes them. It creates no context, so it takes no memory on a GPU."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    count, device, uuid = ctypes.c_int(), ctypes.c_int(), ctypes.create_string_buffer(16)
    # Each call returns 0 for success.
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        return None
    found = []
    for number in range(count.value):
        if driver.cuDeviceGet(ctypes.byref(device), number) or driver.cuDeviceGetUuid(uuid, device):
            return None
        found.append(f"GPU-{UUID(bytes=uuid.raw)}")
    return found
