"""Lookahead decoding (Fu et al., 2024): Jacobi iteration in a window makes n-grams, and a pool offers them.

The window has N-1 rows, one for each past iterate, and W columns. Cell (0, 0) is the root. Row 0 is a chain from
it and each column a chain down from row 0, so the window is a tree, and rides in the same pass as the draft.
"""

import random
from collections import defaultdict
from typing import Any

from torch import Tensor

from console.engine.decoding import Sequence
from console.speculation.tree import Drafter, Guess, Node


class _State:
    def __init__(self, sequence: Sequence, columns: int, ngram_size: int) -> None:
        draw = random.Random(0)
        self.rows = [draw.choices(sequence.tokens, k=columns) for _ in range(ngram_size - 1)]
        self.pool: dict[int, dict[tuple[int, ...], bool]] = defaultdict(dict)
        """By first token, oldest first: the rest of an n-gram, and whether the text itself has it."""
        self.read = 0
        """How many of the text's own n-grams are pooled."""


class Lookahead(Drafter):
    def __init__(self, columns: int, ngram_size: int, guesses: int, context_tokens: int | None) -> None:
        self._columns, self._ngram_size, self._guesses = columns, ngram_size, guesses
        self._context_tokens = context_tokens
        self.max_depth = ngram_size - 1
        self._states: dict[int, _State] = {}
        self._offered: dict[int, dict[tuple[int, ...], bool]] = {}
        """By slot: the pool's entries for the root."""

    def facts(self) -> dict[str, Any]:
        shape = {"window": self._columns, "ngram_size": self._ngram_size, "guesses": self._guesses}
        return {"speculation": "lookahead"} | shape

    def admit(self, slot: int, source: int, reused: int) -> None:
        self._states.pop(slot, None)

    def guess(self, nodes: list[Node], breadth: int) -> list[list[Guess]]:
        """The verification branch: the root's n-grams, merged where they begin alike."""
        for root in (node for node in nodes if not node.parent):
            self._offered[root.slot] = self._caught_up(root).pool[root.token]
        return [self._continuations(node)[:breadth] for node in nodes]

    def window(self, root: Node) -> list[Node]:
        """Every cell but the root, row by row. Empty where its far corner would lie beyond the context."""
        if (
            self._context_tokens
            and len(root.sequence.tokens) + self._columns + self._ngram_size > self._context_tokens
        ):
            return []
        first, *others = self._states[root.slot].rows
        cells = [root]
        for token in first[1:]:
            cells.append(Node(token, root.slot, root.sequence, cells[-1]))
        for token in (token for row in others for token in row):
            cells.append(Node(token, root.slot, root.sequence, cells[-self._columns]))
        return cells[1:]

    def iterate(self, root: Node, logits: Tensor) -> None:
        """One Jacobi step, from the logits of the window's cells. Each column completes an n-gram."""
        state = self._states[root.slot]
        state.rows[0][0] = root.token
        state.rows.append(logits[-self._columns :].argmax(-1).tolist())
        for column in zip(*state.rows, strict=True):
            self._pool(state, column, in_text=False)
        del state.rows[0]

    def owed(self, root: Node, accepted: list[int]) -> int:
        """How many of the accepted tokens no n-gram of the text itself would have given."""
        from_text = [rest for rest, in_text in self._offered.get(root.slot, {}).items() if in_text]
        lengths = range(1, len(accepted) + 1)
        return sum(all(list(rest[:length]) != accepted[:length] for rest in from_text) for length in lengths)

    def _caught_up(self, root: Node) -> _State:
        tokens, size = root.sequence.tokens, self._ngram_size
        if root.slot not in self._states:
            self._states[root.slot] = _State(root.sequence, self._columns, size)
        state = self._states[root.slot]
        while state.read + size <= len(tokens):
            self._pool(state, tuple(tokens[state.read : state.read + size]), in_text=True)
            state.read += 1
        return state

    def _pool(self, state: _State, ngram: tuple[int, ...], in_text: bool) -> None:
        entries = state.pool[ngram[0]]
        entries[ngram[1:]] = entries.pop(ngram[1:], False) or in_text
        if len(entries) > self._guesses:
            del entries[next(iter(entries))]

    def _continuations(self, node: Node) -> list[Guess]:
        path = tuple(node.path())
        votes: dict[int, float] = defaultdict(float)
        seen_in_text = set()
        for age, (rest, in_text) in enumerate(reversed(self._offered[node.slot].items())):
            if rest[: node.depth] == path:
                votes[rest[node.depth]] += 0.8**age
                seen_in_text |= {rest[node.depth]} if in_text else set()
        total, guesses = sum(votes.values()), []
        for rank, token in enumerate(sorted(votes, key=votes.__getitem__, reverse=True)):
            kind = "lookahead", rank == 0, min(node.depth, 2), token in seen_in_text
            guesses.append(Guess(token, (0.55 if node.depth else 0.4) * votes[token] / total, kind))
        return guesses
