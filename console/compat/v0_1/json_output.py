"""`console.cli.json_output`. Each result now has its own `to_dict`."""

from typing import Any

from console.compat.v0_1.runs import all_warnings
from console.operations.run import FinishedRun
from console.planning.plan import Plan
from console.run.state import SweepState


def results_json(state: SweepState) -> dict[str, Any]:
    return {"runs": [FinishedRun.of(run).to_dict() for run in state.started], "warnings": all_warnings(state)}


def plan_json(plan: Plan) -> dict[str, Any]:
    return plan.to_dict()
