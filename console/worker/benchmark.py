"""The benchmark task: one run of a job."""

import logging
from dataclasses import asdict

from console.analysis.tally import Tally
from console.errors import OperatorError
from console.events import Event, PhaseChanged
from console.pipeline.benchmark import Benchmark
from console.pipeline.side import RunContext
from console.store.database import Store
from console.store.location import run_log
from console.store.runs import finish_run
from console.tasks import BenchmarkTask
from console.worker.lifecycle import failure, until_stopped
from console.worker.link import Link
from console.worker.masking import mask_output
from console.worker.reaper import start_reaper

log = logging.getLogger(__name__)


async def run(task: BenchmarkTask, link: Link) -> None:
    tally, tell = Tally(task.job, len(task.questions)), mask_output(task.job, link.emit)

    def emit(event: Event) -> None:
        if isinstance(event, PhaseChanged) and task.job.models[event.side].may_leave_processes:
            start_reaper()
        tally.apply(event)
        tell(event)

    benchmark = None
    try:
        with Store(task.store) as store:
            try:
                benchmark = Benchmark(RunContext(task.job, task.run_id, store, task.cache_mode, emit))
                end = await until_stopped(benchmark.run(task.questions), link)
            except Exception as error:
                end = failure(error, run_log(task.store, task.run_id))
            # Written here, not by the parent, which may have been killed.
            finish_run(store, task.run_id, end.status, end.error, asdict(tally.summary()))
    except OperatorError as error:
        end = failure(error, run_log(task.store, task.run_id))
    log.info("the run is %s", end.status)
    emit(end)
    if benchmark:
        await benchmark.close()
