"""One thread for each device, on which all of its models load and run.

Each thread that calls torch gets a team of OpenMP threads of its own, and once those outnumber the cores they
sleep between operators instead of spinning, which slowed SmolLM2-135M by an eighth on two cores.
"""

import asyncio
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import cache
from typing import Any, TypeVar

Result = TypeVar("Result")


class DeviceThread:
    def __init__(self, device: str) -> None:
        self._work: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = queue.SimpleQueue()
        # A daemon, unlike an executor's, so that a stop need not wait for a load to finish.
        threading.Thread(target=self._serve, name=f"engine {device}", daemon=True).start()

    def submit(self, call: Callable[[], Result]) -> Future[Result]:
        future: Future[Result] = Future()
        self._work.put((call, future))
        return future

    async def run(self, call: Callable[[], Result]) -> Result:
        return await asyncio.wrap_future(self.submit(call))

    def _serve(self) -> None:
        while True:
            self._carry_out(*self._work.get())

    @staticmethod
    def _carry_out(call: Callable[[], Any], future: Future[Any]) -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(call())
            except BaseException as error:
                future.set_exception(error)


@cache
def device_thread(device: str) -> DeviceThread:
    return DeviceThread(device)
