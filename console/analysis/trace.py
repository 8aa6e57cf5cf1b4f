"""What a stored run would have given at any other threshold, worked out from both sides' recorded answers."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from console.analysis.curves import Ranking
from console.analysis.leaderboard import Entry, Leaderboard
from console.analysis.outcome_matrix import OutcomeMatrix, Point, Vector
from console.analysis.rulings import forced_side, forced_to
from console.config.identity import identity_of
from console.config.registry import BACKENDS
from console.config.tuning import WhatIf
from console.records import ROLES, SIDES, Side
from console.routers.base import UNSCORED
from console.store.database import Store
from console.store.history import Routed, StoredRun, routed_questions

_STEPS = 40
_THRESHOLDS = 50


@dataclass(frozen=True)
class Sent:
    """What became of the questions that went to the cloud."""

    rescued: int
    unneeded: int
    still_wrong: int
    made_worse: int
    beyond_edge: int = 0
    """They go there at any threshold, and are in none of the other counts."""


class Trace:
    def __init__(self, entry: Entry, routed: list[Routed], plain: OutcomeMatrix) -> None:
        self._routed, self._plain = routed, plain
        edge_first = np.array([one.edge_first for one in routed])
        self._matrix = plain.behind(edge_first, np.array([one.router_s for one in routed]))
        self._scores = plain.ranked(np.array([_score(one) for one in routed], dtype=float))
        self._served = np.array([float(one.route == "cloud") for one in routed])
        self.holds_turns = bool(entry.summary and entry.summary.later_turns)
        """Another route for one turn would then move later ones, whose scores the run may not have."""
        own = entry.run.job["router"].get("threshold")
        self.threshold: float | None = None if self.holds_turns else own
        """The run's own. None for a router that has none, and where no other can be replayed."""

    def at(self, threshold: float | None) -> Point:
        point = self._matrix.point(self._to_cloud(threshold))
        return replace(point, random_accuracy=None) if self.holds_turns else point

    def _to_cloud(self, threshold: float | None) -> Vector:
        return self._served if threshold is None else (self._scores >= threshold).astype(float)

    @cached_property
    def thresholds(self) -> list[float]:
        """Falling, and each with a cloud share of its own, about a fiftieth more than the last."""
        ranking = Ranking(self._scores)
        places = np.unique(np.searchsorted(ranking.shares, np.linspace(0, 1, _THRESHOLDS + 1)))
        return [ranking.threshold(place) for place in places]

    @cached_property
    def curve(self) -> list[Point]:
        return Ranking(self._scores).curve(self._matrix, _STEPS)

    @cached_property
    def random(self) -> list[Point]:
        return [] if self.holds_turns else Ranking(self._scores * 0).curve(self._plain, 1)

    @cached_property
    def oracle(self) -> list[Point]:
        ranking = Ranking(self._plain.ranked(self._plain.gains))
        return [self._plain.point(ranking.to_cloud(share)) for share in ranking.shares]

    def sent(self, threshold: float | None) -> Sent:
        chosen = (self._to_cloud(threshold) == 1) & ~np.isnan(self._scores)
        edge, cloud = (right[chosen] == 1 for right in self._plain.right)
        cells = (~edge & cloud, edge & cloud, ~edge & ~cloud, edge & ~cloud)
        return Sent(*(int(cell.sum()) for cell in (*cells, self._plain.in_cloud[0])))

    @cached_property
    def sides_by_subject(self) -> dict[str, tuple[float, float]]:
        """The accuracy of the edge alone, and of the cloud, as far as the rules allow."""
        places = defaultdict(list)
        for place, one in enumerate(self._routed):
            if not one.pair.private_and_ungraded:
                places[one.subject or ""].append(place)
        edge, cloud = self._plain.right
        return {name: (float(edge[own].mean()), float(cloud[own].mean())) for name, own in places.items()}


def _score(one: Routed) -> float:
    """A question without a score takes the same route at any threshold."""
    if one.score is not None:
        return one.score
    return 1.0 if one.route == "cloud" else UNSCORED


