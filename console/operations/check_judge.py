"""Checks the judge of a stored run against the operator's own verdicts."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from console.analysis.blind import BlindPair, awaiting_verdict
from console.analysis.judge_check import JudgeCheck
from console.errors import InputError
from console.operations.verdict_files import VerdictReader
from console.store.database import Store
from console.store.history import stored_runs
from console.store.judged import judged_pairs
from console.store.own_verdicts import add_own_verdicts, judged_runs, own_verdicts, question_ids


@dataclass(frozen=True)
class Imported:
    """The verdicts of a file. The others that it held were in the store already."""

    new: int
    changed: int


@dataclass(frozen=True)
class CheckResult:
    run: int
    judge: str | None
    """Its model."""
    check: JudgeCheck
    waiting: list[BlindPair] = field(repr=False)
    """The pairs that have no verdict yet, in the order in which to give them one."""
    imported: Imported | None
    warnings: list[str]

    def to_dict(self) -> dict[str, Any]:
        read = {"imported": self.imported and vars(self.imported), "warnings": self.warnings}
        return {"run": self.run, "judge": self.judge} | self.check.to_dict() | read


def check_judge(store_path: Path, run_id: int | None = None, verdicts: Path | None = None) -> CheckResult:
    """Of that run, or of the latest one with a judge. The verdicts in a file are stored first."""
    warnings: list[str] = []
    with Store(store_path, create=False) as store:
        (run,) = stored_runs(store, [run_id or _latest_judged(store)])
        if not (pairs := judged_pairs(store, run.id)):
            raise _nothing_to_check(store, run.id)
        own, imported = own_verdicts(store), None
        if verdicts:
            given = VerdictReader(run.id, pairs, question_ids(store, run.id)).read(verdicts, warnings)
            add_own_verdicts(store, given)
            changed = sum(own.get(key, better) != better for key, better in given.items())
            imported = Imported(len(given.keys() - own.keys()), changed)
            own |= given
    model = (run.job.get("judge") or {}).get("model")
    check = JudgeCheck.of(pairs, own)
    return CheckResult(run.id, model, check, awaiting_verdict(pairs, own), imported, warnings)


def _latest_judged(store: Store) -> int:
    if not (ids := judged_runs(store)):
        raise InputError(f"{store.path} has no judged run. Run a job with `grader: judge` first.")
    return ids[-1]


def _nothing_to_check(store: Store, run_id: int) -> InputError:
    ids = judged_runs(store)
    if run_id in ids:
        return InputError(f"the replies of run {run_id} have been deleted from the cache. Run its job again.")
    other = f"The latest judged run is {ids[-1]}." if ids else "Run a job with `grader: judge` first."
    return InputError(f"no reply of run {run_id} was judged, so there is no judge to check. {other}")
