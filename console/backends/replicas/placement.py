"""Works out what each replica needs, and has Ray reserve that much for all of them."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any

import ray
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from console.backends.replicas.cluster import Node, ask_ray, live_nodes
from console.config.sides import EngineSettings
from console.errors import BackendError
from console.text import counted

_SETTLING_S = 5.0
"""Even on an idle cluster, the run before may still be giving its CPUs back."""
_POLL_S = 0.1


@dataclass(frozen=True)
class Share:
    """What one replica takes."""

    cpus: int
    gpus: float

    @classmethod
    def of(cls, settings: EngineSettings, nodes: list[Node]) -> "Share":
        return cls(settings.replica_cpus or 1, settings.gpus_of_a_replica(any(node.gpus for node in nodes)))

    def times_in(self, node: Node) -> int:
        by_cpus = int(node.cpus // self.cpus)
        if not self.gpus:
            return by_cpus
        # Parts of two GPUs do not add up to a place.
        by_gpus = int(node.gpus) * int(1 / self.gpus) if self.gpus < 1 else int(node.gpus // self.gpus)
        return min(by_cpus, by_gpus)

    def __str__(self) -> str:
        return _amounts(self.cpus, self.gpus)


def _amounts(cpus: float, gpus: float) -> str:
    named = {"CPU": cpus} | ({"GPU": gpus} if gpus else {})
    return " and ".join(f"{count:g} {name}{'' if 0 < count <= 1 else 's'}" for name, count in named.items())


@dataclass(frozen=True)
class Place:
    """One replica's reservation. If its node dies, Ray moves it to another that has room."""

    group: Any
    index: int
    share: Share

    @property
    def strategy(self) -> Any:
        return PlacementGroupSchedulingStrategy(self.group, self.index)

    async def node(self) -> Node | None:
        """None while it has none."""
        node_id = (await _described(self.group))["bundles_to_node_id"].get(self.index)
        return next((node for node in await live_nodes() if node.id == node_id), None)


@asynccontextmanager
async def reserved(settings: EngineSettings, wait_s: float) -> AsyncIterator[list[Place]]:
    count, nodes = settings.replicas or 1, await live_nodes()
    share = Share.of(settings, nodes)
    if not wait_s and sum(map(share.times_in, nodes)) < count:
        raise _too_small(count, share, nodes)
    bundle = {"CPU": float(share.cpus)} | ({"GPU": share.gpus} if share.gpus else {})
    # On different nodes where they can be, so that one node's death takes few of them.
    group = await ask_ray(lambda: ray.util.placement_group([bundle] * count, strategy="SPREAD"))
    try:
        await _until_placed(group, count, share, wait_s + _SETTLING_S)
        yield [Place(group, index, share) for index in range(count)]
    finally:
        with suppress(BackendError, ConnectionError):  # The cluster has gone, and the reservation with it.
            await ask_ray(lambda: ray.util.remove_placement_group(group), 3.0)


async def _described(group: Any) -> dict[str, Any]:
    return dict(await ask_ray(lambda: ray.util.placement_group_table(group)))


async def _until_placed(group: Any, count: int, share: Share, patience_s: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(patience_s):
            while (await _described(group))["state"] != "CREATED":
                await asyncio.sleep(_POLL_S)
            return
    if sum(map(share.times_in, nodes := await live_nodes())) < count:
        raise _too_small(count, share, nodes)
    free = await ask_ray(ray.available_resources)
    raise BackendError(
        f"{_needs(count, share)}, and other work leaves the cluster only "
        f"{_amounts(free.get('CPU', 0), free.get('GPU', 0))} free. Lower replicas, or wait for room with "
        "cluster.wait_s."
    )


def _needs(count: int, share: Share) -> str:
    return f"1 replica needs {share}" if count == 1 else f"{count:,} replicas need {share} each"


def _too_small(count: int, share: Share, nodes: list[Node]) -> BackendError:
    cpus, gpus = sum(node.cpus for node in nodes), sum(node.gpus for node in nodes)
    total = _amounts(cpus, gpus) + (" and no GPU" if share.gpus and not gpus else "")
    return BackendError(
        f"{_needs(count, share)}, and the cluster has room for {sum(map(share.times_in, nodes)):,}: it has "
        f"{total}, on {counted(len(nodes), 'node')}. Ask for less, or add nodes. If the cluster adds them by "
        "itself, give it time with cluster.wait_s."
    )
