"""Turns Ctrl-C, SIGTERM and a closed terminal into an orderly stop."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def stopping_on_signals(stop: Callable[[], None]) -> Iterator[None]:
    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    # Under nohup a closed terminal is meant to be ignored.
    numbers = [n for n in numbers if n.name != "SIGHUP" or signal.getsignal(n) != signal.SIG_IGN]

    def handle(number: int, _: object) -> None:
        if signal.Signals(number).name == "SIGHUP":
            # The terminal has gone, and writing to it would now raise.
            for descriptor in terminals:
                os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        stop()

    terminals = [descriptor for descriptor in (1, 2) if os.isatty(descriptor)]
    previous = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