def trace(store: Store, board: Leaderboard, entry: Entry, what_if: WhatIf | None = None) -> Trace | None:
    """None unless both sides have answered all its questions: those with two answers are no fair sample."""
    if entry.run.status != "done" or entry.is_speculative:
        return None
    routed = [
        one
        for one in _ruled(store, entry)
        if one.status != "error" and (one.status != "ungraded" or one.pair.private_and_ungraded)
    ]
    prices, free_edge = entry.prices, entry.free_edge
    for side in SIDES:
        for other in _with_the_same(side, entry, board):
            if all(side in one.pair.attempts or one.pair.forced for one in routed):
                break
            _fill_in(routed, side, _ruled(store, other))
            prices.setdefault(side, other.prices[side])
            free_edge &= other.free_edge or side != "edge"
    if all(one.pair.forced for one in routed) or not all(one.pair.whole for one in routed):
        return None
    pairs = [one.pair for one in routed]
    return Trace(entry, routed, OutcomeMatrix.of(pairs, prices, what_if or WhatIf(), free_edge))


def _ruled(store: Store, entry: Entry) -> list[Routed]:
    by_oracle = entry.run.job["router"]["name"] == "oracle"
    return [_forced(forced_side(one, by_oracle), one) for one in routed_questions(store, entry.id)]


def _forced(side: Side | None, one: Routed) -> Routed:
    return replace(one, pair=forced_to(side, one.pair)) if side else one


def _with_the_same(side: Side, entry: Entry, board: Leaderboard) -> list[Entry]:
    """Newest first. A run that lacks the side is paired with it only if the board knows of just one."""
    graded_alike = (one for one in board.entries if _graded_alike(one, entry))
    others = sorted((one for one in graded_alike if side in one.sides), key=lambda one: -one.id)
    keys = {one.id: _identity_key(one.run.job[side]) for one in others}
    if side not in entry.sides:
        return others if len(set(keys.values())) == 1 else []
    same = [one for one in others if one is not entry and keys[one.id] == keys[entry.id]]
    # An answer brings its timings with it, and those depend on how the cloud was reached.
    return [one for one in same if side == "edge" or _link(one) == _link(entry)]


def _link(entry: Entry) -> object:
    return entry.network, entry.is_speculative and (entry.run.job["router"], entry.run.job.get("edge"))


def _graded_alike(other: Entry, entry: Entry) -> bool:
    """A grade depends on the judge too, and on the cloud if its replies were the references."""
    by_gold = entry.summary is None or entry.summary.accuracy_basis == "gold"
    jobs = other.run.job, entry.run.job
    deciding = [role for role in ("judge", "cloud") if not by_gold and all(role in job for job in jobs)]
    return (
        other.graders_version in (entry.graders_version, None)
        and ("judge" in jobs[0]) == ("judge" in jobs[1])
        and all(_identity_key(jobs[0][role]) == _identity_key(jobs[1][role]) for role in deciding)
    )


def same_models(first: StoredRun, second: StoredRun) -> bool:
    keys = [
        {role: _identity_key(run.job[role]) for role in ROLES if role in run.job} for run in (first, second)
    ]
    return keys[0] == keys[1]


def _identity_key(section: dict[str, Any]) -> str:
    return identity_of(BACKENDS.model(section["backend"]).model_validate(section)).key


def _fill_in(routed: list[Routed], side: Side, others: list[Routed]) -> None:
    known = {(one.key, one.gold): one.pair.attempts[side] for one in others if side in one.pair.attempts}
    # A run that sent a question to the cloud by its score never learnt that the edge would refuse it.
    refused = {one.key for one in others if side == "edge" and one.pair.forced == "cloud"}
    for place, one in enumerate(routed):
        if found := known.get((one.key, one.gold)):
            routed[place] = replace(one, pair=replace(one.pair, attempts={side: found} | one.pair.attempts))
        elif one.key in refused and side not in one.pair.attempts:
            routed[place] = _forced("cloud", one)
