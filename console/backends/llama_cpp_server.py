"""One llama-server process, from its start to its end."""

import asyncio
import logging
import re
import secrets
import signal
import subprocess
import sys
import threading
from collections import deque
from contextlib import ExitStack, suppress
from typing import Any

import aiohttp
import psutil

from console.config.llama_cpp_flags import Flags
from console.errors import BackendError, RequestError
from console.files import scratch_folder
from console.telemetry.llama_build import LOG_FLAGS, server_environment
from console.text import one_line

log = logging.getLogger(__name__)

_POLL_S = 0.05
_LOG_LINES = 20_000
_SIGKILL = 9  # Windows has no name for it.
# Its stdin closes when our process ends, however that comes about and on every system.
_WATCHER = """
import os, signal, sys
for number in (signal.SIGINT, signal.SIGTERM):
    signal.signal(number, signal.SIG_IGN)
sys.stdin.read()
os.kill(int(sys.argv[1]), 9)
"""
_ERROR_LINE = re.compile(r"^(?:[\d.]+ E (?:[\w ]+: )?|(?=error))(.+)", re.MULTILINE)
_DAMAGED = re.compile(r"corrupted or incomplete|failed to read|invalid magic|invalid split")
_NO_MEMORY = re.compile(r"failed to allocate|out of memory|unable to allocate|bad_alloc")


class Server:
    def __init__(self, program: str, flags: Flags) -> None:
        self.key = secrets.token_hex(24)
        """Other users of this machine can reach the port and read a command line, but not the environment."""
        self.url = ""
        self.model, self._flags = str(flags["--model"]), flags
        self._lines: deque[str] = deque(maxlen=_LOG_LINES)
        self._owned = ExitStack()
        words = (str(word) for pair in flags.items() for word in pair if word is not None)
        command = [program, *LOG_FLAGS, *words]
        log.info("starting %s", subprocess.list2cmdline(command))
        try:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=server_environment(self._owned.enter_context(scratch_folder()))
                | {"LLAMA_API_KEY": self.key},
            )
        except OSError as error:
            self._owned.close()
            raise BackendError(f"{program} cannot be run: {error.strerror}.") from error
        self.pid = self._process.pid
        watch = [sys.executable, "-I", "-S", "-c", _WATCHER, str(self.pid)]
        self._watcher = subprocess.Popen(watch, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
        self._reader = threading.Thread(target=self._follow, name="llama-server", daemon=True)
        self._reader.start()

    @property
    def said(self) -> str:
        return "".join(self._lines.copy())

    @property
    def has_ended(self) -> bool:
        return self._process.returncode is not None

    def _follow(self) -> None:
        assert self._process.stdout
        with self._process.stdout as output:
            for line in output:
                self._lines.append(line.decode(errors="replace"))
        self._process.wait()
        # From now on the number may be another process's.
        self._watcher.kill()
        self._watcher.communicate()

    async def loaded(self) -> None:
        while not self.has_ended:
            if not self.url and (port := self._port()):
                self.url = f"http://127.0.0.1:{port}"
            if self.url:
                with suppress(RequestError, aiohttp.ClientError):
                    await self._call("health")
                    return
            await asyncio.sleep(_POLL_S)
        log.error("llama-server did not start:\n%s", self.said)
        raise BackendError(self._why_it_did_not_start())

    def _port(self) -> int | None:
        """The server picks a free one itself. One that we picked could be taken before it binds."""
        with suppress(psutil.Error):
            process = psutil.Process(self.pid)
            for member in (process, *process.children(recursive=True)):
                for found in member.net_connections("tcp4"):
                    if found.status == psutil.CONN_LISTEN and found.laddr:
                        return found.laddr.port
        return None

    async def ask(self, route: str, body: dict[str, Any] | None = None) -> Any:
        """For the routes that the `api` client does not have. Raises `RequestError` if the server refuses."""
        try:
            return await self._call(route, body)
        except aiohttp.ClientError as error:
            raise await self.crash() or BackendError("the connection to llama-server broke.") from error

    async def _call(self, route: str, body: dict[str, Any] | None = None) -> Any:
        headers, method = {"Authorization": f"Bearer {self.key}"}, "GET" if body is None else "POST"
        url, patient = f"{self.url}/{route}", aiohttp.ClientTimeout()
        async with aiohttp.request(method, url, json=body, headers=headers, timeout=patient) as response:
            found = await response.json()
        if not response.ok:
            raise RequestError(f"llama-server refuses it: {one_line(str(found['error']['message']), 300)}")
        return found

    async def crash(self) -> BackendError | None:
        """For after a connection broke, which comes a moment before the end of the process shows."""
        await asyncio.to_thread(self._reader.join, 2.0)
        if not self.has_ended:
            return None
        if self._lines:
            log.error("llama-server ended with:\n%s", "".join(list(self._lines)[-20:]))
            self._lines.clear()
        reason = f"llama-server {self._how_it_ended()}"
        error = BackendError(f"{reason}. The answers so far are kept, and the same command resumes.")
        return error.with_reason(reason)

    def _how_it_ended(self) -> str:
        if (code := self._process.returncode) >= 0:
            return f"exited with code {code}"
        hint = ", as happens when memory runs out" if -code == _SIGKILL else ""
        return f"was killed by signal {-code} ({signal.strsignal(-code)}){hint}"

    def _why_it_did_not_start(self) -> str:
        errors = _ERROR_LINE.findall(self.said)
        cause = one_line(errors[0], 300).rstrip(".") if errors else f"it {self._how_it_ended()}"
        if _DAMAGED.search(cause):
            fix = "The file is damaged or cut short. Download or convert it again."
        elif _NO_MEMORY.search("\n".join(errors)) or self._process.returncode == -_SIGKILL:
            fix = "Lower context_size, concurrency or gpu_layers, or choose a smaller file."
        elif kind := self._flags.get("--spec-type"):
            fix = f"Check that it can speculate with {kind}, or set speculation.method to none."
        else:
            # Some builds exit before they have written their log.
            fix = "The file may be damaged or cut short, or hold a model that this llama.cpp does not know."
        draft = f" with {self._flags['--model-draft']}" if "--model-draft" in self._flags else ""
        return f"llama-server cannot load {self.model}{draft}: {cause}. {fix}"

    async def close(self) -> None:
        """It has nothing to save, and would put off a gentler signal until its pass has ended."""
        with suppress(psutil.Error):
            # `program` may be a script that starts the real one.
            for child in () if self.has_ended else psutil.Process(self.pid).children(recursive=True):
                child.kill()
        self._process.kill()
        await asyncio.to_thread(self._reader.join)
        self._owned.close()
