"""The random router."""

from dataclasses import dataclass

from console.keys import digest
from console.routers.base import RouterInput
from console.routers.turns import said


@dataclass(frozen=True)
class RandomRouter:
    """Draws from a hash of the messages, so a route depends on neither order, sample nor resuming."""

    seed: int

    def score(self, clues: RouterInput) -> float:
        others = clues.conversation.earlier + clues.conversation.later
        drawn_from = ["random router", self.seed, clues.question, *([said(others)] if others else [])]
        return int(digest(drawn_from)[:13], 16) / 16**13
