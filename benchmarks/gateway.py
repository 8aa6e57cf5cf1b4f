"""What the gateway adds to a request, and whether it loses any of many streams at once.

python -m benchmarks.gateway
"""

import asyncio
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import aiohttp

from benchmarks.loopback import REPLY, loopback_server
from benchmarks.workloads import data_path
from console.config.dataset import DatasetSettings
from console.datasets.loading import load_dataset

REQUESTS = 1000
STREAMS, ROUNDS = 100, 20
MODELS = ("--edge", "mistralai/Mixtral-8x7B-Instruct-v0.1", "--cloud", "gpt-4-1106-preview")


def command(folder: Path, *arguments: str | Path) -> list[str | Path]:
    return [sys.executable, "-m", "console", *arguments, "--db", folder / "store.db"]


@contextmanager
def gateway(folder: Path, upstream: str) -> Iterator[str]:
    side = json.dumps({"backend": "api", "model": "loopback", "base_url": upstream, "concurrency": STREAMS})
    sides = ("--set", f"edge={side}", "--set", f"cloud={side}")
    serving = command(folder, "serve", folder / "policy.yaml", *sides, "--port", "0", "--json")
    with subprocess.Popen(serving, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            yield json.loads(process.stdout.readline())["url"]
        finally:
            process.terminate()


async def ask(session: aiohttp.ClientSession, url: str, question: str) -> tuple[float, bool]:
    """Seconds to the end of the stream, and whether it was whole."""
    body = {"model": "any", "messages": [{"role": "user", "content": question}], "stream": True}
    started = time.perf_counter()
    async with session.post(f"{url}/chat/completions", json=body) as response:
        *events, last, _ = (await response.text()).split("\n\n")
    seconds = time.perf_counter() - started
    choices = (choice for event in events for choice in json.loads(event.removeprefix("data:"))["choices"])
    return seconds, last == "data: [DONE]" and "".join(
        one["delta"].get("content", "") for one in choices
    ) == REPLY


async def added_latency(direct: str, routed: str, questions: list[str]) -> None:
    async with aiohttp.ClientSession() as session:
        pairs = [
            [(await ask(session, url, question))[0] for url in (direct, routed)] for question in questions
        ]
    cuts = [
        statistics.quantiles(seconds, n=20)
        for seconds in (*zip(*pairs, strict=True), [b - a for a, b in pairs])
    ]
    for name, cut in zip(("direct", "through the gateway", "added"), cuts, strict=True):
        print(f"{name:<20} p50 {1000 * cut[9]:.1f} ms, p95 {1000 * cut[18]:.1f} ms")


async def many_streams(url: str, questions: list[str]) -> None:
    async def client(session: aiohttp.ClientSession, question: str) -> int:
        return sum([(await ask(session, url, question))[1] for _ in range(ROUNDS)])

    started = time.perf_counter()
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        whole = sum(await asyncio.gather(*(client(session, question) for question in questions[:STREAMS])))
    rate = STREAMS * ROUNDS / (time.perf_counter() - started)
    print(f"{STREAMS} streams at once: {whole:,} of {STREAMS * ROUNDS:,} whole, {rate:.0f} a second")


def main() -> None:
    questions = [
        one.text for one in load_dataset(DatasetSettings(path=data_path("mmlu"), limit=REQUESTS)).questions
    ]
    with tempfile.TemporaryDirectory() as name:
        table = ("--table", data_path("routellm/mmlu"), *MODELS, "--train-size", "1500")
        subprocess.run(
            command(folder := Path(name), "tune", *table, "-o", folder), check=True, capture_output=True
        )
        assert "name: learned" in (folder / "policy.yaml").read_text()
        with loopback_server(0) as direct, gateway(folder, direct) as routed:
            asyncio.run(added_latency(direct, routed, questions))
        with loopback_server(1) as slow, gateway(folder, slow) as routed:
            asyncio.run(many_streams(routed, questions))


if __name__ == "__main__":
    main()
