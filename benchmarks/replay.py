"""Workload R: all 14,042 five-shot MMLU questions with every answer cached, as a whole command.

python -m benchmarks.replay
"""

import tempfile
from pathlib import Path

from benchmarks.command import batch
from benchmarks.loopback import loopback_server
from benchmarks.workloads import data_path

ROUNDS = 5


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        with loopback_server(0) as url:
            job = {
                "dataset": {"path": data_path("mmlu"), "shots": 5},
                "cloud": {"backend": "api", "model": "loopback", "base_url": url, "concurrency": 16},
                "router": {"name": "cloud-only"},
            }
            results = [("filling", batch(job, Path(name)))]
        # The server has gone, so a single miss would fail the replay.
        results += [("replay", batch(job, Path(name))) for _ in range(ROUNDS)]
    print(f"{'':<10}{'generated':>10}{'cached':>8}{'seconds':>9}{'peak MB':>9}")
    for label, result in results:
        cloud = result.run["cloud"]
        print(
            f"{label:<10}{cloud['generated']:>10}{cloud['cached']:>8}{result.seconds:>9.1f}{result.peak_mb:>9.0f}"
        )


if __name__ == "__main__":
    main()
