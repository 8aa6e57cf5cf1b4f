"""The benchmark task: one run of a job."""

import asyncio
import logging
from dataclasses import asdict

from console.analysis.tally import Tally
from console.config.vllm import VllmSettings
from console.errors import EngineCrashError, OperatorError
from console.events import Event, PhaseChanged, RunFinished, encode
from console.pipeline.benchmark import Benchmark
from console.pipeline.lane import RunContext
from console.records import Question
from console.store.database import Store
from console.store.location import first_error, run_log
from console.store.runs import finish_run
from console.tasks import BenchmarkTask
from console.worker.link import Link
from console.worker.reaper import start_reaper

log = logging.getLogger(__name__)


async def run(task: BenchmarkTask, link: Link) -> None:
    tally = Tally(task.job, len(task.questions))

    def emit(event: Event) -> None:
        if isinstance(event, PhaseChanged) and isinstance(task.job.sides[event.side], VllmSettings):
            # It is about to start processes of its own, which do not notice when their owner dies.
            start_reaper()
        tally.apply(event)
        link.send(encode(event))

    benchmark = None
    try:
        with Store(task.store) as store:
            try:
                benchmark = Benchmark(RunContext(task.job, task.run_id, store, task.cache_mode, emit))
                end = await _until_stopped(benchmark, task.questions, link)
            except Exception as error:
                end = _failure(error, task)
            # Written here, not by the parent, which may have been killed.
            finish_run(store, task.run_id, end.status, end.error, asdict(tally.summary()))
    except OperatorError as error:
        end = _failure(error, task)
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


def _failure(error: BaseException, task: BenchmarkTask) -> RunFinished:
    # Every request in flight reports the same fault.
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    cause = first_error(run_log(task.store, task.run_id)) if isinstance(error, EngineCrashError) else None
    log.error("the run failed", exc_info=error)
    if cause:
        return RunFinished("failed", f"{error} Its log says: {cause}")
    known = isinstance(error, OperatorError)
    return RunFinished("failed", str(error) if known else f"unexpected {type(error).__name__}: {error}")
