"""The cluster task: joins a Ray cluster, and checks each node that could take a replica, as a run would."""

import asyncio
import dataclasses
import json
import os

from console.backends.replicas.cluster import Node, connected, live_nodes
from console.errors import BackendError
from console.tasks import ClusterFacts, ClusterTask, NodeFacts
from console.worker.link import Link

_PATIENCE_S = 30.0


async def run(task: ClusterTask, link: Link) -> None:
    link.on_stop(lambda: os._exit(1))
    try:
        async with connected(task.address):
            facts = ClusterFacts(task.address, await asyncio.gather(*map(_checked, await live_nodes())))
    except BackendError as error:
        facts = ClusterFacts(task.address, [], str(error))
    link.send(json.dumps(dataclasses.asdict(facts)).encode() + b"\n")


async def _checked(node: Node) -> NodeFacts:
    # Imported here because Ray must wait until the connection has set its environment.
    from console.backends.replicas.node_check import flaw_of_install

    try:
        flaw = await asyncio.wait_for(flaw_of_install(node.id), _PATIENCE_S) if node.cpus else None
    except TimeoutError:
        flaw = f"ran no task within {_PATIENCE_S:.0f} s. Read its Ray logs."
    return NodeFacts(node.name, node.cpus, node.gpus, flaw)
