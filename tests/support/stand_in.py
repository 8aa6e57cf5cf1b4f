"""A backend for replicas that loads at once and fails on cue, so that a fault can be placed exactly."""

import asyncio
import os
from pathlib import Path

from console.backends.base import Ready
from console.errors import EngineCrashError
from console.records import Conditions, Delta, Finish, Usage

POISON = "poison"


class StandIn:
    """It waits for the files `load` and `reply` among its cues, and fails to load if there is a `crash`."""

    def __init__(self, cues: Path, *_):
        self._cues = cues

    async def _cue(self, name):
        while not (self._cues / name).exists():
            await asyncio.sleep(0.02)

    async def start(self, on_phase):
        on_phase("warm-up")
        await self._cue("load")
        if (self._cues / "crash").exists():
            raise EngineCrashError("the engine did not start.")
        return Ready(Conditions("a stand-in", 1), {})

    async def stream(self, messages, sampling):
        if (asked := messages[-1]["content"]) == POISON:
            os._exit(1)
        yield Delta(asked, 1, (-0.5,))
        await self._cue("reply")
        yield Finish("stop", Usage(1, 1))

    def peak_memory(self):
        return None
