"""The key-value cache of a batch, and attention over it.

A pass carries the new tokens of every sequence end to end, with no padding, so each weight is read once for
the whole batch. Only attention needs to know whose tokens are whose.
"""

from dataclasses import dataclass
from itertools import groupby
from typing import Any, Protocol

import torch
import torch.nn.functional as F
from torch import Tensor

_GROWTH_TOKENS = 256


@dataclass(frozen=True, slots=True)
class Span:
    """New tokens of one sequence, which follow the `start` tokens that its slot already holds."""

    slot: int
    start: int
    tokens: list[int]

    @property
    def end(self) -> int:
        return self.start + len(self.tokens)


class KVCache:
    """For each layer, keys then values in one tensor: [slots, 2 * kv_heads, capacity, head_dim]."""

    def __init__(self) -> None:
        self._layers: dict[int, Tensor] = {}

    def layer(self, index: int, like: Tensor, slots: int, length: int) -> Tensor:
        """A layer's cache, grown if need be. `like` is [tokens, 2 * kv_heads, head_dim]."""
        old = self._layers.get(index)
        held_slots, capacity = (0, 0) if old is None else (old.shape[0], old.shape[2])
        if old is not None and slots <= held_slots and length <= capacity:
            return old
        if length > capacity:
            capacity = (length * 9 // 8 // _GROWTH_TOKENS + 1) * _GROWTH_TOKENS
        # Zeros, not empty: a masked position still enters the product, and NaN times zero is NaN.
        grown = like.new_zeros(max(slots, held_slots), like.shape[1], capacity, like.shape[2])
        if old is not None:
            grown[:held_slots, :, : old.shape[2]] = old
        self._layers[index] = grown
        return grown

    def copy(self, source: int, target: int, start: int, end: int) -> None:
        for index, held in self._layers.items():
            cache = self.layer(index, held[:, :, 0], target + 1, end)
            cache[target, :, start:end] = cache[source, :, start:end]

    def clear(self) -> None:
        self._layers.clear()


class Runner(Protocol):
    """A model's forward pass."""

    name: str
    cache: KVCache | None
    """None for a model that keeps its own state, and so can neither batch nor share prefixes."""

    def forward(self, spans: list[Span]) -> Tensor:
        """The logits after each span's last token: [spans, vocabulary]."""


class _Group:
    """Spans of one length in neighbouring slots, which one attention call can serve.

    Its methods run for every layer, where each view costs as much as a small product, so they make few.
    """

    def __init__(self, spans: list[Span], first_row: int, positions: Tensor) -> None:
        self._slots = slice(spans[0].slot, spans[-1].slot + 1)
        self._batch, self._new = len(spans), len(spans[0].tokens)
        self._length = max(span.end for span in spans)
        self._all_see_all = all(span.start == self._length - 1 for span in spans)
        self.rows = slice(first_row, first_row + self._batch * self._new)
        self._positions = positions[self.rows]
        self._masks: dict[int | None, Tensor | None] = {}
        """By sliding window."""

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
        reach = window or self._length
        if self._all_see_all and self._length <= reach:
            return None
        positions = self._positions.view(self._batch, 1, self._new, 1).repeat(1, 1, shared, 1)
        behind = positions - torch.arange(self._length, device=like.device)
        return like.new_zeros(behind.shape).masked_fill_((behind < 0) | (behind >= reach), float("-inf"))


class Pass:
    """The layout of one forward pass, worked out once and used by every layer."""

    def __init__(self, spans: list[Span], cache: KVCache, device: torch.device) -> None:
        self._cache = cache
        self._slots = max(span.slot for span in spans) + 1
        self._length = max(span.end for span in spans)
        rows = [(token, span.start + i, span.slot) for span in spans for i, token in enumerate(span.tokens)]
        self.tokens, self.positions, row_slots = torch.tensor(list(zip(*rows, strict=True)), device=device)
        self.last_rows = torch.tensor([len(span.tokens) for span in spans], device=device).cumsum(0) - 1
        # Where the new keys and values go. One token needs no index tensors, which cost several times more.
        self._places: tuple[Any, ...] = (row_slots, slice(None), self.positions)
        if len(rows) == 1:
            self._places = (spans[0].slot, slice(None), spans[0].start)
        self._groups: list[_Group] = []
        for _, run in groupby(
            enumerate(spans), key=lambda pair: (pair[1].slot - pair[0], len(pair[1].tokens))
        ):
            first_row = self._groups[-1].rows.stop if self._groups else 0
            self._groups.append(_Group([span for _, span in run], first_row, self.positions))

    def attend(self, layer: int, q: Tensor, kv: Tensor, scale: float | None, window: int | None) -> Tensor:
        """q [tokens, heads, D] and kv [tokens, 2 * kv_heads, D] give [tokens, heads * D]."""
        cache = self._cache.layer(layer, kv, self._slots, self._length)
        cache[self._places] = kv
        if len(self._groups) == 1:
            return self._groups[0].attend(q, cache, scale, window)
        return torch.cat([group.attend(q[group.rows], cache, scale, window) for group in self._groups])


def sliding_window(config: Any, layer: int) -> int | None:
    kinds = getattr(config, "layer_types", None)
    slides = kinds[layer] == "sliding_attention" if kinds else True
    return (getattr(config, "sliding_window", None) or None) if slides else None
