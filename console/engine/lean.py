"""A lean forward pass for the Llama family."""

from typing import Any

from torch import Tensor, nn

from console.engine.attention import Pass, Span, sliding_window
from console.engine.block import Block, Rotation
from console.engine.cache import KVCache
from console.engine.kernels import Kernels, Norm, rms_norm

_FAMILY = ("llama", "qwen2", "mistral")


def suits(model: Any) -> bool:
    built_in = type(model).__module__.startswith("transformers.")
    return built_in and model.config.model_type in _FAMILY and model.config.hidden_act == "silu"


class LeanRunner:
    """Takes the weights out of a transformers model, which cannot be used afterwards."""

    name = "lean"

    def __init__(self, model: Any, kernels: Kernels) -> None:
        config, body = model.config, model.model
        self.cache = KVCache()
        self.taps: tuple[int, ...] = ()
        self._embedding: Tensor = body.embed_tokens.weight.detach()
        self._rotary = body.rotary_emb
        self._final_norm = rms_norm(body.norm.weight, config.rms_norm_eps)
        self._head = kernels.pack(model.lm_head.weight, model.lm_head.bias)
        self._layers: list[tuple[Norm, Block]] = []
        for index in range(len(body.layers)):
            # Dropped one by one, so that the model is never in memory twice.
            weights, body.layers[index] = body.layers[index].state_dict(), nn.Identity()
            norm = rms_norm(weights["input_layernorm.weight"], config.rms_norm_eps)
            self._layers.append((norm, Block(weights, config, kernels, sliding_window(config, index))))

    def embed(self, tokens: Tensor) -> Tensor:
        return self._embedding[tokens]

    def head(self, hidden: Tensor) -> Tensor:
        return self._head(hidden)

    def forward(self, spans: list[Span]) -> Tensor:
        layout = Pass(spans, self.cache, self._embedding.device)
        x = self.embed(layout.tokens)  # [tokens, hidden]
        rotation = Rotation.at(layout.positions, self._rotary, x)
        last, tapped = len(self._layers) - 1, {}
        all_rows = last + 1 in self.taps
        for index, (norm, block) in enumerate(self._layers):
            if index in self.taps:
                tapped[index] = x
            attended = block.attend(norm(x), layout, index, rotation)
            if index == last and not all_rows:
                # The cache is complete, so only the rows that give logits need go on.
                x, attended = x[layout.output_rows], attended[layout.output_rows]
            x = block.finish(x, attended)
        x = tapped[last + 1] = self._final_norm(x)
        layout.keep_features([tapped[index] for index in self.taps])
        return self.head(x[layout.output_rows] if all_rows else x)
