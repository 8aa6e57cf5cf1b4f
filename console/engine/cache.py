"""The key-value cache of a batch: a slot for each sequence."""

import torch
from torch import Tensor

_GROWTH_TOKENS = 256
FEATURES = -1
"""The index under which tapped hidden states are kept, so that prefix reuse and rollback cover them too."""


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

    def keep(self, slot: int, start: int, rows: list[int]) -> None:
        """Closes up one path of a tree that begins at `start`. Its keys already have the right rotation."""
        in_place = sum(row == place for place, row in enumerate(rows))
        if in_place == len(rows):
            return
        device = next(iter(self._layers.values())).device
        moved = torch.tensor([start + row for row in rows[in_place:]], device=device)
        for held in self._layers.values():
            cache = held[slot]
            cache.narrow(1, start + in_place, len(moved)).copy_(cache.index_select(1, moved))

    def features(self, slot: int, start: int, end: int) -> Tensor:
        """[tokens, taps * hidden]. It may be a view, which the next pass overwrites."""
        return self._layers[FEATURES][slot, :, start:end].transpose(0, 1).flatten(1)

    def clear(self) -> None:
        self._layers.clear()
