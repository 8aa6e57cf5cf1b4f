"""Tunes a router: gets both sides' answers from a run or a table, and has a worker choose a policy on them."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from console.analysis.cost_notes import cost_notes, unpriced_edge_note
from console.analysis.judging import JudgeSummary
from console.analysis.leaderboard import summary_of
from console.analysis.summary import Summary
from console.config.document import JobDocument
from console.config.price import Price
from console.config.tuning import TuneOptions
from console.errors import InputError
from console.events import Event, Warned
from console.operations.base import Context, Operation, Result
from console.operations.run import FinishedRun
from console.pairs import Pair
from console.planning.plan import Plan
from console.planning.tune_inputs import TuneInputs, check, check_table, tune_inputs
from console.records import SIDES, CacheMode, Side
from console.store.database import Store
from console.store.history import routed_questions, stored_runs
from console.store.location import task_log
from console.tasks import TuneTask
from console.text import counted
from console.tuning.outcome_table import read_outcomes
from console.tuning.policy_file import check_folder, write_policy
from console.tuning.report import TuningReport, Verdict


@dataclass(frozen=True)
class TuneResult(Result):
    report: TuningReport | None
    run: FinishedRun | None
    """The run that gathered both sides' answers."""
    policy_file: Path | None
    inputs: TuneInputs | None = field(repr=False)
    cost_is_upper_bound: bool = False
    notes: list[str] = field(default_factory=list)
    """Where the prices came from, and why a cost is only a bound."""

    @property
    def verdict(self) -> Verdict | None:
        return self.report.verdict if self.report else None

    @property
    def ok(self) -> bool:
        return super().ok and not (self.run and self.run.counts["error"])

    def to_dict(self) -> dict[str, Any]:
        found: dict[str, Any] = {"routers": [], "verdict": None, "policy": None}
        if self.report:
            found = asdict(replace(self.report, fitted=None))
            del found["fitted"], found["simulates_cost"], found["simulates_latency"]
        if found["policy"]:
            found["policy"]["path"] = self.policy_file and str(self.policy_file.absolute())
        run: dict[str, Any] = {"run": self.run.id, "spent_usd": self.run.spent_usd} if self.run else {}
        run |= {"judge": asdict(self.run.judge) if self.run and self.run.judge else None}
        costs = {"cost_is_upper_bound": self.cost_is_upper_bound, "notes": self.notes}
        return found | {"status": self.status, "error": self.error, **run, "warnings": self.warnings, **costs}


class TuneOperation(Operation[TuneResult]):
    """With a plan, it carries that out first, and the run's answers are the task's pairs."""

    def __init__(
        self,
        context: Context,
        warnings: list[str],
        plan: Plan | None,
        task: TuneTask,
        inputs: TuneInputs | None,
        output: Path | None,
    ) -> None:
        super().__init__(context, warnings, plan)
        self.task, self._inputs, self._output = task, inputs, output
        self._report: TuningReport | None = None
        self._file: Path | None = None
        self._overstated: list[Side] = []

    def work(self) -> Iterator[Event]:
        task, summary = self.task, None
        if self.plan:
            if (run_id := (yield from self._run_plan(self.plan))) is None:
                return
            with Store(task.store) as store:
                summary = summary_of(stored_runs(store, [run_id])[0])
            if summary and summary.judge and summary.judge.unreliable:
                self._report = _no_verdict(summary.judge, task.asked)
                return
            with Store(task.store) as store:
                pairs, options = gathered(store, run_id, task.asked, task.cache_mode)
            task = replace(task, pairs=pairs, asked=options)
            self._overstated = [side for side in SIDES if self._overstates(side, pairs)]
            for side in self._overstated:
                yield Warned(self._cost_notes(side)[-1])
        report = yield from self._run_task(task, TuningReport)
        self._report = _labelled(report, summary, task) if report and summary else report
        if self._output and self._report and self._report.policy:
            try:
                self._file = save_policy(self.result(), self._output)
            except InputError as error:  # The findings are still worth having.
                self.error = str(error)

    def result(self) -> TuneResult:
        status, error, warnings = self._ending()
        warnings += self._report.notices if self._report else []
        notes = [note for side in SIDES for note in self._cost_notes(side)]
        run = FinishedRun.of(self.state.current) if self.state and self.state.started else None
        return TuneResult(
            status,
            error,
            warnings,
            self._report,
            run,
            self._file,
            self._inputs,
            bool(self._overstated),
            notes,
        )

    def _price(self, side: Side) -> Price | None:
        return self.task.asked.what_if.prices.get(side) or self.task.asked.prices.get(side)

    def _cost_notes(self, side: Side) -> list[str]:
        return cost_notes(side, self._price(side), side in self._overstated)

    def _overstates(self, side: Side, pairs: list[Pair]) -> bool:
        assert self._inputs
        priced = self._inputs.spec.job.sides[side].model_copy(update={"price": self._price(side)})
        return priced.cost_is_upper_bound(sum(pair.attempts[side].cached_tokens or 0 for pair in pairs))


