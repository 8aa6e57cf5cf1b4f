"""Weighs the user's turns of many requests at once, as a learned router does for one."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from console.analysis.outcome_matrix import Vector
from console.routers.base import RouterInput
from console.routers.learning.context import Part, context_texts, turn_weights
from console.routers.turns import user_turns


class TurnMix:
    def __init__(self, inputs: Sequence[RouterInput]) -> None:
        self._inputs = inputs
        self.texts = [one.question for one in inputs]
        """Each request's question, and then each earlier turn that is not among them, once."""
        self.asked = list(self.texts)
        """For each request, the turn that weighs the most."""
        self._places: dict[int, list[int]] = {}
        """For each request with earlier turns from the user, where its turns are in `texts`."""
        self._weights: Any = None
        places = {text: place for place, text in enumerate(self.texts)}
        for row, one in enumerate(inputs):
            if earlier := user_turns(one.question, one.conversation)[1:]:
                for text in earlier:
                    if places.setdefault(text, len(self.texts)) == len(self.texts):
                        self.texts.append(text)
                self._places[row] = [row, *(places[text] for text in earlier)]

    def weigh(self, masses: Vector, typical_mass: float) -> None:
        """`masses` are those of `texts`."""
        if not self._places:
            return
        weights, columns, ends = [], [], [0]
        for row in range(len(self.asked)):
            places = self._places.get(row, [row])
            own = turn_weights(masses[places].tolist(), typical_mass)
            self.asked[row] = self.texts[places[own.index(max(own))]]
            weights += own
            columns += places
            ends.append(len(columns))
        self._weights = sparse.csr_array((weights, columns, ends), (len(self.asked), len(self.texts)))

    def mixed(self, rows: Any) -> Any:
        """From a row for each of `texts` to a row for each request."""
        return rows if self._weights is None else self._weights.astype(rows.dtype) @ rows

    def context(self) -> dict[Part, list[str]]:
        """Each part's text for each request. It is empty if they are all questions on their own."""
        if not any(one.conversation for one in self._inputs):
            return {}
        texts = [context_texts(one.question, one.conversation) for one in self._inputs]
        return {part: [one[part] for one in texts] for part in texts[0]}

    def typical(self, masses: Vector) -> float:
        """The median mass of the different turns, so that a thousand times "yes" counts once."""
        known = [mass for mass in dict(zip(self.texts, masses.tolist(), strict=True)).values() if mass]
        return round(float(np.median(known)), 5) if known else 1.0
