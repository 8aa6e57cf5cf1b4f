"""Grades replies in a process of their own, so that no reply can delay a timing, a commit or a stop."""

import asyncio
import json
import pickle
import sys
from collections import deque
from collections.abc import Callable
from contextlib import suppress

import psutil

from console.conversation import ToolCall
from console.errors import OperatorError
from console.graders import child
from console.graders.expected import Expected, Grade
from console.records import Answer, FinishReason, Reference

TIME_LIMIT_S = 5.0
"""For one reply, in seconds of CPU time, so that a busy machine gives the same grades as an idle one."""
_CHECK_EVERY_S = 0.25
# A batch is sent once it is this large, so that the child grades it while the next is read from the cache.
_BATCH = 64

_Task = tuple[Expected, str, FinishReason, tuple[ToolCall, ...]]


class GradingProcess:
    """A reply that uses up its time limit, or that crashes the grader, is `unparsed`. The rest go on."""

    def __init__(self, warn: Callable[[str], object], time_limit_s: float = TIME_LIMIT_S) -> None:
        self._warn, self._time_limit_s = warn, time_limit_s
        self._waiting: deque[tuple[_Task, asyncio.Future[Grade]]] = deque()
        self._unsent: list[_Task] = []
        self._child: asyncio.subprocess.Process | None = None
        self._supervisor: asyncio.Task[None] | None = None
        self._failure: OperatorError | None = None

    def start(self) -> None:
        """The first reply would start it too, but by then a model may be being timed."""
        self._supervisor = self._supervisor or asyncio.create_task(self._supervise())

    def grade(self, expected: Expected, answer: Answer | Reference) -> asyncio.Future[Grade]:
        if self._failure:
            raise self._failure
        self.start()
        loop = asyncio.get_running_loop()
        task = (expected, answer.text, answer.finish_reason or "stop", answer.tool_calls)
        self._waiting.append((task, graded := loop.create_future()))
        self._unsent.append(task)
        if len(self._unsent) == 1:
            loop.call_soon(self._send)
        elif len(self._unsent) >= _BATCH:
            self._send()
        return graded

    async def close(self) -> None:
        if self._supervisor:
            self._supervisor.cancel()
            with suppress(asyncio.CancelledError):
                await self._supervisor

    def _send(self) -> None:
        if self._child and self._child.stdin and self._unsent:
            self._child.stdin.write(pickle.dumps(self._unsent))
            self._unsent = []

    async def _supervise(self) -> None:
        try:
            while True:
                cause = await self._run_child()
                if self._waiting:
                    self._warn(f"a reply is counted as unparsed, because grading it {cause}.")
                    self._settle(Grade("unparsed"))
                self._unsent = [task for task, _ in self._waiting]
        except OSError as error:
            self._failure = OperatorError(
                f"the grader cannot start: {error}. Finished answers are kept: run the job again."
            )
            for _, graded in self._waiting:
                if not graded.done():
                    graded.set_exception(self._failure)

    async def _run_child(self) -> str:
        """Returns what went wrong with the first waiting reply."""
        command = (sys.executable, "-P", "-m", child.__name__)
        pipe = asyncio.subprocess.PIPE
        process = self._child = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe)
        try:
            self._send()
            return await self._read_grades(process)
        finally:
            self._child = None
            with suppress(ProcessLookupError):
                process.kill()
            await process.communicate()

    async def _read_grades(self, process: asyncio.subprocess.Process) -> str:
        assert process.stdout
        loading, partial_line, stalled_at_s = True, b"", None
        while True:
            try:
                async with asyncio.timeout(_CHECK_EVERY_S if self._waiting else 1.0):
                    data = await process.stdout.read(2**16)
            except TimeoutError:
                if loading or not self._waiting:
                    continue
                used_s = _cpu_time_s(process.pid)
                stalled_at_s = used_s if stalled_at_s is None else stalled_at_s
                if used_s - stalled_at_s > self._time_limit_s:
                    return f"took over {self._time_limit_s:g} seconds"
                continue
            if not data and loading:
                raise OSError("it ended while loading, and the log says why")
            if not data:
                return "failed, and the log says why"
            *lines, partial_line = (partial_line + data).split(b"\n")
            stalled_at_s = None
            for line in map(bytes.decode, lines):
                loading = line.strip() == child.LOADING
                if line.startswith("["):
                    self._settle(Grade(*json.loads(line)))

    def _settle(self, grade: Grade) -> None:
        _, graded = self._waiting.popleft()
        if not graded.cancelled():
            graded.set_result(grade)


def _cpu_time_s(pid: int) -> float:
    """On Windows, a virtual environment's Python is a launcher, and its child does the work."""
    try:
        process = psutil.Process(pid)
        return float(sum(sum(one.cpu_times()[:2]) for one in (process, *process.children())))
    except psutil.Error:
        return 0.0
