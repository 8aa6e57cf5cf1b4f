"""Runs a job: every combination of its sweep, through the cache."""

from collections.abc import Generator, Iterable, Iterator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from console.analysis.leaderboard import Leaderboard, leaderboards
from console.analysis.quantization import QuantizationComparison
from console.analysis.requirements import Check, read_requirements
from console.analysis.round_trips import RoundTripSweep
from console.analysis.speculative import is_speculative
from console.analysis.summary import Summary
from console.config.document import JobDocument
from console.config.job import Job
from console.errors import OperatorError
from console.events import Event
from console.operations.base import Context, Operation, Result
from console.planning.plan import Plan
from console.planning.requirements import checked_figures
from console.records import CacheMode, RunStatus
from console.run.outcomes import check_outcomes_path, write_outcomes
from console.run.state import RunState, SweepState
from console.store.database import Store


@dataclass(frozen=True, kw_only=True)
class FinishedRun(Summary):
    id: int
    status: RunStatus
    error: str | None
    job: Job

    @classmethod
    def of(cls, run: RunState) -> "FinishedRun":
        assert run.id and run.status
        return cls(**vars(run.summary), id=run.id, status=run.status, error=run.error, job=run.plan.job)

    def to_dict(self) -> dict[str, Any]:
        head = {"id": self.id, "status": self.status, "error": self.error, "job": self.job.to_dict()}
        return head | {name: value for name, value in asdict(self).items() if name not in head}


@dataclass(frozen=True)
class RunResult(Result):
    runs: list[FinishedRun]
    state: SweepState = field(repr=False)
    quantization: list[QuantizationComparison] = field(default_factory=list)
    """One for each edge model that the sweep ran in more than one form."""
    checks: list[Check] = field(default_factory=list)
    """One for each requirement and each run."""
    round_trips: list[RoundTripSweep] = field(default_factory=list)
    """One for each cloud that the edge drafted for, at several round trips or beside plain streaming."""

    @property
    def worked(self) -> bool:
        """Whether every run finished without an error, whatever its figures."""
        return super().ok and not any(run.counts["error"] for run in self.runs)

    @property
    def unmet(self) -> list[Check]:
        return [check for check in self.checks if not check.met]

    @property
    def ok(self) -> bool:
        return self.worked and not self.unmet

    @property
    def notes(self) -> list[str]:
        """Which models were never called, and what to know about the costs."""
        return self.state.notes

    def to_dict(self) -> dict[str, Any]:
        return {
            "runs": [run.to_dict() for run in self.runs],
            "quantization": [one.to_dict() for one in self.quantization],
            "round_trips": [one.to_dict() for one in self.round_trips],
            "checks": [asdict(check) for check in self.checks],
            "warnings": self.warnings,
            "notes": self.notes,
        }


class RunOperation(Operation[RunResult]):
    plan: Plan
    state: SweepState

    def __init__(self, context: Context, plan: Plan, outcomes: Path | None = None) -> None:
        super().__init__(context, plan.warnings, plan)
        self._outcomes = outcomes

    def work(self) -> Iterator[Event]:
        return self._run_plan(self.plan)

    def events(self) -> Generator[Event, None, None]:
        yield from super().events()
        if self._outcomes and self.state.started:
            try:
                write_outcomes(self._outcomes, self.state, self.context.store)
            except OperatorError as error:
                self.error = self.error or str(error)

    def result(self) -> RunResult:
        runs = list(map(FinishedRun.of, self.state.started))
        boards = self._boards([run.id for run in runs if run.status == "done"])
        quantization = [one for board in boards for one in board.quantization]
        round_trips = [one for board in boards for one in board.round_trips]
        return RunResult(*self._ending(), runs, self.state, quantization, self.state.checks, round_trips)

    def _boards(self, run_ids: list[int]) -> list[Leaderboard]:
        """They are read only for a sweep that may have something to compare."""
        drafts = any(is_speculative(run.job) for run in self.plan.runs)
        edges = {repr(run.job.sides.get("edge")) for run in self.plan.runs}
        if (len(edges) < 2 and not drafts) or len(run_ids) < 2:
            return []
        try:
            with Store(self.context.store, create=False) as store:
                return leaderboards(store, run_ids)
        except OperatorError as error:  # The runs' own figures are still worth having.
            self.warnings.append(f"the runs could not be compared: {error}")
            return []


def prepare(
    context: Context,
    job: JobDocument,
    cache_mode: CacheMode,
    outcomes: Path | None = None,
    require: Iterable[str] = (),
) -> RunOperation:
    """`outcomes` is a file that gets a JSON line for each question. Every run has to meet all of `require`."""
    requirements = read_requirements(require)
    plan = context.plan(job, cache_mode)
    cautions = [*plan.cautions, *(one.caution for one in requirements if one.caution)]
    plan = replace(plan, requirements=requirements, cautions=cautions)
    for run in plan.runs if requirements else ():
        checked_figures(run, requirements)
    if outcomes:
        check_outcomes_path(
            outcomes, [context.store, job.path, *(Path(r.job.dataset.path) for r in plan.runs)]
        )
    return RunOperation(context, plan, outcomes)
