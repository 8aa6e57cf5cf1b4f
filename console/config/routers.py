"""The settings of each router, and what each is allowed to read."""

from typing import ClassVar, Literal

from pydantic import Field

from console.config.base import Choice
from console.records import SIDES, Side

Reads = Literal["question", "gold"]


class RouterSettings(Choice):
    sides: ClassVar[tuple[Side, ...]] = SIDES
    reads: ClassVar[Reads] = "question"

    name: str
    """What decides whether a question stays on the edge or goes to the cloud."""

    @property
    def label(self) -> str:
        return self.name

    def route(self, score: float) -> Side:
        """Routers without a threshold score only 0 or 1."""
        return "cloud" if score >= 1 else "edge"


class ThresholdSettings(RouterSettings):
    threshold: float = Field(0.5, ge=0, le=1)
    """A question goes to the cloud when its score is at least this."""

    @property
    def label(self) -> str:
        return f"{self.name} {self.threshold:g}"

    def route(self, score: float) -> Side:
        return "cloud" if score >= self.threshold else "edge"


class EdgeOnlySettings(RouterSettings):
    summary = "Keeps every question on the edge."
    aliases = ("EdgeOnly",)
    sides = ("edge",)

    name: Literal["edge-only"] = "edge-only"


class CloudOnlySettings(RouterSettings):
    summary = "Sends every question to the cloud."
    aliases = ("CloudOnly",)
    sides = ("cloud",)

    name: Literal["cloud-only"] = "cloud-only"


class RandomSettings(ThresholdSettings):
    summary = "Scores by a seeded draw, so the threshold is the share kept on the edge. The one to beat."
    aliases = ("RandomRouter",)

    name: Literal["random"] = "random"
    seed: int = Field(0, ge=0)
    """Fixes which questions are drawn."""


class OracleSettings(RouterSettings):
    summary = "Asks both sides and takes the cloud when only it is right. Reads the gold answer: a bound."
    aliases = ("OracleRouter",)
    reads = "gold"

    name: Literal["oracle"] = "oracle"

    @property
    def label(self) -> str:
        return "oracle (bound)"
