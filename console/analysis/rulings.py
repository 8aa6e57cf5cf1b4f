"""Works out what the rules do to each of some recorded questions, whichever router is put behind them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from console.pairs import Pair, Ruling
from console.records import BEYOND_THE_EDGE, Side
from console.routing.sessions import Standing, in_tool_loop
from console.store.history import Routed


def forced_side(one: Routed, by_oracle: bool) -> Side | None:
    """Where a stored question goes at any threshold, whatever its conversation did."""
    if one.reason == "private":
        return "edge"
    # An oracle's run of release 0.1.0 has no reasons. Any failure but a refusal made its outcome an error.
    refused = by_oracle and one.status != "error" and "edge" not in one.pair.attempts
    return "cloud" if refused or one.reason in BEYOND_THE_EDGE else None


def forced_to(side: Side | None, pair: Pair) -> Pair:
    return replace(pair, ruling=Ruling(side)) if side else pair


def in_conversations(pairs: Sequence[Pair], previous: Mapping[int, int | None]) -> list[Pair]:
    """Under `rules.sticky`. `previous` is what `previous_turns` gives for their questions."""
    if all(earlier is None for earlier in previous.values()):
        return list(pairs)
    # Where each conversation stands if the router always chooses the edge. What then moves up, always does.
    standings: dict[int | None, Standing] = {None: Standing()}
    rulings: dict[int, Ruling] = {}
    for turn, (position, earlier) in enumerate(previous.items()):
        pair, standing = pairs[position], standings[earlier]
        held = standing.holds(in_tool_loop(pair.conversation.messages(pair.question)))
        forced = pair.forced or ("cloud" if held == "cloud" else None)
        standings[position] = standing.after(forced or "edge", "capability" if pair.forced else "session")
        before = None if earlier is None else rulings[earlier]
        scores = (before.scores_so_far if before else 0) + (held is None)
        rulings[position] = Ruling(forced, turn, before.turn if before else None, held is not None, scores)
    return [replace(pair, ruling=rulings[position]) for position, pair in enumerate(pairs)]


def kept_of(pairs: Sequence[Pair], places: Sequence[int]) -> list[Pair]:
    """Those at these places. A turn whose previous one is left out follows the latest one that is kept."""
    kept = [pairs[place] for place in places]
    turns = {one.ruling.turn: one.ruling for one in pairs if one.ruling and one.ruling.turn is not None}
    if not turns:
        return kept
    present = {one.ruling.turn for one in kept if one.ruling}
    nearest: dict[int | None, int | None] = {None: None}
    for turn in sorted(turns):
        nearest[turn] = turn if turn in present else nearest[turns[turn].previous]

    def relinked(ruling: Ruling) -> Ruling:
        previous = nearest[ruling.previous]
        return replace(ruling, previous=previous, held=ruling.held and previous is not None)

    return [replace(one, ruling=one.ruling and relinked(one.ruling)) for one in kept]


def as_served(scores: NDArray[np.float64], pairs: Sequence[Pair]) -> NDArray[np.float64]:
    """The score that each one's route follows: the highest of its conversation so far, or NaN if it is forced."""
    ruled = [(one.ruling, row) for row, one in enumerate(pairs) if one.ruling]
    if not ruled:
        return scores
    served, rows = scores.copy(), {ruling.turn: row for ruling, row in ruled}
    for ruling, row in sorted(ruled, key=lambda item: item[0].turn or 0):
        if ruling.forced:
            served[row] = np.nan
        elif ruling.previous is not None:
            earlier = served[rows[ruling.previous]]
            served[row] = earlier if ruling.held else np.fmax(earlier, served[row])
    return served
