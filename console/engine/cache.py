"""The key-value cache of a batch, whose memory follows the tokens that it holds.

One attention call can serve only sequences that lie in one tensor, but a single tensor would give every sequence
the room of the longest. So there is a shelf for each capacity, in powers of two, and a sequence moves to another
shelf when it grows or shrinks.
"""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from console.engine.pages import mapped_zeros

_SMALLEST_CAPACITY = 256
FEATURES = -1
"""The index under which tapped hidden states are kept, so that prefix reuse and rollback cover them too."""


@dataclass(eq=False)
class _Shelf:
    capacity: int
    slots: list[int] = field(default_factory=list)
    """The slot in each row, with no gaps."""
    layers: dict[int, Tensor] = field(default_factory=dict)
    """For each layer, keys then values: [rows, 2 * kv_heads, capacity, head_dim]."""


class KVCache:
    def __init__(self) -> None:
        self._shelves: dict[int, _Shelf] = {}
        self._homes: dict[int, _Shelf] = {}
        self._lengths: dict[int, int] = {}

    @property
    def bytes(self) -> int:
        return sum(held.nbytes for shelf in self._shelves.values() for held in shelf.layers.values())

    def reserve(self, slot: int, kept: int, length: int) -> None:
        """Makes room for `length` tokens, of which the slot holds the first `kept`. Other slots may move."""
        old, capacity = self._homes.get(slot), _capacity_for(length)
        # A sequence at the edge of a capacity, as drafts come and go, must not move back and forth.
        if old is None or old.capacity not in (capacity, 2 * capacity):
            self._move(slot, kept, self._shelves.setdefault(capacity, _Shelf(capacity)))
        self._lengths[slot] = length

    def place(self, slot: int) -> tuple[int, int]:
        """The capacity of the slot's shelf, and its row there."""
        shelf = self._homes[slot]
        return shelf.capacity, shelf.slots.index(slot)

    def layer(self, index: int, like: Tensor, slots: int, length: int) -> Tensor:
        """A layer of the shelf for `length` tokens, with `slots` rows or more. `like` is [_, heads, head_dim]."""
        capacity = _capacity_for(length)
        shelf = self._shelves.get(capacity) or self._shelves.setdefault(capacity, _Shelf(capacity))
        held = shelf.layers.get(index)
        if held is None or len(held) < slots:
            held = self._resize(shelf, index, like, max(slots, len(shelf.slots)))
        return held

    def copy(self, source: int, target: int, start: int, end: int) -> None:
        if start < end:
            self.reserve(target, start, end)
            self._copy(self.place(source), self.place(target), start, end)

    def keep(self, slot: int, start: int, rows: list[int]) -> None:
        """Closes up one path of a tree that begins at `start`. Its keys already have the right rotation."""
        in_place = sum(row == place for place, row in enumerate(rows))
        if in_place == len(rows):
            return
        layers, own_row = self._homes[slot].layers.values(), self.place(slot)[1]
        moved = torch.tensor([start + row for row in rows[in_place:]], device=next(iter(layers)).device)
        for held in layers:
            cache = held[own_row]
            cache.narrow(1, start + in_place, len(moved)).copy_(cache.index_select(1, moved))

    def features(self, slot: int, start: int, end: int) -> Tensor:
        """[tokens, taps * hidden]. It may be a view, which the next pass overwrites."""
        held = self._homes[slot].layers[FEATURES]
        return held[self.place(slot)[1], :, start:end].transpose(0, 1).flatten(1)

    def release(self, slot: int) -> None:
        if slot in self._homes:
            self._leave(self._homes.pop(slot), slot)
            self._lengths.pop(slot, None)

    def clear(self) -> None:
        self._shelves.clear()
        self._homes.clear()
        self._lengths.clear()

    def _move(self, slot: int, kept: int, shelf: _Shelf) -> None:
        shelf.slots.append(slot)
        if slot in self._homes:
            new_place = shelf.capacity, len(shelf.slots) - 1
            self._copy(self.place(slot), new_place, 0, min(kept, self._lengths[slot]))
            self.release(slot)
        self._homes[slot] = shelf

    def _leave(self, shelf: _Shelf, slot: int) -> None:
        """The last row fills the gap, so that one call can still serve the whole shelf."""
        row, last = shelf.slots.index(slot), shelf.slots[-1]
        if last != slot:
            self._copy(self.place(last), (shelf.capacity, row), 0, self._lengths[last])
            shelf.slots[row] = last
        shelf.slots.pop()
        if not shelf.slots:
            del self._shelves[shelf.capacity]
            return
        for index, held in shelf.layers.items():
            if len(held) >= 2 * len(shelf.slots):
                self._resize(shelf, index, held[:, :, 0], len(shelf.slots))

    def _copy(self, source: tuple[int, int], target: tuple[int, int], start: int, end: int) -> None:
        (capacity, row), (target_capacity, target_row) = source, target
        for index, held in self._shelves[capacity].layers.items():
            # A slot that has only just been reserved has no row yet, and nothing to copy.
            if row < len(held):
                cache = self.layer(index, held[:, :, 0], target_row + 1, target_capacity)
                cache[target_row, :, start:end] = held[row, :, start:end]

    def _resize(self, shelf: _Shelf, index: int, like: Tensor, slots: int) -> Tensor:
        """A few rows are left spare, so that a large batch is not copied for each sequence that joins it."""
        new = _zeros(like, (slots + slots // 4, like.shape[1], shelf.capacity, like.shape[2]))
        if (old := shelf.layers.get(index)) is not None:
            longest = max((self._lengths.get(slot, 0) for slot in shelf.slots), default=shelf.capacity)
            rows = min(len(old), slots)
            new[:rows, :, :longest] = old[:rows, :, :longest]
        shelf.layers[index] = new
        return new


def _capacity_for(length: int) -> int:
    return max(1 << (length - 1).bit_length(), _SMALLEST_CAPACITY)


def _zeros(like: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Zeros, because a masked position still enters the product, and NaN times zero is NaN."""
    return mapped_zeros(shape, like.dtype) if like.device.type == "cpu" else like.new_zeros(shape)
