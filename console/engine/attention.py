"""The layout of a forward pass, and attention over the cache.

A pass carries the new tokens of every sequence end to end, with no padding, so each weight is read once for
the whole batch. Only attention needs to know whose tokens are whose.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple, Protocol

import torch
import torch.nn.functional as F
from torch import Tensor

from console.engine.cache import FEATURES, KVCache


@dataclass(frozen=True, slots=True)
class Span:
    """New tokens of one sequence, which follow the `start` tokens that its slot already holds."""

    slot: int
    start: int
    tokens: list[int]
    tree: tuple[int, ...] = ()
    """The sequence ends in a tree of this many nodes, some of which the slot may hold already. Each entry is the
    index of the node's parent, which comes before it, or -1 for the last token ahead of the tree."""

    @property
    def end(self) -> int:
        return self.start + len(self.tokens)

    @property
    def trunk(self) -> int:
        """The number of tokens ahead of the tree."""
        return self.end - len(self.tree)

    @property
    def outputs(self) -> int:
        """How many of its last tokens get logits: the tree's, and the one that the tree hangs from."""
        return min(len(self.tokens), len(self.tree) + 1)

    def positions(self) -> list[int]:
        """Of the new tokens, and of any nodes before them. Siblings share one."""
        nodes: list[int] = []
        for parent in self.tree:
            nodes.append(self.trunk if parent < 0 else nodes[parent] + 1)
        return [*range(self.start, self.trunk), *nodes]

    def strangers(self) -> list[list[bool]]:
        """For each node, which of the nodes are neither itself nor its ancestors."""
        rows: list[list[bool]] = []
        for node, parent in enumerate(self.tree):
            rows.append([True] * len(self.tree) if parent < 0 else rows[parent].copy())
            rows[node][node] = False
        return rows


class Placed(NamedTuple):
    """A span, with where its sequence lies in the cache and where its tokens begin in the pass."""

    capacity: int
    shelf_row: int
    first_row: int
    span: Span


class Runner(Protocol):
    """A model's forward pass."""

    name: str
    cache: KVCache | None
    """None for a model that keeps its own state, and so can neither batch nor share prefixes nor roll back."""

    def forward(self, spans: list[Span]) -> Tensor:
        """The logits of each span's outputs, end to end: [outputs, vocabulary]."""


class TreeRunner(Protocol):
    """A runner on our cache, with what a draft head borrows from it."""

    name: str
    cache: KVCache
    taps: tuple[int, ...]
    """The hidden states to keep for every token: i is layer i's input, and the layer count the head's input."""

    def forward(self, spans: list[Span]) -> Tensor: ...

    def embed(self, tokens: Tensor) -> Tensor: ...

    def head(self, hidden: Tensor) -> Tensor: ...


class _Group:
    """Spans of one length in neighbouring rows of one shelf, which one attention call can serve.

    Its methods run for every layer, where each view costs as much as a small product, so they make few.
    """

    def __init__(self, placed: list[Placed], first_row: int, device: torch.device) -> None:
        """`first_row` counts the tokens of the groups before it."""
        self._spans = spans = [one.span for one in placed]
        self._capacity, self._slots = placed[0].capacity, slice(placed[0].shelf_row, placed[-1].shelf_row + 1)
        self._batch, self._new = len(spans), len(spans[0].tokens)
        self._length = max(span.end for span in spans)
        self._all_see_all = all(span.start == self._length - 1 and not span.tree for span in spans)
        self.rows = slice(first_row, first_row + self._batch * self._new)
        self._masks: dict[int | None, Tensor | None] = {}
        """By sliding window."""
        # Where the new keys and values go. One span needs no index tensors, which cost several times more.
        self._places: tuple[Any, ...] = (self._slots.start, slice(None), slice(spans[0].start, spans[0].end))
        if len(spans) > 1:
            places = [(one.shelf_row, at) for one in placed for at in range(one.span.start, one.span.end)]
            shelf_rows, columns = torch.tensor(places, device=device).t()
            self._places = (shelf_rows, slice(None), columns)

    def store(self, cache: KVCache, layer: int, rows: Tensor) -> Tensor:
        held = cache.layer(layer, rows, self._slots.stop, self._capacity)
        held[self._places] = rows if self._batch > 1 else rows.transpose(0, 1)
        return held

    def attend(self, q: Tensor, cache: Tensor, scale: float | None, window: int | None) -> Tensor:
        batch, new = self._batch, self._new
        _, both, _, head_dim = cache.shape
        kv_heads, shared = both // 2, q.shape[1] * 2 // both
        if window not in self._masks:
            self._masks[window] = self._mask(shared, window, q)
        keys, values = cache[self._slots, :, : self._length].split_with_sizes((kv_heads, kv_heads), dim=1)
        # Heads that share a key head are folded into the query length, so that keys are never repeated.
        if new > 1:
            q = q.view(batch, new, kv_heads, shared, head_dim).permute(0, 2, 3, 1, 4)
        q = q.reshape(batch, kv_heads, shared * new, head_dim)
        out: Tensor = F.scaled_dot_product_attention(q, keys, values, self._masks[window], scale=scale)
        if new > 1:
            out = torch.unflatten(out, 2, (shared, new)).permute(0, 3, 1, 2, 4)
        return out.reshape(batch * new, -1)

    def _mask(self, shared: int, window: int | None, like: Tensor) -> Tensor | None:
        """Additive, [batch, 1, shared * new, length]; None where every token sees the whole cache."""
        window = window if window and window < self._length else None
        if self._all_see_all and not window:
            return None
        hidden = torch.stack([self._hidden(span, window, like.device) for span in self._spans])
        hidden = hidden[:, None].repeat(1, 1, shared, 1)
        return like.new_zeros(hidden.shape).masked_fill_(hidden, float("-inf"))

    def _hidden(self, span: Span, window: int | None, device: torch.device) -> Tensor:
        """What each of a span's tokens may not see: [new, length]."""
        places = torch.arange(self._length, device=device)
        hidden = places > places[span.start : span.end, None]
        if span.tree:
            strangers = span.strangers()[-self._new :]
            hidden[-len(strangers) :, span.trunk : span.end] = torch.tensor(strangers, device=device)
        if window:
            positions = span.positions()
            places[span.end - len(positions) : span.end] = torch.tensor(positions, device=device)
            hidden |= places[span.start : span.end, None] - places >= window
        return hidden


