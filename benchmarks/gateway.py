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
from itertools import product
from pathlib import Path

import aiohttp

from benchmarks.loopback import REPLY, loopback_server
from benchmarks.workloads import data_path
from console.config.dataset import DatasetSettings
from console.datasets.loading import load_dataset

REQUESTS, REQUEST_BYTES, BLOCK = 2000, 2000, 50
LARGE_BYTES = (250_000, 500_000, 1_000_000, 2_000_000)
STREAMS, ROUNDS = 100, 20
MODELS = ("--edge", "mistralai/Mixtral-8x7B-Instruct-v0.1", "--cloud", "gpt-4-1106-preview")


def command(folder: Path, *arguments: str | Path) -> list[str | Path]:
    return [sys.executable, "-m", "console", *arguments, "--db", folder / "store.db"]


@contextmanager
def gateway(folder: Path, edge: str, cloud: str, every_rule: bool) -> Iterator[tuple[str, int]]:
    """Its URL and its process id. `edge` and `cloud` are the URLs of the sides."""
    side = {"backend": "api", "model": "loopback", "concurrency": STREAMS}
    settings = {"edge": side | {"base_url": edge}, "cloud": side | {"base_url": cloud}}
    if every_rule:
        settings["cloud"] |= {"price": {"input": 0.15, "output": 0.6}, "max_cost_usd": 1000}
        settings["rules"] = {"private": {"patterns": [r"ACME-\d{6}"]}, "sticky": True}
        settings["serve"] = {"record": str(folder / "record.jsonl"), "shadow": 0.05, "cloud_fallback": True}
    flags = [word for name, value in settings.items() for word in ("--set", f"{name}={json.dumps(value)}")]
    serving = command(folder, "serve", folder / "policy.yaml", *flags, "--port", "0", "--json")
    with subprocess.Popen(serving, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            yield json.loads(process.stdout.readline())["url"], process.pid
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


async def added_latency(direct: str, routed: dict[str, str], questions: list[str]) -> None:
    """The gateways take turns in short blocks, so that all meet the same noise and none runs beside another."""
    added_s = {name: [] for name in routed}
    async with aiohttp.ClientSession() as session:
        for start, (name, url) in product(range(0, len(questions), BLOCK), routed.items()):
            for question in questions[start : start + BLOCK]:
                plain, through = [(await ask(session, one, question))[0] for one in (direct, url)]
                added_s[name].append(through - plain)
    for name, seconds in added_s.items():
        cuts = statistics.quantiles(seconds, n=20)
        print(f"{name}: it adds {1000 * cuts[9]:.1f} ms at p50, and {1000 * cuts[18]:.1f} ms at p95")


async def large_requests(direct: str, routed: str, text: str) -> None:
    async with aiohttp.ClientSession() as session:
        for size in LARGE_BYTES:
            # Each try is other text, so that no cache can help.
            parts = [text[1000 * n :][:size] for n in range(5)]
            seconds = [[(await ask(session, url, part))[0] for url in (direct, routed)] for part in parts]
            added_ms = 1000 * statistics.median(through - plain for plain, through in seconds)
            print(
                f"{size:>9,} characters: it adds {added_ms:.0f} ms, or {added_ms / size * 1e6:.0f} for a million"
            )


async def many_streams(url: str, questions: list[str]) -> None:
    async def client(session: aiohttp.ClientSession, question: str) -> int:
        return sum([(await ask(session, url, question))[1] for _ in range(ROUNDS)])

    started = time.perf_counter()
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        whole = sum(await asyncio.gather(*(client(session, question) for question in questions[:STREAMS])))
    rate = STREAMS * ROUNDS / (time.perf_counter() - started)
    print(f"{STREAMS} streams at once: {whole:,} of {STREAMS * ROUNDS:,} whole, {rate:.0f} a second")


def write_policy(folder: Path) -> None:
    table = ("--table", data_path("routellm/mmlu"), *MODELS, "--train-size", "1500")
    subprocess.run(command(folder, "tune", *table, "-o", folder), check=True, capture_output=True)
    assert "name: learned" in (folder / "policy.yaml").read_text()


def mmlu_questions() -> list[str]:
    return [one.text for one in load_dataset(DatasetSettings(path=data_path("mmlu"))).questions]


def main() -> None:
    text = "\n\n".join(mmlu_questions())
    step = len(text) // REQUESTS
    questions = [text[start : start + REQUEST_BYTES] for start in range(0, step * REQUESTS, step)]
    with tempfile.TemporaryDirectory() as name:
        write_policy(folder := Path(name))
        with (
            loopback_server(0) as direct,
            gateway(folder, direct, direct, False) as (plain, _),
            gateway(folder, direct, direct, True) as (ruled, _),
        ):
            asyncio.run(added_latency(direct, {"no rules": plain, "every rule": ruled}, questions))
            asyncio.run(large_requests(direct, ruled, text))
        with loopback_server(1) as slow, gateway(folder, slow, slow, True) as (ruled, _):
            asyncio.run(many_streams(ruled, questions))


if __name__ == "__main__":
    main()
