"""The one list of backends and routers. Validation, forms and the reference docs all read it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from console.config.base import Choice
from console.config.routers import (
    CloudOnlySettings,
    EdgeOnlySettings,
    OracleSettings,
    RandomSettings,
    RouterSettings,
)
from console.config.sides import ApiSettings, HuggingFaceSettings, SideSettings
from console.config.vllm import VllmSettings

Chosen = TypeVar("Chosen", bound=Choice)


@dataclass(frozen=True)
class Registry(Generic[Chosen]):
    """Settings models, one of which a section chooses through its field `key`."""

    noun: str
    key: str
    members: Iterable[type[Chosen]]

    @property
    def models(self) -> dict[str, type[Chosen]]:
        return {model.model_fields[self.key].default: model for model in self.members}

    @property
    def spellings(self) -> dict[str, str]:
        """Every accepted spelling, aliases too, with the name it stands for."""
        return {spelling: name for name, model in self.models.items() for spelling in (name, *model.aliases)}

    def resolve(self, spelling: object) -> str | None:
        wanted = str(spelling).strip().lower()
        return next((name for known, name in self.spellings.items() if known.lower() == wanted), None)

    def having(self, field: str) -> list[str]:
        return [name for name, model in self.models.items() if field in model.model_fields]


BACKENDS: Registry[SideSettings] = Registry(
    "backend", "backend", (HuggingFaceSettings, VllmSettings, ApiSettings)
)
ROUTERS: Registry[RouterSettings] = Registry(
    "router", "name", (EdgeOnlySettings, CloudOnlySettings, RandomSettings, OracleSettings)
)
REGISTRIES: dict[str, Registry[Any]] = {"edge": BACKENDS, "cloud": BACKENDS, "router": ROUTERS}
"""By the section of a job that chooses from each."""