def prepare(
    context: Context,
    job: JobDocument | None,
    options: TuneOptions,
    cache_mode: CacheMode,
    output: Path | None = None,
    table: Path | None = None,
) -> TuneOperation:
    """`output` gets the policy. A `table` replaces inference, and `options.models` then name its columns."""
    if output:
        check_folder(output)
    inputs, columns = tune_inputs(job) if job else None, options.models
    options, warnings = (inputs.completed(options), list(inputs.warnings)) if inputs else (options, [])
    if inputs and _leaves_out_the_edge(inputs, options):
        warnings.append(unpriced_edge_note("the costs here leave it out"))
    plan, pairs = None, []
    if table:
        for side, model in options.models.items():
            if model != columns[side]:
                warnings.append(f"the column {columns[side]} is taken for the job's {side}, {model}.")
        # No plan is shown, and so nothing else would say where a list price came from.
        prices = options.prices | options.what_if.prices
        warnings += [note for side, price in prices.items() for note in cost_notes(side, price, False)]
        pairs = read_outcomes(table, columns, warnings)
        check(options, len(pairs))
        check_table(options, pairs, columns)
    elif inputs:
        plan = context.plan(inputs.document, cache_mode, [inputs.spec])
        warnings += check(options, len(plan.runs[0].dataset.questions))
        plan = replace(plan, cautions=plan.cautions + warnings)
    task = tune_task(pairs, options, inputs, context.store, cache_mode)
    return TuneOperation(context, plan.warnings if plan else warnings, plan, task, inputs, output)


def _no_verdict(judge: JudgeSummary, asked: TuneOptions) -> TuningReport:
    sentence = f"No policy, because {judge.why_unreliable}"
    return TuningReport("judge-unreliable", sentence, asked.target, 0, 0, accuracy_basis="judge")


def _labelled(report: TuningReport, summary: Summary, task: TuneTask) -> TuningReport:
    """The sentence is quoted on its own, as in the policy's file, so it says what its figures rest on."""
    notes = []
    if report.routers and summary.judge:
        notes.append(
            f"These figures are model-judged: right means that {summary.judge.model} found a reply as good as "
            "the reference."
        )
    elif report.routers and summary.accuracy_basis == "reference":
        notes.append(
            "Right here means that a reply agrees with the reference reply, which may itself be wrong."
        )
    if ungraded := summary.questions - len(task.pairs) - task.asked.left_out:
        notes.append(f"Left out, because no grade could be read: {counted(ungraded, 'question')}.")
    return replace(
        report, sentence=" ".join([report.sentence, *notes]), accuracy_basis=summary.accuracy_basis
    )


def _leaves_out_the_edge(inputs: TuneInputs, options: TuneOptions) -> bool:
    prices = options.prices | options.what_if.prices
    return bool(prices["cloud"]) and not prices["edge"] and not inputs.spec.job.sides["edge"].is_free("edge")


def save_policy(result: TuneResult, folder: Path) -> Path:
    if not (result.report and result.report.policy):
        raise InputError("this tuning found no policy, so there is none to save.")
    return write_policy(result.report, result.inputs.spec if result.inputs else None, folder)


def gathered(
    store: Store, run_id: int, asked: TuneOptions, cache_mode: CacheMode
) -> tuple[list[Pair], TuneOptions]:
    """The questions to which a run has both answers, and `asked` with the count of the others."""
    routed = routed_questions(store, run_id, with_text=True)
    pairs = [one.pair for one in routed if one.pair.whole]
    # A pair that both sides answered, and that got no grade, did not fail.
    unanswered = sum(
        not one.pair.whole and (one.status == "error" or len(one.pair.attempts) < 2) for one in routed
    )
    return pairs, replace(asked, left_out=unanswered, left_out_failed=cache_mode != "only")


def tune_task(
    pairs: list[Pair], asked: TuneOptions, subject: TuneInputs | None, store: Path, cache_mode: CacheMode
) -> TuneTask:
    return TuneTask(
        pairs, asked, subject.classifiers if subject else [], store, cache_mode, task_log(store, "tune")
    )
