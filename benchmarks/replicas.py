"""What a second replica adds, and how many answers a second the coordinator can take.

scripts/only-loopback python -m benchmarks.replicas

SmolLM2-135M-Instruct must have been downloaded before, since the namespace has no way out.
"""

import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncGenerator
from pathlib import Path
from unittest.mock import patch

from benchmarks.workloads import SMALL, data_path
from console import events
from console.backends.base import OnPhase, Ready
from console.backends.process import prepare_for_inference
from console.backends.replicas.backend import ReplicatedBackend
from console.config.document import JobDocument
from console.config.resolve import resolve
from console.pipeline.benchmark import Benchmark
from console.pipeline.side import RunContext
from console.records import Conditions, Delta, Finish, Message, Question, Sampling, Usage
from console.store.database import Store
from console.store.runs import started_run
from tests.support.cluster import only_loopback

QUESTIONS, REPLY_TOKENS, ROUNDS = 16, 64, 3
STAND_IN_ANSWERS, STAND_IN_CONCURRENCY = 6000, 32


def job_file(folder: Path, dataset: dict, **edge: object) -> Path:
    side = {"backend": "huggingface", "model": SMALL, "max_tokens": REPLY_TOKENS, **edge}
    (file := folder / "job.json").write_text(
        json.dumps({"dataset": dataset, "edge": side, "router": {"name": "edge-only"}})
    )
    return file


def answers_per_s(folder: Path, replicas: int | None) -> float:
    """Of the real command, from the first request to the last answer."""
    job = job_file(folder, {"path": str(data_path("gsm8k")), "limit": QUESTIONS}, replicas=replicas)
    command = [
        sys.executable,
        "-m",
        "console",
        "--batch",
        job,
        "--json",
        "--remeasure",
        "--db",
        folder / "s.db",
    ]
    done = subprocess.run(command, capture_output=True, check=True, env=os.environ | {"OMP_NUM_THREADS": "1"})
    edge = json.loads(done.stdout)["runs"][0]["edge"]
    return edge["total_tokens_per_s"] * edge["generated"] / edge["completion_tokens"]


def scaling(folder: Path) -> float:
    """Returns the answers a second of one replica."""
    names = {None: "one thread, without Ray", 1: "1 replica", 2: "2 replicas"}
    rounds = [{count: answers_per_s(folder, count) for count in names} for _ in range(ROUNDS)]
    print(f"{'':<24}{'answers/s':>10}  x 1 replica, in each round")
    for count, name in names.items():
        ratios = ", ".join(f"{found[count] / found[1]:.2f}" for found in rounds)
        print(f"{name:<24}{statistics.median(found[count] for found in rounds):>10.2f}  {ratios}", flush=True)
    return statistics.median(found[1] for found in rounds)


class StandIn:
    """It takes no time, and sends what a real backend does: each token apart, with its log-probability."""

    def __init__(self, *_: object) -> None: ...

    async def start(self, on_phase: OnPhase) -> Ready:
        return Ready(Conditions("a stand-in", STAND_IN_CONCURRENCY), {})

    async def stream(
        self, messages: list[Message], sampling: Sampling
    ) -> AsyncGenerator[Delta | Finish, None]:
        for number in range(sampling.max_tokens):
            yield Delta(f" {number}", 1, (-0.5,))
        yield Finish("stop", Usage(100, sampling.max_tokens))

    def peak_memory(self) -> None: ...


async def coordinator(folder: Path, reply_tokens: int) -> tuple[float, float]:
    """Answers a second, and the coordinator's seconds of processor time for each, Ray's own threads included.

    It is the whole of a run's worker: it asks, commits each answer, grades it and encodes the events.
    """
    own = {"replicas": 2, "concurrency": STAND_IN_CONCURRENCY, "max_tokens": reply_tokens, "device": "cpu"}
    job = resolve(JobDocument.load(job_file(folder, {"path": "starter"}, **own)))[0].job
    questions = [
        Question(str(n), f"{'Some words. ' * 30}What is {n} + 1?", str(n + 1))
        for n in range(STAND_IN_ANSWERS)
    ]
    marks: list[tuple[float, float]] = []

    def emit(event: events.Event) -> None:
        events.encode(event)
        if isinstance(event, events.AnswerStored):
            marks.append((time.perf_counter(), time.process_time()))

    def with_stand_ins(settings: object, _: None, workload: object, cluster: object) -> ReplicatedBackend:
        return ReplicatedBackend(settings, cluster, workload, StandIn)

    with (
        Store(folder / f"{reply_tokens}.db") as store,
        started_run(store, job, questions) as run_id,
        patch("console.pipeline.side.create_backend", with_stand_ins),
    ):
        benchmark = Benchmark(RunContext(job, run_id, store, "use", emit))
        try:
            await benchmark.run(questions)
        finally:
            await benchmark.close()
    (first_s, first_cpu_s), (last_s, last_cpu_s) = marks[0], marks[-1]
    return (len(marks) - 1) / (last_s - first_s), (last_cpu_s - first_cpu_s) / (len(marks) - 1)


async def coordinator_table(folder: Path) -> float:
    """Returns the answers a second for replies as long as the real ones."""
    print(f"\n{'reply tokens':>12}{'answers/s':>11}{'CPU ms each':>13}")
    found = {tokens: await coordinator(folder, tokens) for tokens in (REPLY_TOKENS, 512)}
    for tokens, (rate, cpu_s) in found.items():
        print(f"{tokens:>12}{rate:>11.0f}{1000 * cpu_s:>13.2f}")
    return found[REPLY_TOKENS][0]


def main() -> None:
    if not only_loopback():
        sys.exit("This starts Ray. Run it as: scripts/only-loopback python -m benchmarks.replicas")
    prepare_for_inference()
    with tempfile.TemporaryDirectory() as folder:
        of_one = scaling(Path(folder))
        most = asyncio.run(coordinator_table(Path(folder)))
    print(f"\nAn estimate: the coordinator could feed {most / of_one:,.0f} replicas like these.")


if __name__ == "__main__":
    main()
