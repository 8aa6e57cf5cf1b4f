"""A lean forward pass for the Llama family."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from console.engine.attention import Pass, Span, sliding_window
from console.engine.block import Block, Rotation
from console.engine.cache import KVCache
from console.engine.kernels import Kernels, Linear, Norm, rms_norm
from console.engine.native.block import Int8Block
from console.engine.native.matrix import Int8Matrix
from console.engine.pages import give_back_freed_memory

FAMILY = ("llama", "mistral", "qwen2", "qwen3", "smollm3")

Take = Callable[[str], dict[str, Tensor]]
"""Gives the weights of the module with that name, in any float type and on any device."""


def suits(model: Any) -> bool:
    built_in = type(model).__module__.startswith("transformers.")
    return built_in and model.config.model_type in FAMILY and model.config.hidden_act == "silu"


class LeanRunner:
    """Takes the weights out of a transformers model, which cannot be used afterwards."""

    name = "lean"

    def __init__(self, model: Any, kernels: Kernels, take: Take | None = None) -> None:
        """With `take`, the weights come from there, and the model need not hold them."""
        config, take = model.config, take or _taking_from(model)
        self.cache = KVCache()
        self.taps: tuple[int, ...] = ()
        self._device, self._dtype, self._rotary = model.device, model.dtype, model.model.rotary_emb
        self._final_norm = rms_norm(model.model.norm.weight, config.rms_norm_eps)
        self._embed, self._head = self._ends(take, kernels)
        self._layers: list[tuple[Norm, Block | Int8Block]] = []
        for index in range(config.num_hidden_layers):
            self._layers.append(self._layer(take(f"model.layers.{index}"), config, kernels, index))
            give_back_freed_memory()

    def _ends(self, take: Take, kernels: Kernels) -> tuple[Callable[[Tensor], Tensor], Linear]:
        """The embedding and the output matrix, which many small models share."""
        table, output = take("model.embed_tokens")["weight"], take("lm_head").get("weight")
        if output is not None and torch.equal(output, table):
            output = None
        if kernels.quantization:
            rounded = Int8Matrix(table)
            return rounded.rows, rounded if output is None else Int8Matrix(output)
        table = table.to(self._device, self._dtype)
        return table.__getitem__, kernels.pack(table if output is None else output.to(table))

    def _layer(
        self, weights: dict[str, Tensor], config: Any, kernels: Kernels, index: int
    ) -> tuple[Norm, Block | Int8Block]:
        # SmolLM3 leaves the rotation out of some layers. Despite the list's name, they are those with a 0.
        rotates = config.model_type != "smollm3" or bool(config.no_rope_layers[index])
        window = sliding_window(config, index)
        if kernels.quantization:
            return lambda x: x, Int8Block(weights, config, window, rotates, weights["input_layernorm.weight"])
        weights = {name: tensor.to(self._device, self._dtype) for name, tensor in weights.items()}
        norm = rms_norm(weights["input_layernorm.weight"], config.rms_norm_eps)
        return norm, Block(weights, config, kernels, window, rotates)

    def embed(self, tokens: Tensor) -> Tensor:
        return self._embed(tokens)

    def head(self, hidden: Tensor) -> Tensor:
        return self._head(hidden)

    def forward(self, spans: list[Span]) -> Tensor:
        layout = Pass(spans, self.cache, self._device)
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


def _taking_from(model: Any) -> Take:
    def take(name: str) -> dict[str, Tensor]:
        # Dropped one by one, so that the model is never in memory twice.
        weights: dict[str, Tensor] = model.get_submodule(name).state_dict()
        model.set_submodule(name, nn.Identity())
        return weights

    return take
