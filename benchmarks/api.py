"""The `api` backend at concurrency 64 against a server that takes 200 ms, through the whole command.

python -m benchmarks.api
"""

import json
import tempfile
from pathlib import Path

from benchmarks.command import batch
from benchmarks.loopback import loopback_server
from console.store.database import Store

CONCURRENCY = 64
DELAY_S = 0.2
QUESTIONS = 6400
ROUNDS = 3


def answers_per_s(url: str, folder: Path) -> float:
    """From the start of the first request to the end of the last, each answer committed on the way."""
    rows = (json.dumps({"question": f"What is {n} + 1?", "answer": n + 1}) for n in range(QUESTIONS))
    (folder / "questions.jsonl").write_text("\n".join(rows))
    cloud = {"backend": "api", "model": "loopback", "base_url": url, "concurrency": CONCURRENCY}
    batch({"dataset": {"path": "questions.jsonl"}, "cloud": cloud, "router": {"name": "cloud-only"}}, folder)
    with Store(folder / "store.db") as store:
        ((rate,),) = store.rows(
            "SELECT count(*) / (max(created_at) - min(created_at - latency_s)) FROM answers"
        )
    return rate


def main() -> None:
    ideal = CONCURRENCY / DELAY_S
    with loopback_server(DELAY_S) as url:
        for _ in range(ROUNDS):
            with tempfile.TemporaryDirectory() as name:
                rate = answers_per_s(url, Path(name))
            print(f"{rate:.0f} answers/s of an ideal {ideal:.0f}: {rate / ideal:.1%}", flush=True)


if __name__ == "__main__":
    main()
