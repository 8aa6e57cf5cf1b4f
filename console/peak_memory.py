"""The record of the most memory that a model has needed."""

from dataclasses import dataclass
from typing import Literal

MemoryKind = Literal["ram", "gpu"]


@dataclass(frozen=True, slots=True)
class PeakMemory:
    """From the start of loading until it was read. The field names are those of the store's columns."""

    peak_memory_bytes: int
    peak_memory_kind: MemoryKind = "ram"
    peak_memory_shared: bool = False
    """It includes another model in the same process, so this one alone needs less."""
