"""Tensors in memory that comes straight from the system.

Such pages cost nothing until they are written, and unlike malloc's they go back as soon as they are freed.
"""

import math
import mmap
from contextlib import suppress

import torch
from torch import Tensor


def mapped_zeros(shape: tuple[int, ...], dtype: torch.dtype, huge: bool = False) -> Tensor:
    """`huge` asks Linux for large pages, which are quicker to read through but are taken 2 MB at a time."""
    try:
        pages = mmap.mmap(-1, math.prod(shape) * dtype.itemsize, access=mmap.ACCESS_COPY)
    except OSError as error:
        raise MemoryError(str(error)) from error
    if huge and hasattr(mmap, "MADV_HUGEPAGE"):
        with suppress(OSError):  # The system was built without them.
            pages.madvise(mmap.MADV_HUGEPAGE)
    return torch.frombuffer(pages, dtype=dtype).view(shape)
