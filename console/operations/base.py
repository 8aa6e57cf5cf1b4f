"""What every long command shares. A front end calls `prepare`, reads the events, and takes the result.

An operation never prints or asks. Scripts depend on each result's `to_dict`: add fields, and never change one.
"""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import TypeAdapter

from console.config.document import JobDocument
from console.config.resolve import RunSpec
from console.errors import OperatorError
from console.events import Event, Reported, RunFinished, RunStarted, Warned
from console.launch.probe import Prober
from console.launch.process import WorkerProcess
from console.launch.task_events import events_of
from console.planning.plan import Plan, make_plan
from console.records import CacheMode, RunStatus
from console.run.session import Session
from console.run.state import SweepState
from console.store.database import Store
from console.tasks import ReportingTask


@dataclass(frozen=True)
class Context:
    store: Path
    tell: Callable[[str], object] = lambda message: None
    """It hears of slow steps in the preparation, such as a dataset's download."""
    prober: Prober = field(default_factory=Prober)
    stop: threading.Event = field(default_factory=threading.Event)

    def plan(self, document: JobDocument, cache_mode: CacheMode, specs: list[RunSpec] | None = None) -> Plan:
        with Store(self.store, create=False) as store:
            return make_plan(document, store, cache_mode, self.prober, specs, self.tell)


@dataclass(frozen=True)
class Result:
    status: RunStatus
    error: str | None
    warnings: list[str]

    @property
    def ok(self) -> bool:
        """Whether the command would exit with 0."""
        return self.status == "done" and self.error is None

    @property
    def interrupted(self) -> bool:
        return self.status == "stopped" and self.error is None


AnyResult = TypeVar("AnyResult", bound=Result, covariant=True)
Report = TypeVar("Report")


class Operation(ABC, Generic[AnyResult]):
    def __init__(self, context: Context, warnings: Iterable[str], plan: Plan | None = None) -> None:
        self.context, self.plan = context, plan
        self.state = SweepState(plan) if plan else None
        self.warnings = list(dict.fromkeys(warnings))
        """Every warning so far. At first, they are those that are known before the start."""
        self.error: str | None = None
        """A failure that belongs to none of the plan's runs, and so is in no event."""
        self.log: Path | None = None
        """The log of its task, once that has started."""
        self._end = RunFinished("done")

    def events(self) -> Generator[Event, None, None]:
        """Starts the workers, and blocks between events. Closing the generator stops them."""
        for event in self.work():
            self.apply(event)
            yield event

    @abstractmethod
    def work(self) -> Iterator[Event]:
        """The events, not yet applied. The console reads them on one thread, and applies them on another."""

    @abstractmethod
    def result(self) -> AnyResult:
        """Available once the events have ended."""

    def stop(self) -> None:
        """Safe from any thread, and from a signal handler."""
        self.context.stop.set()

    def apply(self, event: Event) -> None:
        found = [event.message] if isinstance(event, Warned) else []
        if self.state and (isinstance(event, RunStarted) or self.state.current.status == "running"):
            self.state.apply(event)
            found = self.state.current.warnings if isinstance(event, RunFinished) else found
        self.warnings += [text for text in dict.fromkeys(found) if text not in self.warnings]

    def _ending(self) -> tuple[RunStatus, str | None, list[str]]:
        return self._end.status, self.error or self._end.error, list(self.warnings)

    def _run_plan(self, plan: Plan) -> Generator[Event, None, int | None]:
        """Returns the id of the last run, if every run is done."""
        plan.check()
        run_id = None
        try:
            for event in Session(plan, self.context.store, self.context.stop).events():
                if isinstance(event, RunStarted):
                    run_id = event.run_id
                elif isinstance(event, RunFinished) and event.status != "done":
                    self._end = event
                yield event
        except OperatorError as error:
            if run_id is None:
                raise
            # What did finish is still reported.
            self._end, self.error = RunFinished("failed"), str(error)
        if self.context.stop.is_set():
            self._end = RunFinished("stopped")
        return run_id if self._end.status == "done" else None

    def _run_task(
        self,
        task: ReportingTask,
        kind: type[Report],
        on_start: Callable[[WorkerProcess], object] = lambda worker: None,
    ) -> Generator[Event, None, Report | None]:
        """Returns the worker's report, if it made one."""
        self.log, report = task.log, None
        for event in events_of(task, self.context.stop, on_start):
            if isinstance(event, Reported):
                report = TypeAdapter(kind).validate_python(event.report)
            elif isinstance(event, RunFinished):
                self._end, self.error = event, event.error
            else:
                yield event
        return report
