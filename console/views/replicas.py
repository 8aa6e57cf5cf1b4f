"""The replicas of a side as text, for the console and batch mode alike."""

from collections.abc import Iterable, Mapping, Sequence

from console.analysis.summary import Summary
from console.records import SIDES, Side
from console.replica_reading import ReplicaGpu, ReplicaReading
from console.text import counted, percent, rate, size
from console.views.table import Rows

ByLabel = Mapping[str, Sequence[ReplicaReading]]
"""The replicas of each side, by what to call that side."""


def by_side(sides: Iterable[tuple[Side, Sequence[ReplicaReading]]]) -> ByLabel:
    return {side: replicas for side, replicas in sides if replicas}


def of_run(summary: Summary) -> ByLabel:
    sides = by_side((side, summary.side(side).replicas) for side in SIDES)
    return {**sides, "judge": summary.judge.replicas} if summary.judge and summary.judge.replicas else sides


def replica_rows(sides: ByLabel, live: bool) -> Rows:
    """`live` adds what holds only for the moment: the requests in flight, and the GPU's load."""
    rows = [
        [
            f"{label} {one.number}",
            one.node or "-",
            one.state + (f", {counted(one.restarts, 'restart')}" if one.restarts else ""),
            f"{one.in_flight:,}",
            f"{one.answered:,}",
            rate(one.tokens_per_s),
            "; ".join(map(_gpu_text, one.gpus)) if live and one.gpus else one.hardware or "-",
        ]
        for label, replicas in sides.items()
        for one in replicas
    ]
    table = Rows(["replica", "node", "state", ">now", ">answered", ">tok/s", "hardware"], rows)
    return table if live else table.without(">now")


def _gpu_text(gpu: ReplicaGpu) -> str:
    """The load comes first, since a narrow screen cuts the end off."""
    memory = "" if gpu.memory_used_bytes is None else f" {size(gpu.memory_used_bytes)}"
    return f"{percent(gpu.utilisation, 0)}{memory} {gpu.name.removeprefix('NVIDIA ')}"


def readiness(sides: ByLabel) -> str:
    replicas = [one for own in sides.values() for one in own]
    return f"{sum(one.state == 'ready' for one in replicas):,} of {len(replicas):,} ready"
