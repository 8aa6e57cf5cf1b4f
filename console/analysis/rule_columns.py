"""What the rules leave to a router, as a column for each question of an outcome matrix."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from console.pairs import Pair, Ruling

Vector = NDArray[np.float64]
Mask = NDArray[np.bool_]

CHANCES: Vector = np.linspace(0, 1, 1001, dtype=np.float64)
"""Of the cloud in one random draw. Between them, random routing's figures are interpolated."""
_NO_RULING = Ruling()


@dataclass(frozen=True)
class RuleColumns:
    on_edge: Mask
    in_cloud: Mask
    """Both are of the questions that go there whatever the router says."""
    graded: Mask
    """A private question may have no grade. It then counts in share and cost, but not in quality."""
    draws: NDArray[np.intp]
    """How many scores its conversation has had, of which any one can have moved it up."""
    previous: NDArray[np.intp]
    """The row of the turn before it, or -1."""

    @classmethod
    def of(cls, pairs: Sequence[Pair]) -> "RuleColumns | None":
        """None if no rule bears on any of them."""
        if not any(pair.ruling for pair in pairs):
            return None
        rulings = [pair.ruling or _NO_RULING for pair in pairs]
        rows = {one.turn: row for row, one in enumerate(rulings) if one.turn is not None}
        return cls(
            np.array([one.forced == "edge" for one in rulings]),
            np.array([one.forced == "cloud" for one in rulings]),
            np.array([not pair.private_and_ungraded for pair in pairs]),
            np.array([1 if one.forced else one.scores_so_far for one in rulings]),
            np.array([-1 if one.previous is None else rows.get(one.previous, -1) for one in rulings]),
        )

    @cached_property
    def free(self) -> Mask:
        """The questions whose route depends on the threshold."""
        return ~(self.on_edge | self.in_cloud)

    @property
    def holds_turns(self) -> bool:
        return bool(self.draws.max() > 1)

    def forced(self, edge: Vector, cloud: Vector) -> tuple[Vector, Vector]:
        """A forced question gives its own side's value for either choice."""
        return np.where(self.in_cloud, cloud, edge), np.where(self.on_edge, edge, cloud)

    def held_in_cloud(self, to_cloud: Vector) -> Mask:
        """The turns whose conversation has moved up already, so that neither the router nor the edge is asked."""
        return np.asarray((self.previous >= 0) & (to_cloud[self.previous] == 1))

    def at_random(self, chance: float) -> Vector:
        """Each question's chance of the cloud, if each draw has this one."""
        return np.where(self.draws == 1, chance, 1 - (1 - chance) ** self.draws)

    def random_means(self, edge: Vector, cloud: Vector, chances: Vector) -> Vector:
        """For each of `chances`, the mean of some value under random routing."""
        added = np.bincount(self.draws, cloud - edge) / len(edge)
        return np.asarray(edge.mean() + (1 - (1 - chances[:, None]) ** np.arange(len(added))) @ added)

    def chance_for(self, cloud_share: float) -> float:
        """That with which random routing sends this share to the cloud, the forced questions included."""
        return float(np.interp(cloud_share, self._random_shares, CHANCES))

    @cached_property
    def _random_shares(self) -> Vector:
        return self.random_means(self.in_cloud.astype(float), (~self.on_edge).astype(float), CHANCES)
