"""Time and memory at MMLU's size and at ten times that, fresh from a loopback server and then cached.

python -m benchmarks.size
"""

import json
import tempfile
from pathlib import Path

from benchmarks.command import batch
from benchmarks.loopback import loopback_server
from benchmarks.workloads import data_path
from console.config.dataset import DatasetSettings
from console.datasets.loading import load_dataset


def main() -> None:
    mmlu = load_dataset(DatasetSettings(path=data_path("mmlu"))).questions
    print(f"{'questions':>10}{'':<8}{'seconds':>9}{'ms each':>9}{'peak MB':>9}{'store MB':>10}")
    for copies in (1, 10):
        with tempfile.TemporaryDirectory() as name, loopback_server(0) as url:
            rows = (
                json.dumps({"question": f"({copy}) {one.text}", "answer": one.gold, "subject": one.subject})
                for copy in range(copies)
                for one in mmlu
            )
            (Path(name) / "questions.jsonl").write_text("\n".join(rows))
            cloud = {"backend": "api", "model": "loopback", "base_url": url, "concurrency": 16}
            job = {"dataset": {"path": "questions.jsonl"}, "cloud": cloud, "router": {"name": "cloud-only"}}
            for label in ("fresh", "cached"):
                result, stored = batch(job, Path(name)), (Path(name) / "store.db").stat().st_size / 1e6
                count = result.run["questions"]
                figures = f"{result.seconds:>9.1f}{1000 * result.seconds / count:>9.2f}{result.peak_mb:>9.0f}"
                print(f"{count:>10,} {label:<7}{figures}{stored:>10.0f}", flush=True)


if __name__ == "__main__":
    main()
