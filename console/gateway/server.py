"""Loads a policy's models and router, serves them, and shuts down cleanly."""

import asyncio
import gc
import socket
import sys
from collections.abc import Iterator
from contextlib import AsyncExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import uvicorn

from console.backends.base import Backend
from console.backends.create import create_backend, start_backend
from console.backends.workload import Workload
from console.config.job import Logprobs
from console.errors import BackendError, InputError
from console.events import Emit, Listening, PhaseChanged
from console.gateway.app import create_app
from console.gateway.dispatch import ServedPolicy
from console.gateway.exchange import ChatEndpoint
from console.gateway.meter import Meter
from console.gateway.recording import Recorder
from console.gateway.side import ServedSide
from console.records import Side
from console.routers.create import logprobs_for
from console.routing.scoring import start_scorer
from console.routing.sessions import Sessions
from console.store.spend_file import SpendFile
from console.tasks import ServeTask
from console.telemetry.traffic import GatewayStatus, SideTraffic

_QUIET: dict[str, Any] = {
    "log_config": None,
    "access_log": False,
    "server_header": False,
    "proxy_headers": False,
}


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The worker has them already."""
        yield


async def run_gateway(task: ServeTask, emit: Emit) -> None:
    """Until it is cancelled. Replies under way then have `task.drain_s` to end."""
    async with AsyncExitStack() as stack:
        # Before any model loads, so that a port in use is known at once.
        listener = stack.enter_context(_bound(task.host, task.port))
        record, spend_file = task.settings.record, task.settings.spend_file
        recorder = stack.enter_context(closing(Recorder(record, emit))) if record else None
        spend = stack.enter_context(closing(SpendFile(Path(spend_file)))) if spend_file else None
        traffic = {
            side: SideTraffic(one.model, cost_usd=0.0 if one.billed_price else None)
            for side, one in task.sides.items()
        }
        meter = Meter(GatewayStatus(task.job.name, task.job.router.label, traffic))
        meter.take_policy(task, emit)
        score = await start_scorer(task.job, emit, stack)
        sides = {
            side: ServedSide(side, settings, await _started(side, task, emit, stack), meter, emit, spend)
            for side, settings in task.sides.items()
        }
        sessions = Sessions(task.settings.max_sessions, task.settings.session_idle_s)
        policy = ServedPolicy(task.job, sides, score, task.settings, sessions)
        endpoint = ChatEndpoint(policy, task.settings, meter, recorder.add if recorder else None)
        if endpoint.shadow:  # It closes first, while the record is open and the sides are up.
            stack.push_async_callback(endpoint.shadow.close)
        gc.freeze()  # Or each full collection walks all that was loaded, while every request waits.
        await _listen(create_app(endpoint, task.token), listener, task, emit)


async def _listen(app: Any, listener: socket.socket, task: ServeTask, emit: Emit) -> None:
    config = uvicorn.Config(app, lifespan="off", ws="none", timeout_graceful_shutdown=task.drain_s, **_QUIET)
    server = _Server(config)
    listener.listen(server.config.backlog)
    serving = asyncio.create_task(server.serve([listener]))
    host = f"[{task.host}]" if ":" in task.host else task.host
    emit(Listening(f"http://{host}:{listener.getsockname()[1]}/v1"))
    try:
        await asyncio.shield(serving)
    finally:
        server.should_exit = True
        await serving
        # Those that it has cancelled have still to tell their clients.
        if unfinished := set(server.server_state.tasks):
            await asyncio.wait(unfinished, timeout=1)


def _bound(host: str, port: int) -> socket.socket:
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        # asyncio turns off Nagle's delay only on a socket that names TCP as its protocol.
        listener = socket.socket(family, kind, protocol or socket.IPPROTO_TCP)
        if sys.platform != "win32":  # On Windows this would let two servers share the port.
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", error)
        raise InputError(
            f"{host}:{port} cannot be listened on: {cause}. Choose another --port or --host."
        ) from error
    return listener


async def _started(side: Side, task: ServeTask, emit: Emit, stack: AsyncExitStack) -> Backend:
    emit(PhaseChanged(side, "load"))
    try:
        workload = Workload(needs_logprobs=logprobs_for(task.job, side) == Logprobs.REQUIRED)
        backend = await asyncio.to_thread(create_backend, task.sides[side], None, workload)
        stack.push_async_callback(backend.close)
        await start_backend(side, backend, emit)
    except BackendError as error:
        raise type(error)(f"{side}: {error}") from error
    return backend
