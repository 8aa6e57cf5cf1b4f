"""Whether traffic is still what its policy was tuned on, as a gateway and `drift` tell it. It holds no text."""

from dataclasses import dataclass, field
from typing import Literal

SignalName = Literal["wording", "lengths", "scores", "cloud share", "quality"]
Verdict = Literal["drifted", "no-drift", "too-few-requests", "no-figures"]


@dataclass(frozen=True)
class Signal:
    """One test. The traffic has drifted if the difference is above the limit."""

    name: SignalName
    difference: float
    limit: float
    figures: str
    """A clause with the figure of the traffic and that of the tuning set."""
    requests: int = 0
    """The length of the stretch of traffic that it is about."""

    @property
    def level(self) -> float:
        return self.difference / self.limit

    @property
    def drifted(self) -> bool:
        return self.level > 1


@dataclass(frozen=True)
class Drift:
    verdict: Verdict
    sentence: str
    findings: list[str] = field(default_factory=list)
    signals: list[Signal] = field(default_factory=list)
    """For each that could be tested, the stretch in which it is highest against its limit."""
    requests: int = 0
    cloud_share: float | None = None
    """By the policy's choice, so a fallback counts for the side that was down."""
    expected_cloud_share: float | None = None

    @property
    def drifted(self) -> bool | None:
        """None is not known."""
        return {"drifted": True, "no-drift": False}.get(self.verdict)
