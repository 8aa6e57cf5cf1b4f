"""A lean forward pass for the Llama family: fused matrices, and few operators between them."""

from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from console.engine.attention import KVCache, Pass, Span, sliding_window
from console.engine.kernels import Kernels, Linear, Norm, rms_norm

_FAMILY = ("llama", "qwen2", "mistral")


@dataclass(frozen=True, slots=True)
class _Layer:
    attention_norm: Norm
    qkv: Linear
    out: Linear
    mlp_norm: Norm
    gate_up: Linear
    down: Linear
    window: int | None


def suits(model: Any) -> bool:
    built_in = type(model).__module__.startswith("transformers.")
    return built_in and model.config.model_type in _FAMILY and model.config.hidden_act == "silu"


class LeanRunner:
    """Takes the weights out of a transformers model, which cannot be used afterwards."""

    name = "lean"

    def __init__(self, model: Any, kernels: Kernels) -> None:
        config, body = model.config, model.model
        self.cache: KVCache | None = KVCache()
        self._heads, self._kv_heads = config.num_attention_heads, config.num_key_value_heads
        self._head_dim = body.layers[0].self_attn.head_dim
        self._embedding = body.embed_tokens.weight.detach()
        self._rotary = body.rotary_emb
        self._final_norm = rms_norm(body.norm.weight, config.rms_norm_eps)
        self._head = _fused(kernels, model.lm_head)
        self._layers = []
        for index in range(len(body.layers)):
            # Dropped one by one, so that the model is never in memory twice.
            layer, body.layers[index] = body.layers[index], nn.Identity()
            attention, mlp = layer.self_attn, layer.mlp
            self._layers.append(
                _Layer(
                    attention_norm=rms_norm(layer.input_layernorm.weight, config.rms_norm_eps),
                    qkv=_fused(kernels, attention.q_proj, attention.k_proj, attention.v_proj),
                    out=_fused(kernels, attention.o_proj),
                    mlp_norm=rms_norm(layer.post_attention_layernorm.weight, config.rms_norm_eps),
                    gate_up=_fused(kernels, mlp.gate_proj, mlp.up_proj),
                    down=_fused(kernels, mlp.down_proj),
                    window=sliding_window(config, index),
                )
            )

    def forward(self, spans: list[Span]) -> Tensor:
        assert self.cache is not None
        layout = Pass(spans, self.cache, self._embedding.device)
        x = self._embedding[layout.tokens]  # [tokens, hidden]
        cos, sin = self._rotation(x, layout.positions)
        heads, kv_heads, half = self._heads, self._kv_heads, self._head_dim // 2
        for index, layer in enumerate(self._layers):
            qkv = layer.qkv(layer.attention_norm(x)).view(-1, heads + 2 * kv_heads, self._head_dim)
            qk = qkv.narrow(1, 0, heads + kv_heads)
            swapped = qk.roll(half, dims=-1)
            qk.mul_(cos).addcmul_(swapped, sin)
            q, kv = qkv.split_with_sizes((heads, 2 * kv_heads), dim=1)
            attended = layout.attend(index, q, kv, None, layer.window)
            if layer is self._layers[-1]:
                # The cache is complete, so only the rows that give logits need go on.
                x, attended = x[layout.last_rows], attended[layout.last_rows]
            x += layer.out(attended)
            gate, up = layer.gate_up(layer.mlp_norm(x)).chunk(2, dim=-1)
            x += layer.down(F.silu(gate).mul_(up))
        return self._head(self._final_norm(x))

    def _rotation(self, x: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
        """[tokens, 1, head_dim] each. The sine carries the sign that transformers' rotate_half applies."""
        cos, sin = (table.transpose(0, 1) for table in self._rotary(x, positions[None]))
        sin[..., : self._head_dim // 2].neg_()
        return cos, sin


def _fused(kernels: Kernels, *parts: nn.Linear) -> Linear:
    """One matrix for layers that read the same input."""
    if len(parts) == 1:
        return kernels.pack(parts[0].weight, parts[0].bias)
    bias = None if parts[0].bias is None else torch.cat([part.bias for part in parts])
    return kernels.pack(torch.cat([part.weight for part in parts]), bias)
