"""Turns Ctrl-C, SIGTERM and a closed terminal into an orderly stop."""

import os
import select
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_STDERR = 2
_STALL_S = 1.0


@contextmanager
def stopping_on_signals(stop: Callable[[], None], on_hangup: bool = True) -> Iterator[None]:
    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    # Under nohup a closed terminal is meant to be ignored.
    numbers = [
        n for n in numbers if n.name != "SIGHUP" or (on_hangup and signal.getsignal(n) != signal.SIG_IGN)
    ]

    def handle(number: int, _: object) -> None:
        if signal.Signals(number).name == "SIGHUP":
            # The terminal has gone, and writing to it would now raise.
            for descriptor in terminals:
                silence(descriptor)
        if _is_stalled(_STDERR):
            # Python resumes an interrupted write, so the command would never come to see that it must stop.
            silence(_STDERR)
        # A second signal can interrupt this handler, and `stop` may hold a lock that it cannot take twice.
        if stopping.acquire(blocking=False):
            try:
                stop()
            finally:
                stopping.release()

    stopping = threading.Lock()
    terminals = [descriptor for descriptor in (1, 2) if os.isatty(descriptor)]
    previous = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _is_stalled(descriptor: int) -> bool:
    """Whether a write would wait, as it does on a full pipe that nobody reads."""
    with suppress(OSError):  # Windows can ask this only of a socket.
        return not select.select([], [descriptor], [], _STALL_S)[1]
    return False


def silence(descriptor: int) -> None:
    with Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), descriptor)
