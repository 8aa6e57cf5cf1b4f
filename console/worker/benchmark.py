"""The benchmark task: one run of a job."""

import asyncio
import logging
from dataclasses import asdict

from console.analysis.tally import Tally
from console.errors import OperatorError
from console.events import Event, RunFinished, encode
from console.pipeline.benchmark import Benchmark
from console.pipeline.lane import RunContext
from console.records import Question
from console.store.database import Store
from console.store.runs import finish_run
from console.tasks import BenchmarkTask
from console.worker.link import Link

log = logging.getLogger(__name__)


async def run(task: BenchmarkTask, link: Link) -> None:
    tally = Tally(task.job, len(task.questions))

    def emit(event: Event) -> None:
        tally.apply(event)
        link.send(encode(event))

    benchmark = None
    try:
        with Store(task.store) as store:
            try:
                benchmark = Benchmark(RunContext(task.job, task.run_id, store, task.cache_mode, emit))
                end = await _until_stopped(benchmark, task.questions, link)
            except Exception as error:
                end = _failure(error)
            # Written here, not by the parent, which may have been killed.
            finish_run(store, task.run_id, end.status, end.error, asdict(tally.summary()))
    except OperatorError as error:
        end = _failure(error)
    log.info("the run is %s", end.status)
    emit(end)
    if benchmark:
        await benchmark.close()


async def _until_stopped(benchmark: Benchmark, questions: list[Question], link: Link) -> RunFinished:
    running = asyncio.create_task(benchmark.run(questions))
    loop = asyncio.get_running_loop()
    link.on_stop(lambda: loop.call_soon_threadsafe(running.cancel))
    try:
        await running
    except asyncio.CancelledError:
        return RunFinished("stopped")
    return RunFinished("done")


def _failure(error: BaseException) -> RunFinished:
    # Every request in flight reports the same fault.
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    log.error("the run failed", exc_info=error)
    known = isinstance(error, OperatorError)
    return RunFinished("failed", str(error) if known else f"unexpected {type(error).__name__}: {error}")
