"""The worker's end of the pipes to its parent."""

import base64
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from console.events import MESSAGE_MARK, AnswerStored, Event, encode

_ORPHAN_GRACE_S = 10.0


class Link:
    """Takes over stdin and stdout, so that no library, and no process that one starts, can touch them."""

    def __init__(self) -> None:
        self._commands = os.fdopen(os.dup(0), "rb")
        self._events = os.fdopen(os.dup(1), "wb", buffering=1 << 20)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self.on_message: Callable[[Any], object] = lambda message: None
        """It is called, on another thread, with whatever the parent sends after the task."""

    def read_task(self) -> Any:
        try:
            return pickle.load(self._commands)
        except (EOFError, pickle.UnpicklingError):
            sys.exit("the parent ended before it sent a task")

    def send(self, line: bytes, flush: bool = True) -> None:
        # With the parent gone there is nobody to tell, but the run must still be closed properly.
        with suppress(OSError):
            self._events.write(line)
            if flush:
                self._events.flush()

    def emit(self, event: Event) -> None:
        # An answer's tokens are reported within a tenth of a second. Waking the parent for each costs it more.
        self.send(encode(event), flush=not isinstance(event, AnswerStored))

    def on_stop(self, stop: Callable[[], object]) -> None:
        """Calls `stop`, on any thread, when the parent asks, when it dies, or on a signal."""
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: stop())
        threading.Thread(target=self._watch, args=(stop,), name="parent watch", daemon=True).start()

    def _watch(self, stop: Callable[[], object]) -> None:
        while line := self._commands.readline():
            # A parent that was killed may have left half a line.
            if line.startswith(MESSAGE_MARK) and line.endswith(b"\n"):
                self.on_message(pickle.loads(base64.b64decode(line.removeprefix(MESSAGE_MARK))))
            else:
                stop()
        stop()
        # The pipe has closed, so no parent is left to end a worker that hangs.
        time.sleep(_ORPHAN_GRACE_S)
        os._exit(1)
