"""One run's settings, fully resolved."""

from dataclasses import dataclass
from typing import Any

from console.config.dataset import DatasetSettings
from console.config.routers import RouterSettings
from console.config.sides import SideSettings
from console.records import Side


@dataclass(frozen=True)
class Job:
    name: str
    dataset: DatasetSettings
    router: RouterSettings
    sides: dict[Side, SideSettings]
    """Only those that the router uses."""

    def to_dict(self) -> dict[str, Any]:
        """Plain data that is itself a valid job file."""
        sections = [("dataset", self.dataset), *self.sides.items(), ("router", self.router)]
        return {"name": self.name} | {key: value.model_dump(mode="json") for key, value in sections}
