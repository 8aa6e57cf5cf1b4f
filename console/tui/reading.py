"""Reads the store off the screen's thread."""

import asyncio
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from console.store.database import Store

Result = TypeVar("Result")

_STEPS_BETWEEN_CHECKS = 200_000


async def from_store(path: Path, read: Callable[[Store], Result]) -> Result:
    """Cancelling it ends the query too, so that a long search does not outlive the next key."""
    cancelled = threading.Event()

    def run() -> Result:
        with Store(path, create=False) as store:
            store.db.conn.set_progress_handler(cancelled.is_set, _STEPS_BETWEEN_CHECKS)
            return read(store)

    try:
        return await asyncio.to_thread(run)
    finally:
        cancelled.set()
