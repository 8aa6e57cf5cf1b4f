"""What `tune` finds. The field names are those of the JSON output, and None is a figure that is not known."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

from console.analysis.curves import Recovery
from console.analysis.outcome_matrix import Point
from console.analysis.summary import Basis
from console.config.routers import Reads
from console.config.tuning import Candidate, Limits, Target
from console.config.tuning import Verdict as Verdict
from console.pairs import Pair

ERROR_RATE = 0.025
"""The most often that a router with no skill gets the verdict `route`: one tail of a 95% interval."""
BOUND_CONFIDENCE = 0.95
"""Of `kept_at_least`, unless the target has a confidence of its own."""
FEWEST_QUESTIONS = 30
"""Different ones to fit on, and as many to test on."""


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
    kept_at_least: float | None = None
    """A lower confidence bound on `kept`, which allows for the choice among routers and candidates."""
    random_accuracy_at_cost: float | None = None
    """What random routing gets for the same bill. Only a router that ranks by gain for each dollar has it."""
    unforced_cloud_share: float | None = None
    """Where rules bear on the questions: the cloud's share of those that none of them forces."""

    @property
    def chosen_share(self) -> float:
        """1 is the cloud wherever the rules allow, and 0 is the edge wherever it can serve."""
        return self.cloud_share if self.unforced_cloud_share is None else self.unforced_cloud_share

    @property
    def to_beat(self) -> tuple[str, float | None]:
        """What random routing is given as much of, and its accuracy then."""
        at_cost = self.random_accuracy_at_cost
        return ("share", self.random_accuracy) if at_cost is None else ("cost", at_cost)


@dataclass(frozen=True, kw_only=True)
class CandidateFigures:
    """An edge and a cloud, under the best policy that was found for them."""

    edge: str
    cloud: str
    verdict: Verdict | None
    router: str | None = None
    cloud_share: float | None = None
    accuracy: float | None = None
    kept: float | None = None
    kept_at_least: float | None = None
    cost_per_1000_usd: float | None = None
    latency_p95_s: float | None = None
    edge_memory_bytes: int | None = None
    memory_is_upper_bound: bool = False
    left_out: str | None = None
    """Why it could not be chosen."""

    @classmethod
    def of(cls, candidate: Candidate) -> "CandidateFigures":
        """With what is known before it is weighed."""
        return cls(
            edge=candidate.name("edge"),
            cloud=candidate.name("cloud"),
            verdict=candidate.verdict,
            edge_memory_bytes=candidate.edge_memory_bytes,
            memory_is_upper_bound=candidate.memory_is_upper_bound,
            left_out=candidate.problem,
        )


@dataclass(frozen=True)
class RuleCounts:
    """How many of the questions that were weighed the rules bear on."""

    questions: int
    private: int
    private_ungraded: int
    beyond_edge: int
    """With the turns that `rules.sticky` makes follow one."""
    later_turns: int
    """Those that go on from another, under `rules.sticky`."""

    @classmethod
    def of(cls, pairs: list[Pair]) -> "RuleCounts | None":
        if not (ruled := [pair for pair in pairs if pair.ruling]):
            return None
        return cls(
            len(pairs),
            sum(pair.forced == "edge" for pair in ruled),
            sum(pair.private_and_ungraded for pair in ruled),
            sum(pair.forced == "cloud" for pair in ruled),
            sum(pair.ruling.previous is not None for pair in ruled if pair.ruling),
        )


@dataclass(frozen=True)
class Baseline:
    """The most accurate cloud wherever the rules allow, against which quality and savings are measured."""

    cloud: str
    figures: Point


@dataclass(frozen=True)
class Monthly:
    """The bill for thirty days, with every request going to the baseline's cloud, and under the policy."""

    cloud_only_usd: float
    routed_usd: float
    saved_usd: float
    requests: int
    log_span_s: float | None
    """The time that a log's timestamps cover, if they gave the number of requests."""
    energy_kwh: float | None
    """What this machine's GPUs would use under the policy. It is in no cost."""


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
    """The router that the verdict is about."""
    p_value: float | None = None
    """Of its test against random routing, multiplied by the number of routers that could have taken its place."""
    error_rate: float = ERROR_RATE
    edge: Point | None = None
    cloud: Point | None = None
    """Each side alone, as far as the rules allow."""
    skipped: dict[str, str] = field(default_factory=dict)
    """Routers that could not be tried, each with the reason."""
    simulated: list[str] = field(default_factory=list)
    tokens_estimated: bool = False
    fitted: dict[str, Any] | None = None
    """The contents of the policy's router file, if it has one."""
    simulates_cost: bool = False
    simulates_latency: bool = False
    accuracy_basis: Basis = "gold"
    cross_fitted: bool = False
    """Every question was both fitted on and held out, in turn."""
    candidates: list[CandidateFigures] = field(default_factory=list)
    chosen: CandidateFigures | None = None
    examined: CandidateFigures | None = None
    """The one that the verdict and the routers' figures are about: the chosen one, or else the nearest."""
    baseline: Baseline | None = None
    limits: Limits = field(default_factory=Limits)
    questions_needed: int | None = None
    """About how many in all would turn the verdict into `route`, if more of the same might."""
    monthly: Monthly | None = None
    price_is_example: bool = False
    tuned_on: dict[str, Any] | None = None
    """The figures that the policy's file carries for `drift`."""
    rules: RuleCounts | None = None
    edge_is_free: bool = False
    """`edge` alone does not show that where the cloud takes what the edge cannot serve."""

    @classmethod
    def without_policy(cls, candidates: list[Candidate], verdict: Verdict, sentence: str) -> "TuningReport":
        """Where no candidate could be weighed."""
        listed = [
            CandidateFigures.of(one if one.problem else replace(one, verdict=verdict)) for one in candidates
        ]
        examined = next(one for one in listed if one.verdict == verdict)
        return cls(verdict, sentence, candidates[0].asked.target, 0, 0, candidates=listed, examined=examined)

    def to_dict(self) -> dict[str, Any]:
        found = asdict(replace(self, fitted=None))
        del found["fitted"], found["simulates_cost"], found["simulates_latency"], found["edge_is_free"]
        del found["tuned_on"]
        return found

    @property
    def notices(self) -> list[str]:
        return [f"{name} was skipped: {reason}" for name, reason in self.skipped.items()]
