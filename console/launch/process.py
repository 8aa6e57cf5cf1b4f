"""Starts a worker, reads its lines, and sees to it that nothing it started is left behind."""

import base64
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Self

import psutil

from console.errors import StoreError
from console.events import MESSAGE_MARK
from console.files import clear_abandoned
from console.tasks import Task

WORKER_MODULE = "console.worker"
_POLL_S = 0.05
_PATIENCE_S = 5.0
_KILL_AFTER_S = 3.0
_LAST_LINES_S = 5.0
_SIGKILL = 9  # Windows has no name for it.


class WorkerProcess:
    """A plain subprocess: multiprocessing cannot start under Textual, and its daemons cannot host vLLM."""

    def __init__(self, task: Task, log: Path, patience_s: float = _PATIENCE_S) -> None:
        """`patience_s` is how long it may take to stop once asked."""
        self._patience_s = patience_s
        self._commands: queue.Queue[bytes | None] = queue.Queue()
        self._commands.put(pickle.dumps(task))
        log.parent.mkdir(parents=True, exist_ok=True)
        # A file, because an unread pipe would fill and block. -P keeps a stray console.py from shadowing us.
        with log.open("wb") as output:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", WORKER_MODULE],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=output,
                start_new_session=True,
            )
        self.pid = self._process.pid
        # Not a SimpleQueue, whose timeout Python 3.11 loses for good if a signal handler outlasts it.
        self._lines: queue.Queue[bytes | None] = queue.Queue()
        self._asked_at: float | None = None
        threading.Thread(target=self._read, name="worker events", daemon=True).start()
        # A large task fills the pipe, and a signal could not end a write that waits for the worker to read.
        threading.Thread(target=self._write, name="worker commands", daemon=True).start()

    def lines(self, stop: threading.Event) -> Iterator[bytes]:
        """Until the worker ends. Once `stop` is set it is asked to, then terminated, then killed."""
        cleared_at = None
        while True:
            if stop.is_set():
                self.press_to_stop()
            try:
                line = self._lines.get(timeout=_POLL_S)
            except queue.Empty:
                # A child of the worker can hold the pipe open after the worker itself has died.
                if cleared_at is None and self._process.poll() is not None:
                    self._end_leftovers()
                    cleared_at = time.monotonic()
                elif cleared_at is not None and time.monotonic() - cleared_at > _LAST_LINES_S:
                    return  # That child has left the worker's process group, so it was not ended.
                continue
            if line is None:
                return
            yield line

    def send(self, message: object) -> None:
        """Safe from any thread. The worker hears of it through `Link.on_message`."""
        self._commands.put(MESSAGE_MARK + base64.b64encode(pickle.dumps(message)) + b"\n")

    def press_to_stop(self) -> None:
        if self._asked_at is None:
            self._asked_at = time.monotonic()
            self._commands.put(b"stop\n")
        elif (waited_s := time.monotonic() - self._asked_at) > self._patience_s:
            self._signal_all(kill=waited_s > self._patience_s + _KILL_AFTER_S)

    def how_it_ended(self) -> str:
        code = self._process.wait()
        if code >= 0:
            return f"exited with code {code}"
        hint = ", as happens when memory runs out" if -code == _SIGKILL else ""
        return f"was killed by signal {-code} ({signal.strsignal(-code)}){hint}"

    def _read(self) -> None:
        assert self._process.stdout
        with self._process.stdout as pipe:
            for line in pipe:
                if line.endswith(b"\n"):  # A killed worker may leave half a line.
                    self._lines.put(line)
        self._lines.put(None)

    def _write(self) -> None:
        assert self._process.stdin
        with suppress(OSError), self._process.stdin as pipe:
            while command := self._commands.get():
                pipe.write(command)
                pipe.flush()
                del command  # The task can take hundreds of megabytes.

    def _signal_all(self, kill: bool) -> None:
        with suppress(ProcessLookupError, PermissionError, psutil.Error):
            if sys.platform == "win32":
                worker = psutil.Process(self.pid)
                for process in (*worker.children(recursive=True), worker):
                    process.kill()
            else:
                os.killpg(self.pid, signal.SIGKILL if kill else signal.SIGTERM)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._commands.put(None)  # The worker stops when its stdin closes.
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(self._patience_s + _KILL_AFTER_S)
        if self._process.poll() is None:
            self._signal_all(kill=True)
        self._process.wait()
        self._end_leftovers()

    def _end_leftovers(self) -> None:
        """Returns once an engine's processes have gone, so that the next run finds their memory free."""
        # SIGTERM first, so that Python's resource tracker can unlink their shared memory.
        for kill, patience_s in ((False, 3.0), (True, 30.0)):
            deadline = time.monotonic() + patience_s
            self._signal_all(kill)
            while self._group_alive() and time.monotonic() < deadline:
                time.sleep(_POLL_S)

    def _group_alive(self) -> bool:
        if sys.platform == "win32":
            return False
        for pid in psutil.pids():
            with suppress(OSError, psutil.Error):
                if os.getpgid(pid) == self.pid and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                    return True
        return False


def start_worker(task: Task, log: Path, patience_s: float = _PATIENCE_S) -> WorkerProcess:
    """For a task whose log is beside the store."""
    clear_abandoned()
    try:
        return WorkerProcess(task, log, patience_s)
    except OSError as error:
        raise StoreError(f"The worker cannot start: {error}. Check the store's folder and disk.") from error
