"""Loads a policy's models and router, serves them, and shuts down cleanly."""

import asyncio
import gc
import socket
import sys
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from typing import Any

import uvicorn

from console.errors import InputError
from console.events import Emit, Listening
from console.gateway.live import Gateway, OnJobs
from console.gateway.reloading import follow_orders
from console.tasks import ReloadOrder, ServeTask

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


async def run_gateway(
    task: ServeTask,
    emit: Emit,
    orders: asyncio.Queue[ReloadOrder] | None = None,
    on_jobs: OnJobs = lambda jobs: None,
) -> None:
    """Until it is cancelled. Replies under way then have `task.drain_s` to end."""
    async with AsyncExitStack() as stack:
        # Before any model loads, so that a port in use is known at once.
        listener = stack.enter_context(_bound(task.host, task.port))
        gateway = Gateway(task, emit, on_jobs)
        stack.push_async_callback(gateway.close)
        await gateway.load(task)
        gc.freeze()  # Or each full collection walks all that was loaded, while every request waits.
        if orders:
            stack.push_async_callback(_cancel, asyncio.create_task(follow_orders(gateway, orders, emit)))
        await _listen(gateway, listener, task, emit)


async def _cancel(work: asyncio.Task[None]) -> None:
    work.cancel()
    await asyncio.wait((work,))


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
