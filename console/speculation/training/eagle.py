"""EAGLE heads in training, unrolled as they run: each step feeds on the last ("training-time test").

A step's row sees the first step's keys up to its own place, and its own keys from the steps between.
"""

from collections.abc import Iterator
from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from transformers import LlamaConfig
from transformers.models.llama.modeling_llama import LlamaMLP, LlamaRotaryEmbedding, rotate_half

from console.speculation.eagle_layout import TAPS_KEY, default_taps
from console.speculation.heads import FREQUENT_TOKENS_KEY
from console.speculation.training.examples import Batch
from console.speculation.training.student import DEPTH, Step, Student, Teacher

# A draft goes deeper only below a likely guess, so a row goes on only if its token was among this many.
_KEPT_RANKS = 2
_DROPOUT = 0.1
# Starting scales, chosen by held-out acceptance on SmolLM2-135M: of self-attention's scores, and of the logits.
_SELF_GAIN, _OUTPUT_GAIN = 3.0, 0.5


def _head_config(target: Any) -> Any:
    """The target's attention, since vLLM pages both caches alike, and a narrow MLP, which drafts faster."""
    hidden, heads = target.hidden_size, target.num_attention_heads
    return LlamaConfig(
        hidden_size=hidden,
        intermediate_size=hidden,
        num_hidden_layers=1,
        num_attention_heads=heads,
        num_key_value_heads=getattr(target, "num_key_value_heads", None) or heads,
        head_dim=getattr(target, "head_dim", None) or hidden // heads,
        vocab_size=target.vocab_size,
        max_position_embeddings=getattr(target, "max_position_embeddings", 2048),
        rms_norm_eps=1e-5,
        tie_word_embeddings=False,
    )


