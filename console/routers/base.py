"""What a router is given, and what it gives back."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from console.records import Side


@dataclass(frozen=True, slots=True)
class Clues:
    """Holds only what the router's settings declare that it reads."""

    question: str
    right: Mapping[Side, bool] | None = None
    """Whether each side answered correctly, which takes the gold answer."""


class Router(Protocol):
    def score(self, clues: Clues) -> float:
        """How much the question needs the cloud, from 0 to 1. The threshold is applied afterwards."""
