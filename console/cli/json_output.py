"""`--json` and `--outcomes`. Scripts depend on these shapes: add fields, never change or drop one."""

import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

from console.errors import InputError, OperatorError
from console.run.near_miss import NearMiss
from console.run.plan import Plan, RunPlan, SidePlan
from console.run.state import SweepState
from console.store.database import Store
from console.store.runs import StoredOutcome, outcomes_of


def results_json(state: SweepState) -> dict[str, Any]:
    runs = [
        {"id": run.id, "status": run.status, "error": run.error, "job": run.plan.job.to_dict()}
        | asdict(run.summary)
        for run in state.started
    ]
    return {"runs": runs, "warnings": state.warnings}


def plan_json(plan: Plan) -> dict[str, Any]:
    return {
        "runs": [],
        "plan": [_run_plan(run) for run in plan.runs],
        "max_cloud_cost_usd": plan.max_cloud_cost_usd,
        "warnings": plan.warnings,
    }


def _run_plan(run: RunPlan) -> dict[str, Any]:
    return {
        "job": run.job.to_dict(),
        "questions": len(run.dataset.questions),
        "dropped": run.spec.dropped,
        "cannot_start": run.obstacle,
        "scoring": run.scoring and asdict(run.scoring),
        "edge": None,
        "cloud": None,
    } | {name: _side_plan(side) for name, side in run.sides.items()}


def _side_plan(side: SidePlan) -> dict[str, Any]:
    names = ("asked", "cached", "shared", "to_generate", "missing", "loads", "max_cost_usd", "at_most")
    return {name: getattr(side, name) for name in names} | {"near_miss": _near_miss(side.near_miss)}


def _near_miss(miss: NearMiss | None) -> dict[str, Any] | None:
    if miss is None:
        return None
    return {
        "answers": miss.answers,
        "fields": {row.name: {"cached": row.cached, "yours": row.current} for row in miss.differing},
        "set": None if miss.overrides is None else [override.argument for override in miss.overrides],
    }


def check_outcomes_path(path: Path, inputs: list[Path]) -> None:
    """Before the run, so that hours are not spent on results that cannot be written."""
    if any(path.resolve() == other.resolve() for other in inputs):
        raise InputError(f"--outcomes {path} would overwrite this job's own input. Name another file.")
    writable = os.access(path if path.exists() else path.parent, os.W_OK)
    if path.is_dir() or not path.parent.is_dir() or not writable:
        raise InputError(f"--outcomes {path} cannot be written. Name a file in a folder that exists.")


def write_outcomes(path: Path, state: SweepState, store_path: Path) -> None:
    pending = StoredOutcome()
    try:
        with Store(store_path) as store, path.open("w", encoding="utf-8", newline="\n") as file:
            for run in state.started:
                reached = outcomes_of(store, run.id or 0)
                for position, question in enumerate(run.plan.dataset.questions):
                    asked = {"run": run.id, "id": question.id, "subject": question.subject}
                    asked |= {"question": question.text, "gold": question.gold}
                    file.write(json.dumps(asked | asdict(reached.get(position, pending))) + "\n")
    except OSError as error:
        raise OperatorError(
            f"{path} cannot be written: {error.strerror}. The answers are in the store."
        ) from error
