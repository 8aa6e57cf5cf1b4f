"""What an operator asks of `tune` and `report`: a target, and what-ifs that need no inference."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, get_args

from console.config.price import RATES, Price
from console.errors import InputError
from console.pairs import Pair
from console.records import SIDES, Side
from console.text import dollars

TargetKind = Literal["keep", "max_cloud", "max_cost"]
Verdict = Literal[
    "route",
    "edge-only",
    "cloud-only",
    "no-better-than-random",
    "too-few-questions",
    "judge-unreliable",
    "over-limits",
]


@dataclass(frozen=True)
class Target:
    kind: TargetKind = "keep"
    value: float = 0.95
    """A share of the cloud's accuracy, a share of the questions, or USD for a thousand questions."""
    confidence: float | None = None
    """How often the policy must meet it on new traffic. Without one, it is met with a modest margin."""

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> "Target":
        """From whichever kind has a value."""
        given = [cls(kind, values[kind]) for kind in get_args(TargetKind) if values[kind] is not None]
        if len(given) > 1:
            raise InputError(f"{given[0].kind} and {given[1].kind} are both targets. Give only one.")
        return replace(given[0] if given else cls(), confidence=values.get("confidence"))

    def __str__(self) -> str:
        return self._aim + (f", with {self.confidence * 100:g}% confidence" if self.confidence else "")

    @property
    def _aim(self) -> str:
        if self.kind == "max_cost":
            return f"spend at most {dollars(self.value)} on a thousand questions"
        share = f"{self.value * 100:g}%"
        if self.kind == "keep":
            return f"keep {share} of the cloud's accuracy"
        return f"send at most {share} to the cloud"


@dataclass(frozen=True)
class WhatIf:
    prices: dict[Side, Price] = field(default_factory=dict)
    """In place of the job's."""
    rtt_ms: float | None = None
    """Added to each request to the cloud."""
    bandwidth_mbps: float | None = None
    """The time to carry the prompt and the reply at this rate is added too."""

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> "WhatIf":
        """From values that are named as the flags are. A price is the rates in, out and perhaps cached."""
        given = {side: values[f"{side}_price"] for side in SIDES}
        named = {side: dict(zip(RATES, rates, strict=False)) for side, rates in given.items() if rates}
        prices = {side: Price(**rates) for side, rates in named.items()}
        return cls(prices, values["rtt_ms"], values["bandwidth_mbps"])

    @property
    def changes_latency(self) -> bool:
        return bool(self.rtt_ms or self.bandwidth_mbps)

    @property
    def described(self) -> list[str]:
        parts = [
            f"{side} price {price.described} for a million tokens" for side, price in self.prices.items()
        ]
        parts += [f"{self.rtt_ms:g} ms more round trip to the cloud"] if self.rtt_ms else []
        return parts + ([f"a link of {self.bandwidth_mbps:g} Mbit/s"] if self.bandwidth_mbps else [])


@dataclass(frozen=True)
class Limits:
    """A candidate that is above one of these is left out."""

    latency_p95_s: float | None = None
    edge_memory_gib: float | None = None

    def too_slow(self, latency_p95_s: float | None) -> bool:
        """A latency that is not known is within no limit."""
        return self.latency_p95_s is not None and (
            latency_p95_s is None or latency_p95_s > self.latency_p95_s
        )

    def too_large(self, memory_bytes: int | None) -> bool:
        limit_gib = self.edge_memory_gib
        return limit_gib is not None and (memory_bytes is None or memory_bytes > limit_gib * 2**30)


@dataclass(frozen=True)
class TuneOptions:
    target: Target = Target()
    what_if: WhatIf = field(default_factory=WhatIf)
    train_size: int | None = None
    """How many questions serve to fit routers and to choose a policy. None is all, by cross-fitting."""
    seed: int = 0
    prices: dict[Side, Price | None] = field(default_factory=dict)
    """The job's."""
    models: dict[Side, str] = field(default_factory=dict)
    left_out: int = 0
    """Questions that lack one side's answer."""
    left_out_failed: bool = False
    """They were asked and failed, as against never asked."""
    limits: Limits = Limits()
    requests_per_month: int | None = None

    @classmethod
    def of(cls, values: Mapping[str, Any], what_if: WhatIf) -> "TuneOptions":
        """From values that are named as the flags are."""
        return cls(
            Target.of(values),
            what_if,
            values.get("train_size"),
            values.get("seed", 0),
            limits=Limits(values.get("max_latency"), values.get("max_memory")),
            requests_per_month=values.get("requests_per_month"),
        )

    @property
    def flags(self) -> list[str]:
        """What asks for the same on the command line."""
        numbers = {
            self.target.kind: None
            if self.target.value == 0.95 and self.target.kind == "keep"
            else self.target.value,
            "confidence": self.target.confidence,
            "max_latency": self.limits.latency_p95_s,
            "max_memory": self.limits.edge_memory_gib,
            "requests_per_month": self.requests_per_month,
            "train_size": self.train_size,
            "seed": self.seed or None,
            "rtt_ms": self.what_if.rtt_ms,
            "bandwidth_mbps": self.what_if.bandwidth_mbps,
        }
        given = {name: str(number) for name, number in numbers.items() if number is not None}
        for side, price in self.what_if.prices.items():
            rates = (price.input, price.output, price.cached_input)
            given[f"{side}_price"] = ",".join(str(rate) for rate in rates if rate is not None)
        return [word for name, text in given.items() for word in (f"--{name.replace('_', '-')}", text)]


@dataclass(frozen=True)
class Table:
    """Recorded outcomes, with the columns of the models to compare."""

    path: Path
    edges: list[str]
    cloud: str

    @property
    def flags(self) -> list[str]:
        edges = (word for name in self.edges for word in ("--edge", name))
        return ["--table", str(self.path), *edges, "--cloud", self.cloud]


@dataclass(frozen=True)
class Candidate:
    """An edge and a cloud that could be deployed together."""

    pairs: list[Pair]
    """All the candidates of one tuning have the same questions, in the same order."""
    asked: TuneOptions
    """With its own models and prices."""
    names: dict[Side, str] = field(default_factory=dict)
    edge_memory_bytes: int | None = None
    memory_is_upper_bound: bool = False
    problem: str | None = None
    """Why its answers cannot be used, as a sentence."""
    verdict: Verdict | None = None
    """The one that goes with that problem, if any does."""

    def name(self, side: Side) -> str:
        return self.names.get(side) or self.asked.models.get(side) or f"the {side} model"
