"""What one replica of a side is doing, as a run's events and a gateway's /status report it."""

from dataclasses import dataclass
from typing import Literal

ReplicaState = Literal["waiting", "loading", "ready", "failed"]
"""`waiting`: for Ray to find it a node. `failed`: it could not load again after it was lost."""


@dataclass(frozen=True, slots=True)
class ReplicaGpu:
    name: str
    utilisation: float | None
    """0 to 1."""
    memory_used_bytes: int | None
    memory_total_bytes: int | None


@dataclass(frozen=True, slots=True)
class ReplicaReading:
    number: int
    """From 1. A replica that is started again keeps its number and its counts, even on another node."""
    state: ReplicaState
    node: str | None
    hardware: str | None
    in_flight: int
    answered: int
    tokens: int
    tokens_per_s: float | None
    """Over the time for which it had a request in flight."""
    restarts: int
    gpus: tuple[ReplicaGpu, ...] = ()
