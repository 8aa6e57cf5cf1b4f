"""One Llama decoder layer, with fused matrices and few operators. The lean pass and EAGLE are made of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from console.engine.attention import Pass
from console.engine.kernels import Kernels, Linear, Norm, rms_norm


@dataclass(frozen=True, slots=True)
class Rotation:
    """[tokens, 1, head_dim] each. The sine carries the sign that transformers' rotate_half applies."""

    cos: Tensor
    sin: Tensor

    @classmethod
    def at(cls, positions: Tensor, rotary: Any, like: Tensor) -> "Rotation":
        cos, sin = (table.transpose(0, 1).contiguous() for table in rotary(like, positions[None]))
        sin[..., : sin.shape[-1] // 2].neg_()
        return cls(cos, sin)


class Block:
    """The norm ahead of attention is left to the caller, since that is where EAGLE's layers differ."""

    def __init__(
        self,
        weights: Mapping[str, Tensor],
        config: Any,
        kernels: Kernels,
        window: int | None = None,
        rotates: bool = True,
    ) -> None:
        """`weights` go by transformers' names within a layer."""
        self._heads, self._kv_heads = config.num_attention_heads, config.num_key_value_heads
        self._head_dim = len(weights["self_attn.q_proj.weight"]) // self._heads
        self._window, self._rotates = window, rotates
        self._head_norm = _head_norm(weights, config)
        self._qkv = fused(kernels, weights, *(f"self_attn.{part}_proj" for part in "qkv"))
        self._out = fused(kernels, weights, "self_attn.o_proj")
        self._mlp_norm = rms_norm(weights["post_attention_layernorm.weight"], config.rms_norm_eps)
        self._gate_up = fused(kernels, weights, "mlp.gate_proj", "mlp.up_proj")
        self._down = fused(kernels, weights, "mlp.down_proj")

    def attend(self, normed: Tensor, layout: Pass, index: int, rotation: Rotation) -> Tensor:
        heads, kv_heads = self._heads, self._kv_heads
        qkv = self._qkv(normed).view(-1, heads + 2 * kv_heads, self._head_dim)
        qk = qkv.narrow(1, 0, heads + kv_heads)
        if self._head_norm:
            qk.copy_(self._head_norm(qk))
        if self._rotates:
            swapped = qk.roll(self._head_dim // 2, dims=-1)
            qk.mul_(rotation.cos).addcmul_(swapped, rotation.sin)
        q, kv = qkv.split_with_sizes((heads, 2 * kv_heads), dim=1)
        return layout.attend(index, q, kv, None, self._window)

    def finish(self, residual: Tensor, attended: Tensor) -> Tensor:
        x = self._out(attended).add_(residual)
        gate, up = self._gate_up(self._mlp_norm(x)).chunk(2, dim=-1)
        return x.add_(self._down(F.silu(gate).mul_(up)))


def _head_norm(weights: Mapping[str, Tensor], config: Any) -> Norm | None:
    """Qwen3 normalises each head of the queries and of the keys. One call does both."""
    if "self_attn.q_norm.weight" not in weights:
        return None
    query, key = (weights[f"self_attn.{part}_norm.weight"] for part in "qk")
    gains = torch.stack([query] * config.num_attention_heads + [key] * config.num_key_value_heads)
    plain = rms_norm(torch.ones_like(query), config.rms_norm_eps)
    return lambda heads: plain(heads).mul_(gains)


def fused(kernels: Kernels, weights: Mapping[str, Tensor], *names: str) -> Linear:
    return kernels.pack(*joined(weights, *names))


def joined(weights: Mapping[str, Tensor], *names: str) -> tuple[Tensor, Tensor | None]:
    """One matrix and one bias for layers that read the same input."""

    def join(kind: str) -> Tensor:
        parts = [weights[f"{name}.{kind}"] for name in names]
        return parts[0] if len(parts) == 1 else torch.cat(parts)

    return join("weight"), join("bias") if f"{names[0]}.bias" in weights else None
