"""CPU time and memory of `tune --table`, on RouteLLM's tables and on copies of them.

The APGR serves to compare two versions. On a table of copies it flatters the router, which has met them.

python -m benchmarks.tuning [mmlu | mmlu-x10 | gsm8k-x10]...
"""

import csv
import json
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.workloads import data_path

EDGE, CLOUD = "mistralai/Mixtral-8x7B-Instruct-v0.1", "gpt-4-1106-preview"
TABLES = {"mmlu": ("mmlu", 1), "mmlu-x10": ("mmlu", 10), "gsm8k-x10": ("gsm8k_responses.csv", 10)}
"""Each with its source and the number of copies. Only GSM8K has the models' replies."""


def write_table(source: Path, copies: int, file: Path) -> int:
    """Each copy of a question is numbered, so that it counts as a new one. Returns the number of rows."""
    rows: list[dict[str, str]] = []
    for part in sorted(source.glob("*.csv")) if source.is_dir() else [source]:
        with part.open(encoding="utf-8", newline="") as text:
            rows += csv.DictReader(text)
    with file.open("w", encoding="utf-8", newline="") as text:
        writer = csv.DictWriter(text, list(rows[0]))
        writer.writeheader()
        for copy in range(copies):
            writer.writerows(row | {"prompt": f"(copy{copy}) {row['prompt']}"} for row in rows)
    return len(rows) * copies


def children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def peak_mb(process: psutil.Popen) -> float:
    """The most resident memory that the command and its worker hold together, sampled until they end."""
    samples = [0]
    while process.poll() is None:
        with suppress(psutil.Error):
            samples.append(sum(one.memory_info().rss for one in (process, *process.children())))
        time.sleep(0.05)
    return max(samples) / 1e6


def measure(name: str, folder: Path) -> None:
    source, copies = TABLES[name]
    rows = write_table(Path(data_path(f"routellm/{source}")), copies, folder / "table.csv")
    flags = ["--table", folder / "table.csv", "--edge", EDGE, "--cloud", CLOUD, "--db", folder / "store.db"]
    command, before_s = [sys.executable, "-m", "console", "tune", *flags, "--json"], children_cpu_s()
    with (folder / "out").open("w") as out, (folder / "err").open("w") as err:
        process = psutil.Popen(command, stdout=out, stderr=err, stdin=subprocess.DEVNULL)
        memory = peak_mb(process)
    if process.returncode:
        sys.exit((folder / "err").read_text())
    found = json.loads((folder / "out").read_text())
    apgr = next(router["apgr"] for router in found["routers"] if router["name"] == found["best"])
    print(f"{name:<10}{rows:>9,}{children_cpu_s() - before_s:>8.1f}{memory:>9.0f}{apgr:>11.4f}", flush=True)


if __name__ == "__main__":
    print(f"{'table':<10}{'rows':>9}{'CPU s':>8}{'peak MB':>9}{'best APGR':>11}")
    for table in sys.argv[1:] or TABLES:
        with tempfile.TemporaryDirectory() as temporary:
            measure(table, Path(temporary))
