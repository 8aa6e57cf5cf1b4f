"""edge-only and cloud-only: the two ends that every other router lies between."""

from dataclasses import dataclass

from console.routers.base import RouterInput


@dataclass(frozen=True)
class FixedRouter:
    always: float

    def score(self, clues: RouterInput) -> float:
        return self.always
