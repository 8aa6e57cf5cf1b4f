"""This process's one connection to a Ray cluster, which all of its replicated sides share."""

import asyncio
import logging
import os
import secrets
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import TypeVar
from urllib.parse import urlsplit

from console.config.cluster import AUTO, CLIENT_SCHEME, LOCAL
from console.engine.thread import DeviceThread, device_thread
from console.errors import BackendError
from console.text import one_line

log = logging.getLogger(__name__)

Result = TypeVar("Result")

_KNOCK_S = 5.0
_JOIN_S = 20.0
_START_S = 90.0
_CALL_S = 15.0
_LEAVE_S = 5.0
_YEAR_S = 365 * 86_400
# Replicas pass only text, so the object store can be as small as Ray allows. Its default is 30% of the memory.
_OBJECT_STORE_BYTES = 80 * 2**20
_LOCAL_TOKEN = secrets.token_hex(32)
_JOIN_FROM_OUTSIDE = (
    "If this machine is not one of its nodes, use its client address, as in ray://HOST:10001, or make it a node "
    "with `ray start --address HOST:6379 --num-cpus 0`."
)


@dataclass(frozen=True)
class Node:
    id: str
    name: str
    cpus: float
    gpus: float


def ray_thread() -> DeviceThread:
    """It never ends, because Linux kills a local cluster along with the thread that started it."""
    return device_thread("ray")


async def ask_ray(call: Callable[[], Result], patience_s: float = _CALL_S) -> Result:
    """For Ray's calls that wait for the head, for ever if it has gone. Only a call to a known actor does not."""
    try:
        return await asyncio.wait_for(ray_thread().run(call), patience_s)
    except TimeoutError:
        raise BackendError(
            f"the Ray cluster has not answered for {patience_s:.0f} s. Check it with `ray status`."
        ) from None


async def live_nodes() -> list[Node]:
    import ray

    try:
        found = [node for node in await ask_ray(ray.nodes) if node["Alive"]]
    except (ConnectionError, ray.exceptions.RayError) as error:
        raise BackendError(
            f"the Ray cluster has not answered: {_words(error)} Check it with `ray status`."
        ) from error
    hosts = [node["NodeManagerHostname"] for node in found]
    nodes = []
    for host, node in zip(hosts, found, strict=True):
        name = host if hosts.count(host) == 1 else f"{host}/{node['NodeID'][:4]}"
        nodes.append(Node(node["NodeID"], name, *(node["Resources"].get(one, 0.0) for one in ("CPU", "GPU"))))
    return nodes


class _Connection:
    """Ray allows one in a process. It is opened for the first user, and closed after the last."""

    def __init__(self) -> None:
        self._address: str | None = None
        self._users = 0
        self._changing = asyncio.Lock()

    @asynccontextmanager
    async def held(self, address: str) -> AsyncIterator[None]:
        await self._enter(address)
        try:
            yield
        finally:
            await self._leave()

    async def _enter(self, address: str) -> None:
        async with self._changing:
            if self._address not in (None, address):
                raise BackendError(
                    f"this process has used the cluster {self._address}, and Ray cannot change to another. "
                    "Change cluster.address back, or restart."
                )
            if not self._users:
                await _connect(address)
            self._address, self._users = address, self._users + 1

    async def _leave(self) -> None:
        async with self._changing:
            self._users -= 1
            if not self._users:
                import ray

                with suppress(BackendError):  # The cluster has gone already.
                    await ask_ray(ray.shutdown, _LEAVE_S)


connected = _Connection().held


async def _connect(address: str) -> None:
    """Ray reads its environment as it is imported, so no module imports it before this has run."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if address == LOCAL:
        await ask_ray(_start_here, _START_S)
        return
    # Ray would end this process a minute after it lost the head, and with it a gateway's other side.
    os.environ.setdefault("RAY_gcs_rpc_server_reconnect_timeout_s", str(_YEAR_S))
    if address == AUTO:
        address = os.environ.get("RAY_ADDRESS") or AUTO
    if address != AUTO:
        await asyncio.to_thread(_knock, address)
    try:
        await ask_ray(lambda: _join(address), _JOIN_S)
    except BackendError as error:
        if error.reason:
            raise
        raise BackendError(
            f"the Ray cluster at {address} did not let this machine join within {_JOIN_S:.0f} s. Check that it "
            f"runs, with `ray status`. {'' if address.startswith(CLIENT_SCHEME) else _JOIN_FROM_OUTSIDE}".strip()
        ) from None


def _start_here() -> None:
    # Despite its name, this keeps Ray on loopback on every system, and from looking for an outside address.
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    # Ray runs code for whoever connects, and other users of this machine can reach loopback.
    os.environ |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": _LOCAL_TOKEN}
    import ray

    try:
        ray.init(LOCAL, include_dashboard=False, object_store_memory=_OBJECT_STORE_BYTES, log_to_driver=False)
    except Exception as error:
        log.exception("Ray did not start")
        raise BackendError(f"Ray did not start on this machine: {_words(error)}") from error


def _knock(address: str) -> None:
    """Ray itself would go on trying a closed port for many minutes."""
    url = urlsplit(address if "://" in address else f"//{address}")
    try:
        socket.create_connection((url.hostname, url.port or 0), _KNOCK_S).close()
    except OSError as error:
        raise BackendError(
            f"no Ray cluster answers at {address}: {error.strerror or error}. Check cluster.address, and that "
            "`ray start --head` has been run there."
        ) from None


def _join(address: str) -> None:
    import ray

    try:
        # A replica's output stays in its node's logs. It could quote a request.
        ray.init(address, log_to_driver=False)
    except Exception as error:
        log.exception("the cluster was not joined")
        raise BackendError(_why_not_joined(address, error)).with_reason("it was refused") from error


def _why_not_joined(address: str, error: Exception) -> str:
    if address == AUTO and "Could not find any running Ray instance" in str(error):
        return (
            "cluster.address is auto, and no Ray cluster runs on this machine. Start one with `ray start`, give "
            "its address, or set cluster.address to local."
        )
    advice = f" {_JOIN_FROM_OUTSIDE}" if type(error) is ConnectionError and "://" not in address else ""
    return f"the Ray cluster at {address} cannot be joined: {_words(error)}{advice}"


def _words(error: Exception) -> str:
    return one_line(str(error), 500).rstrip(".") + "."
