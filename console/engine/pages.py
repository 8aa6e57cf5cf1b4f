"""Takes memory straight from the system and gives it back, where malloc would keep it."""

import ctypes
import math
import mmap
import sys
from contextlib import suppress

import torch
from torch import Tensor


def mapped_zeros(shape: tuple[int, ...], dtype: torch.dtype, huge: bool = False) -> Tensor:
    """Its pages cost nothing until they are written, and go back as soon as it is freed.

    `huge` asks Linux for large pages, which are quicker to read through but are taken 2 MB at a time.
    """
    try:
        pages = mmap.mmap(-1, math.prod(shape) * dtype.itemsize, access=mmap.ACCESS_COPY)
    except OSError as error:
        raise MemoryError(str(error)) from error
    if sys.platform == "linux" and huge:
        with suppress(OSError):  # The system was built without them.
            pages.madvise(mmap.MADV_HUGEPAGE)
    return torch.frombuffer(pages, dtype=dtype).view(shape)


def give_back_freed_memory() -> None:
    """glibc keeps what was freed between blocks that live on. Loading a model leaves much of it."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
