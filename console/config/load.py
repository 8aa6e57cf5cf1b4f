"""What a load test is asked to do."""

from argparse import ArgumentTypeError
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

DEFAULT_DURATION_S = 30.0
DEFAULT_LATENCY_S = 60.0
_HIGHEST_RATE = 10_000
_LEAST_WAIT_S = 30.0


@dataclass(frozen=True)
class Limits:
    """What a good request must meet, in seconds from its planned start."""

    ttft_s: float | None = None
    latency_s: float = DEFAULT_LATENCY_S

    def __str__(self) -> str:
        first = f"its first token within {self.ttft_s:g} s and " if self.ttft_s else ""
        return f"{first}its whole reply within {self.latency_s:g} s"


@dataclass(frozen=True)
class LoadOptions:
    rates: tuple[float, ...]
    """Requests a second, for each step. With none, the test searches."""
    duration_s: float
    limits: Limits
    seed: int

    @classmethod
    def of(
        cls,
        rates: Sequence[float] | None = None,
        duration_s: float | None = None,
        ttft_s: float | None = None,
        latency_s: float | None = None,
        seed: int | None = None,
    ) -> "LoadOptions":
        """None takes the default."""
        limits = Limits(ttft_s, latency_s or max(DEFAULT_LATENCY_S, ttft_s or 0.0))
        return cls(tuple(rates or ()), duration_s or DEFAULT_DURATION_S, limits, seed or 0)

    @property
    def wait_s(self) -> float:
        """How long replies are awaited after a step: long enough to show how far a tight limit is missed."""
        return max(self.limits.latency_s, _LEAST_WAIT_S)

    def requests_at(self, rate: float) -> int:
        return round(rate * self.duration_s)


def rates(text: str) -> tuple[float, ...]:
    with suppress(ValueError):
        found = tuple(map(float, text.split(",")))
        if all(0 < rate <= _HIGHEST_RATE for rate in found):
            return found
    raise ArgumentTypeError(
        f"should be requests a second, above 0 and up to {_HIGHEST_RATE:,}, such as 2,4,8"
    )
