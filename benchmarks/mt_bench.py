"""Writes GPT-4's recorded answers to MT-Bench as a request log, with a job that judges a local edge against them.

python -m benchmarks.mt_bench FOLDER
cloudedge-console tune FOLDER/job.yaml
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from benchmarks.workloads import data_path

CLOUD = "gpt-4-1106-preview"
JOB = {
    "name": "mt-bench",
    "dataset": {"path": "requests.jsonl", "grader": "judge"},
    "edge": {
        "backend": "huggingface",
        "model": "HuggingFaceTB/SmolLM2-360M-Instruct",
        "max_tokens": 512,
        "concurrency": 16,
    },
    # It is never called, because the log's replies stand in for it.
    "cloud": {"backend": "api", "model": CLOUD, "price": {"input": 10, "output": 30}},
    "judge": {
        "backend": "huggingface",
        "model": "HuggingFaceTB/SmolLM2-1.7B-Instruct",
        "max_tokens": 128,
        "concurrency": 8,
    },
    "router": {"name": "edge-only"},
}


def _rows(name: str) -> list[dict[str, Any]]:
    return [json.loads(line) for line in Path(data_path(f"mt_bench/{name}")).read_bytes().splitlines()]


def requests() -> Iterator[dict[str, Any]]:
    """One for each turn. The second holds the first, with the answer that it got."""
    recorded = (row for row in _rows("judged_answers.jsonl") if row["model"] == CLOUD)
    answers = {(row["question_id"], row["turn"]): row["answer"] for row in recorded}
    for question in _rows("question.jsonl"):
        number, messages = question["question_id"], []
        for turn, text in enumerate(question["turns"], start=1):
            messages += [
                {"role": "user", "content": text},
                {"role": "assistant", "content": answers[number, turn]},
            ]
            about = {"id": f"{number}-{turn}", "subject": question["category"], "model": CLOUD}
            yield about | {"messages": list(messages)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "requests.jsonl").write_text("".join(json.dumps(row) + "\n" for row in requests()), "utf-8")
    (folder / "job.yaml").write_text(yaml.safe_dump(JOB, sort_keys=False), "utf-8")


if __name__ == "__main__":
    main()
