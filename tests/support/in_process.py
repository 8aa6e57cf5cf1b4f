"""Runs a job's first run in this process, for tests that need to see inside it or to be quick."""

from console.analysis.tally import Tally
from console.datasets.loading import load_dataset
from console.events import OutcomesReached
from console.pipeline.benchmark import Benchmark
from console.pipeline.side import RunContext
from console.planning.private import screen
from console.planning.references import with_references
from console.store.database import Store
from console.store.runs import started_run


class Ran:
    def __init__(self, job, questions, events):
        self.events = events
        batches = (event.outcomes for event in events if isinstance(event, OutcomesReached))
        self.outcomes = sorted((outcome for batch in batches for outcome in batch), key=lambda o: o.position)
        tally = Tally(job, len(questions))
        for event in events:
            tally.apply(event)
        self.summary = tally.summary()


async def run_here(workspace, *overrides, cache_mode="use"):
    spec = workspace.specs(*overrides)[0]
    spec, questions = with_references(
        spec, screen(load_dataset(spec.job.dataset).questions, spec.job.rules).questions
    )
    job, events = spec.job, []
    with Store(workspace.db) as store, started_run(store, job, questions) as run_id:
        benchmark = Benchmark(RunContext(job, run_id, store, cache_mode, events.append))
        try:
            await benchmark.run(questions)
        finally:
            await benchmark.close()
    return Ran(job, questions, events)
