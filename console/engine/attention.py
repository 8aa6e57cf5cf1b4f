"""The key-value cache of a batch, and attention over it.

A pass carries the new tokens of every sequence end to end, with no padding, so each weight is read once for
the whole batch. Only attention needs to know whose tokens are whose.
"""

from dataclasses import dataclass, field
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


@dataclass
class _Group:
    """Spans of one length in neighbouring slots, which one attention call can serve."""

    first_row: int
    spans: list[Span]
    masks: dict[int | None, Tensor | None] = field(default_factory=dict)
    """By sliding window."""


class Pass:
    """The layout of one forward pass, worked out once and used by every layer."""

    def __init__(self, spans: list[Span], cache: KVCache, device: torch.device) -> None:
        self._cache = cache
        self._slots = max(span.slot for span in spans) + 1
        self._length = max(span.end for span in spans)
        rows = [(token, span.start + i, span.slot) for span in spans for i, token in enumerate(span.tokens)]
        self.tokens, self.positions, self._row_slots = torch.tensor(
            list(zip(*rows, strict=True)), device=device
        )
        self.last_rows = torch.tensor([len(span.tokens) for span in spans], device=device).cumsum(0) - 1
        self._groups: list[_Group] = []
        row = 0
        for span in spans:
            last = self._groups[-1].spans[-1] if self._groups else None
            if last and span.slot == last.slot + 1 and len(span.tokens) == len(last.tokens):
                self._groups[-1].spans.append(span)
            else:
                self._groups.append(_Group(row, [span]))
            row += len(span.tokens)

    def attend(self, layer: int, q: Tensor, kv: Tensor, scale: float | None, window: int | None) -> Tensor:
        """q [tokens, heads, D] and kv [tokens, 2 * kv_heads, D] give [tokens, heads * D]."""
        cache = self._cache.layer(layer, kv, self._slots, self._length)
        cache[self._row_slots, :, self.positions] = kv
        parts = [self._attend_group(group, q, cache, scale, window) for group in self._groups]
        return parts[0] if len(parts) == 1 else torch.cat(parts)

    def _attend_group(
        self, group: _Group, q: Tensor, cache: Tensor, scale: float | None, window: int | None
    ) -> Tensor:
        first = group.spans[0]
        batch, new, length = len(group.spans), len(first.tokens), max(span.end for span in group.spans)
        kv_heads, head_dim = cache.shape[1] // 2, cache.shape[3]
        shared = q.shape[1] // kv_heads
        if window not in group.masks:
            group.masks[window] = self._mask(group, length, shared, window, q)
        keys, values = cache[first.slot : first.slot + batch, :, :length].chunk(2, dim=1)
        # Heads that share a key head are folded into the query length, so that keys are never repeated.
        q = q[group.first_row : group.first_row + batch * new].view(batch, new, kv_heads, shared, head_dim)
        q = q.permute(0, 2, 3, 1, 4).reshape(batch, kv_heads, shared * new, head_dim)
        out: Tensor = F.scaled_dot_product_attention(q, keys, values, group.masks[window], scale=scale)
        return torch.unflatten(out, 2, (shared, new)).permute(0, 3, 1, 2, 4).reshape(batch * new, -1)

    def _mask(
        self, group: _Group, length: int, shared: int, window: int | None, like: Tensor
    ) -> Tensor | None:
        """Additive, [batch, 1, shared * new, length]; None where every token sees the whole cache."""
        batch, new = len(group.spans), len(group.spans[0].tokens)
        if all(span.start == length - 1 for span in group.spans) and length <= (window or length):
            return None
        positions = self.positions[group.first_row : group.first_row + batch * new].view(batch, 1, new, 1)
        behind = positions.repeat(1, 1, shared, 1) - torch.arange(length, device=like.device)
        hidden = (behind < 0) | (behind >= (window or length))
        return like.new_zeros(hidden.shape).masked_fill_(hidden, float("-inf"))


def sliding_window(config: Any, layer: int) -> int | None:
    kinds = getattr(config, "layer_types", None)
    slides = kinds[layer] == "sliding_attention" if kinds else True
    return (getattr(config, "sliding_window", None) or None) if slides else None
