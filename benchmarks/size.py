"""Time and memory for large datasets and ten times smaller ones, fresh from a loopback server and then cached.

python -m benchmarks.size [mmlu | log]
"""

import argparse
import json
import random
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.command import batch
from benchmarks.loopback import loopback_server
from benchmarks.workloads import data_path
from console.config.dataset import DatasetSettings
from console.datasets.loading import load_dataset

_SAMPLE = 1000
_WORDS = "the my order parcel refund café late when please size return tent arrived broken thanks"


def mmlu() -> None:
    """All of MMLU, once and ten times over."""
    questions = load_dataset(DatasetSettings(path=data_path("mmlu"))).questions
    print(f"{'questions':>10}{'':<8}{'seconds':>9}{'ms each':>9}{'peak MB':>9}{'store MB':>10}")
    for copies in (1, 10):
        with tempfile.TemporaryDirectory() as name, loopback_server(0) as url:
            rows = (
                json.dumps({"question": f"({copy}) {one.text}", "answer": one.gold, "subject": one.subject})
                for copy in range(copies)
                for one in questions
            )
            (Path(name) / "questions.jsonl").write_text("\n".join(rows))
            for label in ("fresh", "cached"):
                result = batch(_job({"path": "questions.jsonl"}, url), Path(name))
                count, stored = result.run["questions"], (Path(name) / "store.db").stat().st_size / 1e6
                figures = f"{result.seconds:>9.1f}{1000 * result.seconds / count:>9.2f}{result.peak_mb:>9.0f}"
                print(f"{count:>10,} {label:<7}{figures}{stored:>10.0f}", flush=True)


def log() -> None:
    """A sample from a LiteLLM log. A cached run spends nearly all its time on reading the log."""
    print(f"{'logged':>10}{'':<8}{'log MB':>9}{'asked':>9}{'seconds':>9}{'peak MB':>9}")
    for count in (10_000, 100_000):
        with tempfile.TemporaryDirectory() as name, loopback_server(0) as url:
            write_log(file := Path(name) / "log.jsonl", count)
            for label in ("fresh", "cached"):
                result = batch(_job({"path": file.name, "limit": _SAMPLE, "grader": "none"}, url), Path(name))
                sizes = f"{file.stat().st_size / 1e6:>9.0f}{result.run['questions']:>9,}"
                print(
                    f"{count:>10,} {label:<7}{sizes}{result.seconds:>9.1f}{result.peak_mb:>9.0f}", flush=True
                )


def write_log(file: Path, count: int) -> None:
    """Each conversation takes about 5 kB: a system message, three exchanges, a question, a tool and a reply."""
    chance = random.Random(0)
    texts = [" ".join(chance.choices(_WORDS.split(), k=75)) for _ in range(1000)]
    parameters = {"type": "object", "properties": {"order": {"type": "integer"}}, "required": ["order"]}
    tools = [{"type": "function", "function": {"name": "track", "parameters": parameters}}]
    with file.open("w") as out:
        for number in range(count):
            roles = ("system", *("user", "assistant") * 4)
            *messages, reply = (
                {"role": role, "content": f"{number} {chance.choice(texts)}"} for role in roles
            )
            row = {"id": f"call-{number}", "trace_id": f"session-{number}", "call_type": "acompletion"}
            row |= {"status": "success", "model": "large"}
            times = {"startTime": 1.7e9 + number, "endTime": 1.7e9 + number + 1}
            usage = {"prompt_tokens": 900, "completion_tokens": 100}
            response = {"choices": [{"message": reply, "finish_reason": "stop"}], "usage": usage}
            call = {"messages": messages, "model_parameters": {"tools": tools}, "response": response}
            print(json.dumps(row | times | call), file=out)


def _job(dataset: dict[str, Any], url: str) -> dict[str, Any]:
    cloud = {"backend": "api", "model": "loopback", "base_url": url, "concurrency": 16}
    return {"dataset": dataset, "cloud": cloud, "router": {"name": "cloud-only"}}


def main() -> None:
    parts = {"mmlu": mmlu, "log": log}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts)
    chosen = parser.parse_args().part
    for name in [chosen] if chosen else parts:
        parts[name]()


if __name__ == "__main__":
    main()
