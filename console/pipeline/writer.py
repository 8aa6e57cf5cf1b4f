"""Writes a run's answers to the store without ever making the event loop wait for another writer.

Requests in flight are timed on that loop, so a wait there would be stored as their latency.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from console.events import Emit, Warned
from console.store.answers import AnswerCache, StoredAnswer
from console.store.database import LOCK_POLL_S, Store, StoreBusyError
from console.store.unsaved import Unsaved, save, set_aside, unsaved_file

Written = TypeVar("Written")

_WARN_AFTER_S = 3.0
_WAITING = (
    "the run had to wait for another program that is writing to the store. The wait is in no timing, and "
    "finished answers are kept."
)


class StoreWriter:
    def __init__(self, store: Store, run_id: int, emit: Emit) -> None:
        self._store, self._emit = store, emit
        self._file = unsaved_file(store.path, run_id)
        self._line = asyncio.Lock()
        self._waiting: dict[int, Unsaved] = {}
        self._warned = False

    async def add(self, cache: AnswerCache, finished: Unsaved) -> StoredAnswer:
        """The answer is in the store or in a file beside it before anything is awaited, so no stop loses it."""
        commit = partial(self._commit, cache, finished)
        with suppress(StoreBusyError):
            return commit()
        self._waiting[id(finished)] = finished
        with suppress(OSError):  # Without the file, only a kill can lose it.
            set_aside(self._store.path, finished)
        stored = await self.when_free(commit)
        del self._waiting[id(finished)]
        if not self._waiting:
            self._drop_file()
        return stored

    async def when_free(self, write: Callable[[], Written]) -> Written:
        """Call `write` until it no longer raises `StoreBusyError`. Only the first in line keeps trying."""
        async with self._line:
            started = time.monotonic()
            while True:
                with suppress(StoreBusyError):
                    return write()
                if not self._warned and time.monotonic() - started > _WARN_AFTER_S:
                    self._warned = True
                    self._emit(Warned(_WAITING))
                await asyncio.sleep(LOCK_POLL_S)

    def finish(self) -> None:
        """Commit the answers that a stop or a failure left waiting. It may block, as nothing is timed now."""
        if self._waiting:
            save(self._store, self._waiting.values())
            self._waiting.clear()
            self._drop_file()

    def _commit(self, cache: AnswerCache, finished: Unsaved) -> StoredAnswer:
        with self._store.writing(wait=False):
            return cache.add(finished.question, finished.style, finished.answer, finished.run_id)

    def _drop_file(self) -> None:
        with suppress(OSError):
            self._file.unlink()
