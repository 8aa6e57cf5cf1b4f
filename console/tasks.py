"""What the operator's process asks of a worker. A task is pickled down the worker's own stdin."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from console.config.job import Job
from console.records import CacheMode, Question


@dataclass(frozen=True)
class BenchmarkTask:
    module: ClassVar[str] = "benchmark"
    """The module of the worker that carries it out."""

    job: Job
    questions: list[Question]
    """The very ones that were planned, whatever happens to the dataset's file meanwhile."""
    run_id: int
    store: Path
    cache_mode: CacheMode


Task = BenchmarkTask
