"""Longest-suffix lookup: what followed the text's last tokens where they occurred before, in prompt or reply."""

from collections import defaultdict
from typing import Any

from console.speculation.tree import Drafter, Guess, Node

# How often the token after a match of 1, 2, 3... tokens is right, until the run's own counts take over.
_CHANCES = (0.25, 0.4, 0.5, 0.58, 0.64, 0.68, 0.72, 0.8)
# A common token is matched afresh only where it last occurred. A match that is under way is never dropped.
_LATEST = 64

Matches = dict[int, int]
"""For each earlier place at which a suffix of the text ends, the length of that suffix."""


class _Index:
    def __init__(self) -> None:
        self.tokens: list[int] = []
        self.matches: Matches = {}
        self._places: dict[int, list[int]] = defaultdict(list)

    def catch_up(self, tokens: list[int]) -> None:
        for place in range(len(self.tokens), len(tokens)):
            # Matches longer than this count the same, so the rest of a prompt need only be indexed.
            near_the_end = len(tokens) - place <= 2 * len(_CHANCES)
            self.matches = self.extend(self.matches, tokens[place], []) if near_the_end else {}
            self._places[tokens[place]].append(place)
            self.tokens.append(tokens[place])

    def extend(self, matches: Matches, token: int, path: list[int]) -> Matches:
        """The matches once `token` follows the text and the drafted `path`."""
        longer = {end + 1: length + 1 for end, length in matches.items() if self.at(end + 1, path) == token}
        return dict.fromkeys(self._places[token][-_LATEST:], 1) | longer

    def at(self, place: int, path: list[int]) -> int:
        """A match may run on into the draft, which is how a repeating pattern continues."""
        return self.tokens[place] if place < len(self.tokens) else path[place - len(self.tokens)]


class Ngram(Drafter):
    def __init__(self) -> None:
        self._indexes: dict[int, _Index] = defaultdict(_Index)
        self._matches: dict[Node, Matches] = {}

    def facts(self) -> dict[str, Any]:
        return {"speculation": "ngram"}

    def admit(self, slot: int, source: int, reused: int) -> None:
        self._indexes.pop(slot, None)

    def guess(self, nodes: list[Node], breadth: int) -> list[list[Guess]]:
        if not nodes[0].parent:
            self._matches.clear()
        return [self._continuations(node)[:breadth] for node in nodes]

    def _continuations(self, node: Node) -> list[Guess]:
        index, path = self._indexes[node.slot], node.path()
        if node.parent:
            self._matches[node] = index.extend(self._matches[node.parent], node.token, path[:-1])
        else:
            index.catch_up(node.sequence.tokens)
            self._matches[node] = index.matches
        votes: dict[int, float] = defaultdict(float)
        longest: dict[int, int] = defaultdict(int)
        for end, length in self._matches[node].items():
            token = index.at(end + 1, path)
            # A longer match outvotes several shorter ones, and a later one breaks ties.
            votes[token] += 4 ** min(length, 2 * len(_CHANCES)) * (1 + end / len(index.tokens))
            longest[token] = max(longest[token], min(length, len(_CHANCES)))
        total, guesses = sum(votes.values()), []
        for rank, token in enumerate(sorted(votes, key=votes.__getitem__, reverse=True)):
            share, length = votes[token] / total, longest[token]
            kind = "ngram", rank == 0, length.bit_length(), share > 0.9
            guesses.append(Guess(token, _CHANCES[length - 1] * share**0.6, kind))
        return guesses
