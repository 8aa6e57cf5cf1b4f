"""SIGHUP for `serve`. It asks for a reload, unless a closed terminal sent it, which still stops the gateway."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from typing import Self

from console.cli.signals import silence

_LOOK_EVERY_S = 0.2
_SAME_MOMENT_S = 2.0
"""Some terminals send the signal just before they close, and a shell passes it on just after."""


class Hangups:
    """A signal that comes before `call` has named what reloads is kept until then."""

    def __init__(self) -> None:
        self._reload: Callable[[], object] | None = None
        self._missed = self._under_nohup = False
        self._signalled_at = self._closed_at = float("-inf")
        self._terminal_is_open = _has_terminal()
        self._screens = [descriptor for descriptor in (1, 2) if os.isatty(descriptor)]
        self._ended = threading.Event()

    def __enter__(self) -> Self:
        if sys.platform != "win32":
            self._previous = signal.signal(signal.SIGHUP, self._handle)
            self._under_nohup = self._previous == signal.SIG_IGN
            if self._terminal_is_open:
                threading.Thread(target=self._watch_terminal, name="terminal watch", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        if sys.platform != "win32":
            signal.signal(signal.SIGHUP, self._previous)

    def call(self, reload: Callable[[], object]) -> None:
        self._reload = reload
        if self._missed:
            reload()

    def _handle(self, *_: object) -> None:
        self._signalled_at = time.monotonic()
        if self._came_from_terminal():
            self._stop()
        elif self._reload:
            self._reload()
        else:
            self._missed = True

    def _watch_terminal(self) -> None:
        """It notes when the terminal closes. A job that was disowned gets no signal then, and goes on."""
        while self._terminal_is_open and not self._ended.wait(_LOOK_EVERY_S):
            if self._came_from_terminal():
                self._stop()

    def _came_from_terminal(self) -> bool:
        if self._terminal_is_open and not _has_terminal():
            self._closed_at = time.monotonic()
            self._terminal_is_open = False
        for descriptor in self._screens:
            if not os.isatty(descriptor):
                silence(descriptor)  # Writing to it would now raise.
        return not self._terminal_is_open and abs(self._signalled_at - self._closed_at) < _SAME_MOMENT_S

    def _stop(self) -> None:
        if not self._under_nohup:
            os.kill(os.getpid(), signal.SIGTERM)


def _has_terminal() -> bool:
    """Whether this process has a controlling terminal, wherever its output goes."""
    if sys.platform == "win32":
        return False
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return True
