"""What `tune` finds. The field names are those of the JSON output, and None is a figure that is not known."""

from dataclasses import dataclass, field
from typing import Any, Literal

from console.analysis.curves import Recovery
from console.analysis.outcome_matrix import Point
from console.analysis.summary import Basis
from console.config.routers import Reads
from console.config.tuning import Target

Verdict = Literal[
    "route", "edge-only", "cloud-only", "no-better-than-random", "too-few-questions", "judge-unreliable"
]

ERROR_RATE = 0.025
"""The most often that a router with no skill gets the verdict `route`: one tail of a 95% interval."""
FEWEST_QUESTIONS = 30
"""Different ones, in each of the two parts."""


@dataclass(frozen=True, kw_only=True)
class RouterFigures(Recovery):
    """On the held-out questions."""

    name: str
    reads: Reads
    score_s: float | None
    """The mean time to score one question."""
    curve: list[Point]


@dataclass(frozen=True, kw_only=True)
class Policy(Point):
    """What to deploy, with what it achieved on the held-out questions."""

    name: str
    threshold: float | None
    router: dict[str, Any]
    """The job's section."""
    meets_target: bool


@dataclass(frozen=True)
class TuningReport:
    verdict: Verdict
    sentence: str
    target: Target
    fit_questions: int
    held_out_questions: int
    routers: list[RouterFigures] = field(default_factory=list)
    policy: Policy | None = None
    best: str | None = None
    """The router that did best on the fitting part. It alone is tested against random."""
    p_value: float | None = None
    error_rate: float = ERROR_RATE
    edge: Point | None = None
    cloud: Point | None = None
    """Each side alone."""
    skipped: dict[str, str] = field(default_factory=dict)
    """Routers that could not be tried, each with the reason."""
    simulated: list[str] = field(default_factory=list)
    tokens_estimated: bool = False
    fitted: dict[str, Any] | None = None
    """The contents of the policy's router file, if it has one."""
    simulates_cost: bool = False
    simulates_latency: bool = False
    accuracy_basis: Basis = "gold"

    @property
    def notices(self) -> list[str]:
        return [f"{name} was skipped: {reason}" for name, reason in self.skipped.items()]
