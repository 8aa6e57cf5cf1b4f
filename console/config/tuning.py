"""What an operator asks of `tune` and `report`: a target, and what-ifs that need no inference."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from console.config.price import RATES, Price
from console.errors import InputError
from console.records import SIDES, Side
from console.text import dollars

TargetKind = Literal["keep", "max_cloud", "max_cost"]


@dataclass(frozen=True)
class Target:
    kind: TargetKind = "keep"
    value: float = 0.95
    """A share of the cloud's accuracy, a share of the questions, or USD for a thousand questions."""

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> "Target":
        """From whichever kind has a value."""
        given = [cls(kind, values[kind]) for kind in get_args(TargetKind) if values[kind] is not None]
        if len(given) > 1:
            raise InputError(f"{given[0].kind} and {given[1].kind} are both targets. Give only one.")
        return given[0] if given else cls()

    def __str__(self) -> str:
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
class TuneOptions:
    target: Target = Target()
    what_if: WhatIf = field(default_factory=WhatIf)
    train_size: int | None = None
    """How many questions serve to fit routers and to choose one and its threshold. None is half."""
    seed: int = 0
    prices: dict[Side, Price | None] = field(default_factory=dict)
    """The job's."""
    models: dict[Side, str] = field(default_factory=dict)
    left_out: int = 0
    """Questions that lack one side's answer."""
    left_out_failed: bool = False
    """They were asked and failed, as against never asked."""
