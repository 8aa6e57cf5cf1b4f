"""The settings of each router, and what each is allowed to read."""

from typing import ClassVar, Literal

from pydantic import Field, field_validator

from console.config.base import Choice, Device
from console.config.speculation import auto_or_a_count
from console.records import SIDES, Side

Reads = Literal["question", "answer", "device", "gold"]
"""`answer` is the edge's, with the question."""


class RouterSettings(Choice):
    sides: ClassVar[tuple[Side, ...]] = SIDES
    reads: ClassVar[Reads | None] = "question"
    """None where the router's own file says."""

    name: str
    """What decides whether a question stays on the edge or goes to the cloud."""

    @property
    def label(self) -> str:
        return self.name

    @property
    def paths(self) -> dict[str, str]:
        """Its fields that may name a file or a folder."""
        return {}

    def route(self, score: float) -> Side:
        """Routers without a threshold score only 0 or 1."""
        return "cloud" if score >= 1 else "edge"


class ThresholdSettings(RouterSettings):
    threshold: float = Field(0.5, ge=0, le=1)
    """A question goes to the cloud when its score is at least this."""

    @property
    def label(self) -> str:
        return f"{self.name} {self.threshold:.15g}"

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


class BertSettings(ThresholdSettings):
    summary = "Scores the question with a Hugging Face sequence classifier."
    aliases = ("BERTRouter",)

    name: Literal["bert"] = "bert"
    model: str = Field("routellm/bert_gpt4_augmented", min_length=1)
    """The classifier: its name on the Hugging Face hub, or a folder."""
    cloud_label: str | None = Field(None, min_length=1)
    """The label that means cloud, by name or number. Unset, it must have RouteLLM's three unnamed labels."""
    max_length: int | None = Field(None, ge=8)
    """The most tokens of a question that it reads. Unset, as many as the classifier takes."""
    device: Device = "auto"
    """`cpu`, `cuda`, `cuda:N` or `mps`. `auto` takes the fastest there is."""

    @field_validator("cloud_label", mode="before")
    @classmethod
    def _name_or_number(cls, value: object) -> object:
        return str(value) if isinstance(value, int) else value

    @property
    def paths(self) -> dict[str, str]:
        return {"model": self.model}


class ResourceSettings(RouterSettings):
    summary = "Takes the cloud while this machine is hot, low on battery, or busy with other programs."
    aliases = ("ResourceSensitiveRouter",)
    reads = "device"

    name: Literal["resource"] = "resource"
    temperature_threshold: float = Field(75.0, ge=0, le=200)
    """Take the cloud when the processor or a GPU is at least this hot, in °C."""
    battery_threshold: float = Field(20.0, ge=0, le=100)
    """Take the cloud when the machine is unplugged and its battery is below this percentage."""
    cpu_threshold: float = Field(85.0, ge=0, le=100)
    """Take the cloud when other programs use at least this percentage of the processor, or of a GPU."""
    memory_threshold: float = Field(85.0, ge=0, le=100)
    """Take the cloud when other programs hold at least this percentage of the memory, or of a GPU's."""


class CascadeSettings(ThresholdSettings):
    summary = "The edge answers first, and the cloud is asked when the edge was unsure of its tokens."
    reads = "answer"

    name: Literal["cascade"] = "cascade"
    confidence: Literal["mean", "least"] = "mean"
    """The score is one minus this: the geometric mean of the tokens' probabilities, or the least of them."""

    @property
    def label(self) -> str:
        return super().label + (" least" if self.confidence == "least" else "")


class LearnedSettings(ThresholdSettings):
    summary = "Predicts what the cloud would gain, as `tune` learnt it from your own models and questions."
    reads = None

    name: Literal["learned"] = "learned"
    file: str | None = Field(None, min_length=1)
    """The fitted router that `tune -o DIR` wrote."""

    @property
    def paths(self) -> dict[str, str]:
        return {"file": self.file} if self.file else {}


class SpeculativeSettings(RouterSettings):
    summary = "The edge drafts tokens, and the cloud verifies them. The text is the cloud's own."
    sides = ("cloud",)

    name: Literal["speculative"] = "speculative"
    drafter: Literal["model", "lookup", "both"] = "model"
    """What drafts: the edge's model, or lookup, which copies from earlier in the text and needs no edge."""
    num_tokens: int | Literal["auto"] = "auto"
    """Tokens that are drafted in a row for each round. `auto` drafts a tree of as many as pay for their time."""
    draft_ahead: bool | None = None
    """Draft the next round while the last is on its way. Unset, this is done while it measures faster."""

    @field_validator("num_tokens", mode="before")
    @classmethod
    def _auto_or_a_count(cls, value: object) -> object:
        return auto_or_a_count(value)

    @property
    def uses_the_edge(self) -> bool:
        return self.drafter != "lookup"

    def inapplicable(self) -> dict[str, str]:
        idle = self.draft_ahead is not None and not self.uses_the_edge
        return {"draft_ahead": "lookup takes no time, so there is none to save"} if idle else {}
