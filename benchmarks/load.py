"""Whether `load`, with its defaults, finds the capacity of servers whose capacity is known.

python -m benchmarks.load [SEED...]
"""

import asyncio
import json
import sys
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from aiohttp import web
from scipy.optimize import brentq

TOLERANCE = 0.15
QUESTIONS = 20_000
_CHUNKS = (
    {"choices": [{"index": 0, "delta": {"content": "Yes."}, "finish_reason": "stop"}]},
    {"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 2}},
)
_REPLY = "".join(f"data: {data}\n\n" for data in (*map(json.dumps, _CHUNKS), "[DONE]"))


@dataclass(frozen=True)
class Slots:
    """A server that answers `count` requests at a time. Others wait, or get a 429 if it `refuses`."""

    count: int
    service_s: float
    refuses: bool = False

    def capacity(self, refused: float) -> float:
        """For one that refuses, it is the rate at which Erlang's loss formula gives that share."""
        most = self.count / self.service_s
        return brentq(lambda rate: self._refused_share(rate) - refused, 0, 2 * most) if self.refuses else most

    def _refused_share(self, rate: float) -> float:
        share, offered = 1.0, rate * self.service_s
        for slots in range(1, self.count + 1):
            share = offered * share / (slots + offered * share)
        return share

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[str]:
        free_at = [0.0] * self.count

        async def answer(request: web.Request) -> web.Response:
            await request.read()
            # Each slot keeps its own schedule, so that a late timer on a busy machine takes no capacity away.
            now, slot = time.monotonic(), free_at.index(min(free_at))
            if self.refuses and free_at[slot] > now:
                return web.json_response({"error": {"message": "Too many requests"}}, status=429)
            free_at[slot] = max(free_at[slot], now) + self.service_s
            await asyncio.sleep(free_at[slot] - now)
            return web.Response(text=_REPLY, content_type="text/event-stream")

        app = web.Application()
        app.router.add_post("/v1/chat/completions", answer)
        await (runner := web.AppRunner(app)).setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            yield f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
        finally:
            await runner.cleanup()


@dataclass(frozen=True)
class Case:
    name: str
    sides: dict[str, Slots]

    @property
    def capacity(self) -> float:
        """With two sides, the random router gives each half, so one may refuse 10% of what it gets."""
        ways = len(self.sides)
        return ways * min(server.capacity(0.05 * ways) for server in self.sides.values())


CASES = (
    Case("1 slot of 250 ms, with a queue", {"edge": Slots(1, 0.25)}),
    Case("4 slots of 200 ms, with a queue", {"edge": Slots(4, 0.2)}),
    Case("48 slots of 1 s, with a queue", {"edge": Slots(48, 1.0)}),
    Case("16 slots of 500 ms, then 429", {"edge": Slots(16, 0.5, refuses=True)}),
    Case(
        "half to that one, with a fallback", {"edge": Slots(64, 0.1), "cloud": Slots(16, 0.5, refuses=True)}
    ),
)


async def search(case: Case, seed: int, folder: Path) -> dict[str, Any]:
    router = "edge-only" if len(case.sides) == 1 else "random"
    job: dict[str, Any] = {"dataset": {"path": "questions.jsonl"}, "router": {"name": router}}
    async with AsyncExitStack() as stack:
        for side, server in case.sides.items():
            url = await stack.enter_async_context(server.serving())
            job[side] = {
                "backend": "api",
                "model": side,
                "base_url": url,
                "concurrency": 256,
                "max_retries": 0,
            }
        (file := folder / f"job-{CASES.index(case)}.yaml").write_text(json.dumps(job))
        arguments = ("load", file, "--seed", str(seed), "--json", "--db", file.with_suffix(".db"))
        pipe = asyncio.subprocess.PIPE
        command = await asyncio.create_subprocess_exec(
            sys.executable, "-m", "console", *arguments, stdout=pipe, stderr=pipe
        )
        out, err = await command.communicate()
    if command.returncode:
        sys.exit(err.decode())
    return json.loads(out)


async def main(seeds: list[int]) -> None:
    """The cases run side by side, since each of them mostly waits."""
    worst = 0.0
    with tempfile.TemporaryDirectory() as name:
        rows = (json.dumps({"question": f"Is {number} a number?"}) for number in range(QUESTIONS))
        Path(name, "questions.jsonl").write_text("\n".join(rows))
        for seed in seeds:
            results = await asyncio.gather(*(search(case, seed, Path(name)) for case in CASES))
            for case, result in zip(CASES, results, strict=True):
                error = (found := result["capacity"] or 0.0) / case.capacity - 1
                worst = max(worst, abs(error))
                figures = f"known {case.capacity:.1f}, found {found:g} ({error:+.0%})"
                print(f"seed {seed}, {case.name}: {figures} in {len(result['steps'])} steps", flush=True)
                for warning in result["warnings"]:
                    print(f"    {warning}", flush=True)
    print(f"The largest error is {worst:.0%}.")
    sys.exit(worst > TOLERANCE)


if __name__ == "__main__":
    asyncio.run(main([int(seed) for seed in sys.argv[1:]] or [0, 1, 2]))
