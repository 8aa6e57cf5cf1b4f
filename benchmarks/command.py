"""Runs the installed command as an operator would, and measures the whole process tree."""

import json
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil


@dataclass(frozen=True)
class Finished:
    run: dict[str, Any]
    seconds: float
    peak_mb: float
    """The most resident memory that the command and its worker held together, sampled every 100 ms."""


def batch(job: dict[str, Any], folder: Path) -> Finished:
    (folder / "job.yaml").write_text(json.dumps(job))
    command = [
        sys.executable,
        "-m",
        "console",
        "--batch",
        folder / "job.yaml",
        "--db",
        folder / "store.db",
        "--json",
    ]
    peak = 0
    with (folder / "out").open("w") as out, (folder / "err").open("w") as err:
        started = time.perf_counter()
        process = psutil.Popen(command, stdout=out, stderr=err, stdin=subprocess.DEVNULL)
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(one.memory_info().rss for one in (process, *process.children())))
            time.sleep(0.1)
        seconds = time.perf_counter() - started
    if process.returncode:
        sys.exit((folder / "err").read_text())
    return Finished(json.loads((folder / "out").read_text())["runs"][0], seconds, peak / 1e6)
