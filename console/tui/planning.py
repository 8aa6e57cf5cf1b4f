"""Plans the job for the console, where a fault is something to show and not a reason to exit."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from console.config.document import JobDocument
from console.errors import OperatorError, SettingError
from console.launch.probe import Prober
from console.operations.base import Context
from console.operations.run import RunOperation, prepare
from console.planning.plan import Plan, RunPlan
from console.records import CacheMode
from console.text import dollars, printable

CACHE_MODES: dict[CacheMode, tuple[str, list[str]]] = {
    "use": ("reuse them, and generate the rest", []),
    "only": ("reuse them, and generate nothing", ["--cache-only"]),
    "remeasure": ("generate all again, for timings", ["--remeasure"]),
}
"""Each in words, and as flags."""


@dataclass(frozen=True)
class Planned:
    """With neither a plan nor an error, the plan is still being made."""

    plan: Plan | None = None
    error: OperatorError | None = None
    operation: RunOperation | None = None

    @property
    def blocker(self) -> str | None:
        """Why nothing can run."""
        if isinstance(self.error, SettingError):
            return printable(f"{self.error.field}: {self.error.reason}")
        if self.plan and all(run.obstacle for run in self.plan.runs):
            return printable(self.plan.runs[0].obstacle or "")
        return printable(str(self.error)) if self.error else None


def try_planning(
    document: JobDocument,
    store_path: Path,
    cache_mode: CacheMode,
    prober: Prober,
    tell: Callable[[str], object],
) -> Planned:
    try:
        operation = prepare(Context(store_path, tell, prober), document, cache_mode)
    except OperatorError as error:
        return Planned(error=error)
    return Planned(operation.plan, operation=operation)


def questions_before_running(plan: Plan) -> str:
    """What the operator should have seen before time or money is spent; empty if there is nothing."""
    parts = [str(miss) for miss in plan.near_misses]
    if plan.max_cloud_cost_usd:
        parts.append(f"The cloud can cost at most {dollars(plan.max_cloud_cost_usd)}.")
    elif plan.max_cloud_cost_usd is None and any(_is_billed(run) for run in plan.runs):
        parts.append("The cloud has no price in this job, so what it will cost is not known.")
    return "\n\n".join(parts)


def _is_billed(run: RunPlan) -> bool:
    cloud = run.job.sides.get("cloud")
    return cloud is not None and not cloud.on_this_machine and run.sides["cloud"].to_generate > 0
