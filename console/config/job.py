"""One run's settings, fully resolved."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from console.config.dataset import DatasetSettings
from console.config.routers import RouterSettings
from console.config.sides import SideSettings
from console.records import Side


class Logprobs(IntEnum):
    """How much a run needs the log-probabilities of the edge's tokens. Each level includes those below."""

    UNUSED = 0
    ASKED = 1
    """An API is asked for them."""
    WANTED = 2
    """A cached answer without them is a miss."""
    REQUIRED = 3
    """A fresh answer without them ends the run."""


@dataclass(frozen=True)
class Job:
    name: str
    dataset: DatasetSettings
    router: RouterSettings
    sides: dict[Side, SideSettings]
    """Only those that the router uses."""
    logprobs: Logprobs = Logprobs.UNUSED
    """Beyond what the router needs. `tune` gathers them for the routers that it will try."""

    def to_dict(self) -> dict[str, Any]:
        """Plain data that is itself a valid job file."""
        sections = [("dataset", self.dataset), *self.sides.items(), ("router", self.router)]
        return {"name": self.name} | {key: value.model_dump(mode="json") for key, value in sections}