class Pass:
    """The layout of one forward pass, worked out once and used by every layer."""

    def __init__(self, spans: list[Span], cache: KVCache, device: torch.device) -> None:
        self.cache, self._device = cache, device
        for span in spans:
            cache.reserve(span.slot, span.start, span.end)
        placed: list[Placed] = []
        tokens: list[int] = []
        positions: list[int] = []
        outputs: list[int] = []
        for span in spans:
            placed.append(Placed(*cache.place(span.slot), len(tokens), span))
            tokens += span.tokens
            positions += span.positions()[-len(span.tokens) :]
            outputs += range(len(tokens) - span.outputs, len(tokens))
        self.placed = sorted(placed)
        """In the cache's order, which need not be that of the pass's rows."""
        self.for_kernels: Any = None
        """The int8 layers keep the same layout here, as their kernels read it."""
        self.tokens, self.positions = torch.tensor([tokens, positions], device=device)
        self.output_rows = torch.tensor(outputs, device=device)

    def attend(self, layer: int, q: Tensor, kv: Tensor, scale: float | None, window: int | None) -> Tensor:
        """q [tokens, heads, D] and kv [tokens, 2 * kv_heads, D] give [tokens, heads * D]."""
        groups, order = self._groups, self._order
        if order is not None:
            q, kv = q[order], kv[order]
        if len(groups) == 1:
            out = groups[0].attend(q, groups[0].store(self.cache, layer, kv), scale, window)
        else:
            stored = [(group, group.store(self.cache, layer, kv[group.rows])) for group in groups]
            out = torch.cat([group.attend(q[group.rows], held, scale, window) for group, held in stored])
        return out if order is None else torch.empty_like(out).index_copy_(0, order, out)

    def keep_features(self, states: list[Tensor]) -> None:
        """Each is [tokens, hidden]."""
        if not states:
            return
        stacked = torch.stack(states, dim=1)
        if self._order is not None:
            stacked = stacked[self._order]
        for group in self._groups:
            group.store(self.cache, FEATURES, stacked[group.rows])

    @cached_property
    def _groups(self) -> list[_Group]:
        def kind(numbered: tuple[int, Placed]) -> tuple[int, int, int]:
            number, one = numbered
            return one.capacity, one.shelf_row - number, len(one.span.tokens)

        groups: list[_Group] = []
        for _, run in groupby(enumerate(self.placed), kind):
            first_row = groups[-1].rows.stop if groups else 0
            groups.append(_Group([one for _, one in run], first_row, self._device))
        return groups

    @cached_property
    def _order(self) -> Tensor | None:
        """The pass's rows as the groups take them, or None if they are in that order already."""
        rows = [one.first_row + offset for one in self.placed for offset in range(len(one.span.tokens))]
        return None if rows == sorted(rows) else torch.tensor(rows, device=self._device)


def sliding_window(config: Any, layer: int) -> int | None:
    kinds = getattr(config, "layer_types", None)
    slides = kinds[layer] == "sliding_attention" if kinds else True
    return (getattr(config, "sliding_window", None) or None) if slides else None
