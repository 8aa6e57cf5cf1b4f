"""The random router."""

from dataclasses import dataclass

from console.records import digest
from console.routers.base import RouterInput


@dataclass(frozen=True)
class RandomRouter:
    """Draws from a hash of the question, so a route depends on neither order, sample nor resuming."""

    seed: int

    def score(self, clues: RouterInput) -> float:
        return int(digest(["random router", self.seed, clues.question])[:13], 16) / 16**13