class _Layer(nn.Module):
    """Its parameters are named as in a checkpoint."""

    def __init__(self, config: Any, width: int) -> None:
        super().__init__()
        self._head_dim, hidden = config.head_dim, config.hidden_size
        q, kv = config.num_attention_heads * config.head_dim, config.num_key_value_heads * config.head_dim
        shapes = {"q_proj": (width, q), "k_proj": (width, kv), "v_proj": (width, kv), "o_proj": (q, hidden)}
        self.self_attn = nn.ModuleDict(
            {name: nn.Linear(*shape, bias=False) for name, shape in shapes.items()}
        )
        self.post_attention_layernorm = nn.RMSNorm(hidden, config.rms_norm_eps)
        self.mlp = LlamaMLP(config)
        self._rotary = [LlamaRotaryEmbedding(config)]  # In a list, to stay out of the checkpoint.

    @torch.no_grad()
    def attend_to_self(self) -> None:
        """Starts one query head in each group off matching its own key, and so reading its own token.

        That is the only way in which the newest token reaches an EAGLE-3 head's output, and it is slow to learn.
        """
        queries, keys = (
            self.get_parameter(f"self_attn.{name}.weight").unflatten(0, (-1, self._head_dim))
            for name in ("q_proj", "k_proj")
        )
        queries[:: len(queries) // len(keys)] = keys * _SELF_GAIN

    def project(self, name: str, x: Tensor, positions: Tensor | None = None) -> Tensor:
        """[heads, rows, head_dim]"""
        heads: Tensor = self.self_attn[name](x).unflatten(1, (-1, self._head_dim)).transpose(0, 1)
        if positions is None:
            return heads
        cos, sin = self._rotary[0](heads, positions[None])
        rotated: Tensor = heads * cos + rotate_half(heads) * sin
        return rotated

    def forward(self, residual: Tensor, q: Tensor, k: Tensor, v: Tensor, visible: Tensor) -> Tensor:
        attended = F.scaled_dot_product_attention(q[None], k[None], v[None], visible, enable_gqa=True)
        x: Tensor = residual + self.self_attn["o_proj"](attended[0].transpose(0, 1).flatten(1))
        return x + cast(Tensor, self.mlp(self.post_attention_layernorm(x)))


class _EagleStudent(Student):
    def __init__(self, teacher: Teacher, attention_inputs: int) -> None:
        super().__init__()
        self._teacher, self._config = teacher, _head_config(teacher.config)
        self._feature_scale = teacher.scale(teacher.sample.features)
        self.layer = _Layer(self._config, attention_inputs * self._config.hidden_size)

    def steps(self, batch: Batch) -> Iterator[Step]:
        places = torch.arange(len(batch.tokens), device=batch.tokens.device)
        features = self._from_target(F.dropout(batch.features, _DROPOUT, self.training))
        fed, rows, keys, values, sources = places, batch.rows, [], [], []
        for depth in range(DEPTH):
            x, residual = self._inputs(self._teacher.embed(batch.tokens[fed + depth]), features)
            positions = batch.positions[fed] + depth
            keys.append(self.layer.project("k_proj", x, positions))
            values.append(self.layer.project("v_proj", x))
            sources.append(fed)
            if depth == 0:
                # A prompt's places are needed only as keys and values.
                x, residual, positions = x[rows], residual[rows], positions[rows]
            text = (places <= rows[:, None]) & (batch.owners == batch.owners[rows, None])
            visible = torch.cat([text, *(source == rows[:, None] for source in sources[1:])], dim=1)
            q = self.layer.project("q_proj", x, positions)
            output = self.layer(residual, q, torch.cat(keys, 1), torch.cat(values, 1), visible)
            yield (step := self._step(rows, output))
            wanted = self._teacher.columns(batch.tokens[rows + depth + 1])
            guessed = (step.logits.topk(_KEPT_RANKS).indices == wanted[:, None]).any(1)
            going_on = guessed & (batch.remaining[rows] > depth + 1)
            if not going_on.any():
                return
            fed = rows = rows[going_on]
            features = output[going_on]

    def _from_target(self, features: Tensor) -> Tensor:
        raise NotImplementedError

    def _inputs(self, embedded: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
        """What attention reads, and the residual."""
        raise NotImplementedError

    def _step(self, rows: Tensor, output: Tensor) -> Step:
        raise NotImplementedError


class Eagle3Student(_EagleStudent):
    def __init__(self, teacher: Teacher) -> None:
        super().__init__(teacher, attention_inputs=2)
        hidden, eps = self._config.hidden_size, self._config.rms_norm_eps
        self.fc = nn.Linear(len(self._feature_scale), hidden, bias=False)
        self.input_layernorm, self.hidden_norm, self.norm = (nn.RMSNorm(hidden, eps) for _ in range(3))
        self._output = teacher.output * teacher.scale(teacher.sample.final) * _OUTPUT_GAIN
        self.layer.attend_to_self()

    def _from_target(self, features: Tensor) -> Tensor:
        return F.linear(features / self._feature_scale, self.fc.weight)

    def _inputs(self, embedded: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
        return torch.cat((self.input_layernorm(embedded), self.hidden_norm(features)), dim=-1), features

    def _step(self, rows: Tensor, output: Tensor) -> Step:
        return Step(rows, F.linear(self.norm(output), self._output))

    def checkpoint(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        ids = self._teacher.token_ids
        config = self._config.to_diff_dict() | {
            "architectures": ["LlamaForCausalLMEagle3"],
            "draft_vocab_size": len(ids),
            TAPS_KEY: default_taps(3, self._teacher.config.num_hidden_layers),
        }
        tensors = self.layer.state_dict(prefix="midlayer.") | {
            "midlayer.input_layernorm.weight": self.input_layernorm.weight,
            "midlayer.hidden_norm.weight": self.hidden_norm.weight,
            "norm.weight": self.norm.weight,
            "fc.weight": self.fc.weight / self._feature_scale,
            "lm_head.weight": self._output,
            "d2t": ids - torch.arange(len(ids), device=ids.device),
            "t2d": torch.isin(torch.arange(self._teacher.vocabulary, device=ids.device), ids),
        }
        return config, tensors


class Eagle1Student(_EagleStudent):
    def __init__(self, teacher: Teacher) -> None:
        super().__init__(teacher, attention_inputs=1)
        embedding_scale = teacher.scale(teacher.embed(teacher.sample.tokens))
        self._input_scale = torch.cat((embedding_scale, self._feature_scale))
        self.fc = nn.Linear(len(self._input_scale), self._config.hidden_size, bias=False)

    def _from_target(self, features: Tensor) -> Tensor:
        return features

    def _inputs(self, embedded: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
        x = self.fc(torch.cat((embedded, features), dim=-1) / self._input_scale)
        return x, x

    def _step(self, rows: Tensor, output: Tensor) -> Step:
        return Step(rows, F.linear(output, self._teacher.output), output)

    def checkpoint(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        own = {"architectures": ["LlamaForCausalLM"], "bias": False}
        config = self._config.to_diff_dict() | own | {FREQUENT_TOKENS_KEY: self._teacher.token_ids.tolist()}
        return config, self.layer.state_dict(prefix="layers.0.") | {
            "fc.weight": self.fc.weight / self._input_scale
        }
