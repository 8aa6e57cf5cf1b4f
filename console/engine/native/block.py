"""A Llama decoder layer in int8: five calls of the C kernels, with no torch arithmetic between them."""

import ctypes
from collections.abc import Mapping
from ctypes import c_float, c_int64, c_void_p
from itertools import groupby
from typing import Any

import torch
from torch import Tensor

from console.engine.attention import Pass, Placed
from console.engine.block import Rotation, joined
from console.engine.native.library import library
from console.engine.native.matrix import Int8Matrix, address

_NO_WINDOW = 2**31 - 1


class _Heads(ctypes.Structure):
    _fields_ = (
        *((name, c_void_p) for name in ("query_gain", "key_gain")),
        *((name, c_int64) for name in ("heads", "kv_heads", "head_dim", "window", "rotates")),
        ("epsilon", c_float),
    )


class _Span(ctypes.Structure):
    _fields_ = (
        *((name, c_int64) for name in ("shelf_row", "first_row", "start", "end", "trunk")),
        ("parents", ctypes.POINTER(c_int64)),
    )


class _Shelf(ctypes.Structure):
    _fields_ = (
        ("spans", ctypes.POINTER(_Span)),
        *((name, c_int64) for name in ("span_count", "capacity")),
        *((name, c_void_p) for name in ("cos", "sin")),
    )


class Int8Block:
    """Used as `Block` is. With `input_gain`, it also applies the norm ahead of attention."""

    def __init__(
        self,
        weights: Mapping[str, Tensor],
        config: Any,
        window: int | None = None,
        rotates: bool = True,
        input_gain: Tensor | None = None,
    ) -> None:
        heads, kv_heads, epsilon = config.num_attention_heads, config.num_key_value_heads, config.rms_norm_eps
        head_dim = len(weights["self_attn.q_proj.weight"]) // heads
        input_norm = None if input_gain is None else (input_gain, epsilon)
        mlp_norm = weights["post_attention_layernorm.weight"], epsilon
        self._qkv = Int8Matrix(*joined(weights, *(f"self_attn.{part}_proj" for part in "qkv")), input_norm)
        self._out = Int8Matrix(*joined(weights, "self_attn.o_proj"))
        self._gate_up = Int8Matrix(*joined(weights, "mlp.gate_proj", "mlp.up_proj"), mlp_norm, gated=True)
        self._down = Int8Matrix(*joined(weights, "mlp.down_proj"))
        gains = (weights.get(f"self_attn.{part}_norm.weight") for part in "qk")
        self._gains = [None if gain is None else gain.to(torch.float32, copy=True) for gain in gains]
        shape = heads, kv_heads, head_dim, min(window or _NO_WINDOW, _NO_WINDOW), rotates
        self._heads = ctypes.pointer(_Heads(*map(address, self._gains), *shape, epsilon))
        self._attend, self._width = library().attend, heads * head_dim
        self._like_cache = torch.empty(0, 2 * kv_heads, head_dim, dtype=torch.float16)

    def attend(self, x: Tensor, layout: Pass, index: int, rotation: Rotation) -> Tensor:
        qkv = self._qkv.multiply(x.contiguous())
        out = qkv.new_empty((qkv.shape[0], self._width))
        if layout.for_kernels is None:
            if rotation.cos.shape[-1] != self._like_cache.shape[-1]:
                raise NotImplementedError("it rotates only a part of each head")
            layout.for_kernels = _shelves(layout.placed, rotation)
        for shelf, rows, capacity in layout.for_kernels:
            cache = layout.cache.layer(index, self._like_cache, rows, capacity)
            if not self._attend(self._heads, shelf, cache.data_ptr(), qkv.data_ptr(), out.data_ptr()):
                raise MemoryError
        return out

    def finish(self, residual: Tensor, attended: Tensor) -> Tensor:
        x = self._out.multiply(attended.contiguous(), residual.contiguous())
        return self._down.multiply(self._gate_up.multiply(x), x)


def _shelves(placed: list[Placed], rotation: Rotation) -> list[tuple[Any, int, int]]:
    """For each shelf of the cache that the pass uses: what attention.c reads, the rows used, and the capacity."""
    shelves = []
    for capacity, on_shelf in groupby(placed, lambda one: one.capacity):
        spans = [_span(one) for one in on_shelf]
        tables = rotation.cos.data_ptr(), rotation.sin.data_ptr()
        shelf = _Shelf((_Span * len(spans))(*spans), len(spans), capacity, *tables)
        shelves.append((ctypes.pointer(shelf), spans[-1].shelf_row + 1, capacity))
    return shelves


def _span(placed: Placed) -> _Span:
    span = placed.span
    parents = (c_int64 * len(span.tree))(*span.tree)
    return _Span(placed.shelf_row, placed.first_row, span.start, span.end, span.trunk, parents)
