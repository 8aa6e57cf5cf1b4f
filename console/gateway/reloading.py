"""Carries out the reloads that the gateway's parent asks for, one at a time, and says how each went."""

import asyncio
import logging
import time

from console.errors import EngineCrashError, OperatorError, message_of
from console.events import Emit, Reloaded
from console.gateway.live import Gateway
from console.tasks import ReloadOrder
from console.telemetry.traffic import Reload

log = logging.getLogger(__name__)


async def follow_orders(gateway: Gateway, orders: asyncio.Queue[ReloadOrder], emit: Emit) -> None:
    while True:
        order = await orders.get()
        # Even for a policy that is refused, since logrotate sends the same signal and knows nothing of that.
        gateway.reopen_record()
        result = await _carry_out(order, gateway)
        if result.refusal:
            gateway.loader.free_memory()
        log.info("reload: %s", result.refusal or f"changed {result.changed}")
        gateway.meter.reloaded(Reload(time.time(), result.changed, result.refusal))
        emit(result)


async def _carry_out(order: ReloadOrder, gateway: Gateway) -> Reloaded:
    if order.task is None:
        return Reloaded([], order.refusal)
    try:
        return Reloaded(await gateway.load(order.task))
    except Exception as error:
        log.exception("a reload failed")
        says_why = isinstance(error, OperatorError) and not isinstance(error, EngineCrashError)
        return Reloaded([], message_of(error) + ("" if says_why else f" The log has more: {order.task.log}"))
