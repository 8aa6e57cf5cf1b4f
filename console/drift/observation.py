"""What is kept of one request in order to see drift. Tuning, a record and the gateway all measure it here."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from console.conversation import Conversation, text_of
from console.drift.wording import Sketch, sketch_of
from console.records import Side

Groups = NDArray[np.intp]
"""A number for each request. Requests with the same number are not independent."""

_MOST_TURNS = 32
# A turn that is continued in more ways than this is a stock phrase, such as "hi" or a worked example.
_MOST_CONTINUATIONS = 3


@dataclass(frozen=True, slots=True)
class Observation:
    """It holds no text."""

    characters: int | None
    sketch: Sketch | None
    """Both are None for a private request, whose text a record masks."""
    score: float | None
    chosen: Side | None
    """Where the policy sent it, even if that side was down. None is not known."""
    is_first_turn: bool
    path: tuple[int, ...]
    """A hash of the conversation up to each of the user's turns, or of its name. It differs between processes."""


def observe(
    question: str,
    conversation: Conversation,
    session: str | None,
    private: bool,
    score: float | None,
    chosen: Side | None,
) -> Observation:
    others = (*conversation.earlier, *conversation.later)
    characters = None if private else len(question) + sum(len(text_of(one)) for one in others)
    is_first_turn = all(one["role"] != "assistant" for one in others)
    turns = [text_of(one).strip() for one in conversation.earlier if one["role"] == "user"]
    path = (hash(("session", session)),) if session else _path(question, turns, conversation)
    sketch = None if private else sketch_of(question, turns)
    return Observation(characters, sketch, score, chosen, is_first_turn, path)


def _path(question: str, turns: list[str], conversation: Conversation) -> tuple[int, ...]:
    # Where every user says "Summarise it", the system prompts tell the requests apart.
    system = tuple(text_of(one) for one in conversation.earlier[:1] if one["role"] != "user")
    said = [*turns[:_MOST_TURNS], question]
    hashes = accumulate(said, lambda before, turn: hash((before, turn)), initial=hash(system))
    return tuple(hashes)[1:]


def chosen_side(route: Side | None, reason: str | None, score: float | None) -> Side | None:
    """Undoes a fallback, so that an outage does not look like a change in the traffic."""
    if reason != "fallback":
        return route
    if route == "edge":
        return "cloud"
    # A router that reads the edge's answer has chosen nothing while the edge is down.
    return None if score is None else "edge"


def compared_scores(observations: Sequence[Observation], first_turns_only: bool) -> list[int]:
    """The places of those whose scores are compared."""
    return [
        place
        for place, one in enumerate(observations)
        if one.score is not None and (one.is_first_turn or not first_turns_only)
    ]


def conversations_of(observations: Sequence[Observation]) -> Groups:
    """The turns of a conversation are one group, and so are the copies of a question."""
    paths = [one.path for one in observations]
    steps = {step for path in paths if len(path) > 1 for step in pairwise(path)}
    continuations = Counter(turn for turn, _ in steps)
    stock = {turn for turn, count in continuations.items() if count > _MOST_CONTINUATIONS}

    def after_stock(place: int, path: tuple[int, ...]) -> int:
        """Its first turn after any stock phrase. Each bare "hi" is taken to be from another person."""
        start = max(at + 1 for at, turn in enumerate(path) if turn in stock)
        return path[start] if start < len(path) else place

    names = [path[0] if stock.isdisjoint(path) else after_stock(at, path) for at, path in enumerate(paths)]
    return np.array(names, dtype=np.intp)


def independent(groups: Groups) -> float:
    """How many independent requests they are worth, if those of a group were all alike."""
    sizes = np.unique(groups, return_counts=True)[1]
    return float(sizes.sum() ** 2 / (sizes @ sizes))
