"""What the tasks share: running until told to stop, and saying why they failed."""

import asyncio
import logging
from collections.abc import Coroutine
from pathlib import Path
from typing import Any

from console.errors import BudgetError, EngineCrashError, message_of
from console.events import RunFinished
from console.store.location import first_error
from console.worker.link import Link

log = logging.getLogger(__name__)


async def until_stopped(work: Coroutine[Any, Any, None], link: Link) -> RunFinished:
    running = asyncio.create_task(work)
    loop = asyncio.get_running_loop()
    link.on_stop(lambda: loop.call_soon_threadsafe(running.cancel))
    try:
        await running
    except asyncio.CancelledError:
        return RunFinished("stopped")
    return RunFinished("done")


async def run_task(work: Coroutine[Any, Any, None], link: Link, own_log: Path) -> None:
    try:
        end = await until_stopped(work, link)
    except Exception as error:
        end = failure(error, own_log)
    link.emit(end)


def failure(error: BaseException, own_log: Path) -> RunFinished:
    # Every request in flight reports the same fault.
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, BudgetError):
        return RunFinished("stopped", f"{error} The same command resumes.")
    cause = first_error(own_log) if isinstance(error, EngineCrashError) else None
    log.error("the task failed", exc_info=error)
    return RunFinished("failed", f"{error} Its log says: {cause}" if cause else message_of(error))
