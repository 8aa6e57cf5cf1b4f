"""The serve task: the gateway, until it is told to stop."""

import asyncio
import signal
import sys

from console.gateway.server import run_gateway
from console.tasks import ReloadOrder, ServeTask
from console.worker.lifecycle import run_task
from console.worker.link import Link
from console.worker.masking import Masks
from console.worker.reaper import start_reaper


async def run(task: ServeTask, link: Link) -> None:
    if sys.platform != "win32":
        # The parent reloads. A service manager may send the signal to every process, and this one must live.
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    loop = asyncio.get_running_loop()
    orders: asyncio.Queue[ReloadOrder] = asyncio.Queue()

    def take(order: ReloadOrder) -> None:
        if order.task:
            _reap_if_needed(order.task)
        orders.put_nowait(order)

    _reap_if_needed(task)
    link.on_message = lambda order: loop.call_soon_threadsafe(take, order)
    masks = Masks(task.job, link.emit)
    await run_task(run_gateway(task, masks.emit, orders, masks.follow), link, task.log)


def _reap_if_needed(task: ServeTask) -> None:
    if any(settings.may_leave_processes for settings in task.sides.values()):
        start_reaper()
