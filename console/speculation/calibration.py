"""Turns what drafters claim into chances, by comparing their past claims with what the model picked."""

from collections import defaultdict
from collections.abc import Hashable

from console.speculation.tree import Guess

_MOST = 0.98
# A drafter's own word counts for this many hits, and old evidence fades over a few hundred guesses of a kind.
_TRUST = 2.0
_KEEP = 0.995


def band(chance: float) -> int:
    return sum(chance > edge for edge in (0.05, 0.15, 0.3, 0.5, 0.7, 0.9))


class Calibration:
    def __init__(self) -> None:
        self._hits: dict[Hashable, float] = defaultdict(float)
        self._claimed: dict[Hashable, float] = defaultdict(float)

    def chance(self, guess: Guess) -> float:
        correction = (self._hits[guess.kind] + _TRUST) / (self._claimed[guess.kind] + _TRUST)
        return min(guess.chance * correction, _MOST)

    def score(self, guesses: list[Guess], picked: int) -> None:
        for guess in guesses:
            self._hits[guess.kind] = self._hits[guess.kind] * _KEEP + (guess.token == picked)
            self._claimed[guess.kind] = self._claimed[guess.kind] * _KEEP + guess.chance
