"""Finds the requests that belong together, so that no split parts the turns of a conversation."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from console.analysis.outcome_matrix import Vector
from console.conversation import Conversation, text_of
from console.keys import text_key
from console.routers.turns import instructions
from console.tuning.splitting import group_of

# A text is a stock phrase when more than this share of the conversations hold it, within these bounds.
_STOCK_SHARE, _FEWEST_FOR_STOCK, _MOST_FOR_STOCK = 0.05, 10, 50

Path = tuple[str, ...]
"""The `group_of` each of the user's turns in a request, oldest first."""


class Asked(NamedTuple):
    question: str
    conversation: Conversation
    session: str | None


def groups_of(requests: Sequence[Asked]) -> list[str]:
    """A name for each request's group, which holds its session, its conversation and the copies of either.

    A conversation is known by its first user turn that is no stock phrase, such as "hi" or a shared example.
    """
    if not any(one.conversation or one.session for one in requests):
        return [group_of(one.question) for one in requests]
    group = cache(group_of)
    paths = [
        (*(group(text_of(turn)) for turn in others.earlier if turn["role"] == "user"), group(question))
        for question, others, _ in requests
    ]
    limit = min(max(len(_longest(paths)) * _STOCK_SHARE, _FEWEST_FOR_STOCK), _MOST_FOR_STOCK)
    paths = _with_instructions(paths, requests, limit)
    return _joined(_links(paths, [one.session for one in requests], limit))


def design_effect(values: Vector, groups: list[str]) -> float:
    """How many times greater the variance of their mean is than if each were independent, and at least 1."""
    centred = values - values.mean()
    sums = np.bincount(np.unique(groups, return_inverse=True)[1], centred)
    return max(float(sums @ sums / (centred @ centred)), 1.0) if centred.any() else len(values) / len(sums)


def _beginnings(path: Path) -> list[int]:
    """A number for the path up to each of its turns."""
    return list(accumulate(path, lambda before, turn: hash((before, turn)), initial=0))[1:]


def _longest(paths: list[Path]) -> set[Path]:
    """Those that no other continues, of which there is one for each conversation."""
    distinct = set(paths)
    continued = {beginning for path in distinct for beginning in _beginnings(path)[:-1]}
    return {path for path in distinct if _beginnings(path)[-1] not in continued}


def _with_instructions(paths: list[Path], requests: Sequence[Asked], limit: float) -> list[Path]:
    """Where the same words follow many system prompts, as "Summarise it" does, those tell the requests apart."""
    prompts = [text_key(instructions(one.conversation)) for one in requests]
    counts = Counter(path for path, _ in set(zip(paths, prompts, strict=True)))
    stock = {path[0] for path, count in counts.items() if count > limit}
    return [
        (prompt + path[0], *path[1:]) if path[0] in stock else path
        for path, prompt in zip(paths, prompts, strict=True)
    ]


def _openings(paths: list[Path], limit: float) -> list[str]:
    """For each, the first turn with which few conversations begin, or else its last turn."""
    begun = Counter(beginning for path in _longest(paths) for beginning in _beginnings(path))
    return [
        next((turn for turn, at in zip(path, _beginnings(path), strict=True) if begun[at] <= limit), path[-1])
        for path in paths
    ]


def _links(paths: list[Path], sessions: list[str | None], limit: float) -> list[list[str]]:
    """For each request, what it shares with the others of its group. The first is the conversation's name."""
    openings = _openings(paths, limit)
    # A session with a single opening adds nothing, and some logs give each request a session of its own.
    held = Counter(session for session, _ in set(zip(sessions, openings, strict=True)) if session)
    names = [
        f"session {session}" if session and held[session] > 1 else opening
        for session, opening in zip(sessions, openings, strict=True)
    ]
    # A later turn is a copy only if it also opens a conversation. Otherwise every "why?" would join two.
    known = set(openings)
    texts = [sorted({opening, path[-1]} & known) for opening, path in zip(openings, paths, strict=True)]
    holders = defaultdict(set)
    for name, own in zip(names, texts, strict=True):
        for text in own:
            holders[text].add(name)
    return [
        [name, *(text for text in own if len(holders[text]) <= limit)]
        for name, own in zip(names, texts, strict=True)
    ]


def _joined(links: list[list[str]]) -> list[str]:
    from scipy.cluster.hierarchy import DisjointSet  # Imported here, because only conversations need it.

    sets = DisjointSet(link for own in links for link in own)
    for name, *others in links:
        for other in others:
            sets.merge(name, other)
    # The least name of each, so that the split does not depend on the order of the requests.
    least = {name: first for members in sets.subsets() for first in [min(members)] for name in members}
    return [least[name] for name, *_ in links]
