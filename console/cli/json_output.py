"""`--json`. Scripts depend on these shapes: add fields, never change or drop one."""

from dataclasses import asdict
from typing import Any

from console.run.near_miss import NearMiss
from console.run.plan import Plan, RunPlan, SidePlan
from console.run.state import SweepState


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
