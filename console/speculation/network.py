"""What the drafters that run a network share: a cache that follows the model's, and guesses from logits."""

from collections import defaultdict
from itertools import groupby

import torch
from torch import Tensor

from console.engine.attention import Span
from console.engine.cache import KVCache
from console.speculation.calibration import band
from console.speculation.tree import Drafter, Guess, Node, parent_indices

# A prompt is read in pieces, since a pass's mask grows with its length times the context.
_PASS_TOKENS = 512


class CachedDrafter(Drafter):
    """Its cache has a slot for each of the model's. It catches up only when asked to guess, so it costs nothing
    while it is switched off, and what it wrote for a draft is simply overwritten."""

    costly = True
    shift = 0
    """Its place i holds the text's token i + shift."""

    def __init__(self, cache: KVCache) -> None:
        self._cache = cache
        self._read: dict[int, int] = defaultdict(int)
        self._fed: dict[int, list[Node]] = {}
        """By slot: the nodes of the current draft that its cache holds."""

    def admit(self, slot: int, source: int, reused: int) -> None:
        self._read[slot] = max(min(self._read[source], reused - self.shift), 0)
        if not self._read[slot]:
            self._cache.release(slot)
        elif source != slot:
            self._cache.copy(source, slot, 0, self._read[slot])

    def forget(self) -> None:
        self._cache.clear()
        self._read.clear()

    def backlog(self, root: Node) -> int:
        return len(root.sequence.tokens) - self.shift - self._read[root.slot]

    def read(self, spans: list[Span], nodes: list[Node]) -> Tensor:
        """Runs the network on tokens of the text. The logits after each span, whose last token is in `nodes`."""
        raise NotImplementedError

    def extend(self, spans: list[Span], nodes: list[Node]) -> Tensor:
        """Runs the network on drafted nodes. The logits after each."""
        raise NotImplementedError

    def logits(self, nodes: list[Node]) -> Tensor:
        if nodes[0].parent:
            return self.extend([self._branch(slot, list(own)) for slot, own in groupby(nodes, _slot)], nodes)
        for root in nodes:
            self._fed[root.slot] = []
            while self.backlog(root) > _PASS_TOKENS:
                self.read([self._unread(root)], [root])
        return self.read([self._unread(root) for root in nodes], nodes)

    def _unread(self, root: Node) -> Span:
        start = self._read[root.slot]
        span = Span(root.slot, start, root.sequence.tokens[start + self.shift :][:_PASS_TOKENS])
        self._read[root.slot] = span.end
        return span

    def _branch(self, slot: int, nodes: list[Node]) -> Span:
        start = self._read[slot] + len(self._fed[slot])
        self._fed[slot] += nodes
        return Span(slot, start, [node.token for node in nodes], parent_indices(self._fed[slot]))


def _slot(node: Node) -> int:
    return node.slot


def best_guesses(
    logits: Tensor, nodes: list[Node], breadth: int, vocabulary: int, token_ids: Tensor | None = None
) -> list[list[Guess]]:
    """`logits` is [nodes, draft vocabulary], and `token_ids` the model's id for each of its columns."""
    scores = logits.float()[:, :vocabulary]
    for row, node in enumerate(nodes):
        if temperature := node.sequence.sampler.temperature:
            noise = node.sequence.sampler.noise(node.depth, vocabulary, scores.device).to(scores.dtype)
            noise = noise[: scores.shape[1]] if token_ids is None else noise[token_ids]
            # The sampler's own race, at a scale on which the softmax still reads as confidence.
            scores[row] = (scores[row] + temperature * noise) / max(temperature, 1)
    chances, columns = torch.topk(scores.softmax(-1).nan_to_num_(), min(breadth, scores.shape[1]))
    tokens = columns if token_ids is None else token_ids[columns]
    return [
        [
            Guess(token, chance, ("network", min(node.depth, 2), rank == 0, band(chance)))
            for rank, (token, chance) in enumerate(zip(*row, strict=True))
        ]
        for node, *row in zip(nodes, tokens.tolist(), chances.tolist(), strict=True)
    ]
