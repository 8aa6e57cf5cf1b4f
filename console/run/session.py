"""Carries out a plan: a fresh worker for each run, so that each starts with the memory free."""

import threading
from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from console.analysis.judge_check import judge_check
from console.analysis.tally import Tally
from console.errors import InputError
from console.events import Event, RunFinished, RunStarted, Warned, decode
from console.ianvs.job import IanvsJob
from console.ianvs.results import add_to_board
from console.launch.process import start_worker
from console.planning.plan import Plan, RunPlan
from console.store.claims import close_abandoned
from console.store.database import Store, StoreBusyError
from console.store.location import run_log
from console.store.runs import finish_run, started_run
from console.store.unsaved import save_leftovers
from console.tasks import BenchmarkTask


class Session:
    def __init__(self, plan: Plan, store_path: Path, stop: threading.Event | None = None) -> None:
        self._plan, self._store_path, self._stop = plan, store_path, stop or threading.Event()

    def events(self) -> Iterator[Event]:
        """Blocks between events. Every run that starts ends with a `RunFinished`, whatever its worker does."""
        with Store(self._store_path) as store:
            close_abandoned(store)
            for index, run in enumerate(self._plan.runs):
                if self._stop.is_set():
                    return
                with started_run(store, run.job, run.dataset.questions) as run_id:
                    end = yield from self._run(store, index, run, run_id)
                # The worker may have been killed while it waited for the store. The next plan tries too.
                with suppress(StoreBusyError):
                    save_leftovers(store, wait=False)
                if end.status == "stopped" and end.error:
                    return  # Out of budget. Later runs would buy the answers that it could not.

    def _run(
        self, store: Store, index: int, run: RunPlan, run_id: int
    ) -> Generator[Event, None, RunFinished]:
        end = None
        # The worker stores the run's figures. This tally is for when it dies before it can.
        tally = Tally(run.job, len(run.dataset.questions))
        if run.obstacle:
            yield RunStarted(index, run_id, None)
            fallback = RunFinished("failed", run.obstacle)
        else:
            task = BenchmarkTask(run.job, run.dataset.questions, run_id, store.path, self._plan.cache_mode)
            with start_worker(task, run_log(store.path, run_id)) as worker:
                yield RunStarted(index, run_id, worker.pid)
                for event in map(decode, worker.lines(self._stop)):
                    if isinstance(event, RunFinished):
                        end = event
                    else:
                        tally.apply(event)
                        yield event
            reason = (
                f"the worker {worker.how_it_ended()}. Finished answers are kept: run the job again to resume."
            )
            fallback = RunFinished("stopped") if self._stop.is_set() else RunFinished("failed", reason)
        if end is None:
            end = fallback
            finish_run(store, run_id, end.status, end.error, asdict(tally.summary()))
        if end.status == "done" and isinstance(self._plan.document, IanvsJob):
            yield from _ranked(self._plan.document, run, store, run_id)
        if run.job.judge and (check := judge_check(store, run_id)) and check.conclusion == "poor":
            yield Warned(f"by your own verdicts on these pairs: {check.sentence}")
        yield end
        return end


def _ranked(job: IanvsJob, run: RunPlan, store: Store, run_id: int) -> Iterator[Event]:
    """After each run, so that one that fails later costs no row."""
    try:
        reason = add_to_board(job, run.spec, run.dataset.questions, store, run_id)
    except InputError as error:
        reason = str(error).rstrip(".")
    if reason:
        yield Warned(f"run {run_id} is not in Ianvs' rank files: {reason}.")
