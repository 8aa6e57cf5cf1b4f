"""EAGLE (Li et al., 2024 and 2025): a decoder layer that drafts from the target's own hidden states.

Its place i pairs the feature at i with the embedding of token i + 1, and predicts token i + 2. For the text, the
feature is the target's. For a drafted node, it is the head's own output at the node's parent.
"""

from itertools import zip_longest
from typing import Any

import torch
from torch import Tensor
from transformers.models.llama.modeling_llama import LlamaRotaryEmbedding

from console.engine.attention import Pass, Span, TreeRunner
from console.engine.block import Block, Rotation
from console.engine.cache import KVCache
from console.engine.kernels import Kernels, Linear, Norm, rms_norm
from console.engine.loading import LoadedModel
from console.engine.native.block import Int8Block
from console.speculation.eagle_layout import EagleLayout, read_layout
from console.speculation.heads import Head, head_rows
from console.speculation.network import CachedDrafter, best_guesses
from console.speculation.tree import Guess, Node


def load_eagle(head: Head, runner: TreeRunner, target: LoadedModel) -> "Eagle":
    layout = read_layout(head, target)
    return (Eagle1 if layout.version == 1 else Eagle3)(head, layout, runner, target)


class Eagle(CachedDrafter):
    shift = 1
    method: str

    def __init__(self, head: Head, layout: EagleLayout, runner: TreeRunner, target: LoadedModel) -> None:
        super().__init__(KVCache())
        runner.taps = layout.taps
        self._head, self._layout, self._runner, self._target = head, layout, runner, target
        self._device, self._dtype = torch.device(target.device), getattr(torch, target.dtype)
        self._kernels = Kernels(target.quantization)
        # Left in the file's dtype, since only a few rows are read at a time.
        embedding = head.tensors.get("embed_tokens.weight")
        self._embedding = None if embedding is None else embedding.to(self._device)
        self._rotary = LlamaRotaryEmbedding(layout.config).to(self._device)
        self._fc = self._linear("fc")
        self._blocks = [
            self._block(head.under(name, target), window)
            for name, window in zip_longest(layout.layers, layout.windows)
        ]
        self._outputs: dict[Node | None, Tensor] = {}
        self._build()
        del self._head

    def facts(self) -> dict[str, Any]:
        ids = self._layout.token_ids
        vocabulary = self._target.vocabulary if ids is None else len(ids)
        return {
            "speculation": self.method,
            "draft_kernel": str(self._kernels),
            "draft_vocabulary": vocabulary,
        }

    def guess(self, nodes: list[Node], breadth: int) -> list[list[Guess]]:
        if not nodes[0].parent:
            self._outputs.clear()
        return best_guesses(
            self.logits(nodes), nodes, breadth, self._target.vocabulary, self._layout.token_ids
        )

    def read(self, spans: list[Span], nodes: list[Node]) -> Tensor:
        features = [self._runner.cache.features(span.slot, span.start, span.end) for span in spans]
        return self._run(spans, nodes, self._from_target(torch.cat(features)))

    def extend(self, spans: list[Span], nodes: list[Node]) -> Tensor:
        return self._run(spans, nodes, torch.stack([self._outputs[node.parent] for node in nodes]))

    def _run(self, spans: list[Span], nodes: list[Node], features: Tensor) -> Tensor:
        layout = Pass(spans, self._cache, self._device)
        own = self._embedding
        embedded = self._runner.embed(layout.tokens) if own is None else own[layout.tokens].to(self._dtype)
        rotation = Rotation.at(layout.positions, self._rotary, features)
        outputs, logits = self._forward(embedded, features, layout, rotation)
        self._outputs.update(zip(nodes, outputs, strict=True))
        return logits

    def _block(self, weights: dict[str, Tensor], window: int | None) -> Block | Int8Block:
        if self._target.quantization:
            return Int8Block(weights, self._layout.config, window)
        return Block(weights, self._layout.config, self._kernels, window)

    def _linear(self, name: str) -> Linear:
        weights = self._head.under(f"{name}.", self._target)
        return self._kernels.pack(weights["weight"], weights.get("bias"))

    def _norm(self, name: str) -> Norm:
        """The identity where the checkpoint has no such norm."""
        weights = self._head.under(f"{name}.", self._target)
        return rms_norm(weights["weight"], self._layout.config.rms_norm_eps) if weights else lambda x: x

    def _build(self) -> None:
        raise NotImplementedError

    def _from_target(self, features: Tensor) -> Tensor:
        return features

    def _forward(
        self, embedded: Tensor, features: Tensor, layout: Pass, rotation: Rotation
    ) -> tuple[Tensor, Tensor]:
        """For the pass's output rows: the next step's features, and the logits."""
        raise NotImplementedError


class Eagle1(Eagle):
    method = "eagle"

    def _build(self) -> None:
        self._norms = [self._norm(f"{prefix}input_layernorm") for prefix in self._layout.layers]
        self._lm_head: Linear = self._runner.head
        if "lm_head.weight" in self._head.tensors:
            self._lm_head = self._linear("lm_head")
        elif self._layout.token_ids is not None:
            self._lm_head = self._kernels.pack(head_rows(self._runner, self._target, self._layout.token_ids))

    def _forward(
        self, embedded: Tensor, features: Tensor, layout: Pass, rotation: Rotation
    ) -> tuple[Tensor, Tensor]:
        x = self._fc(torch.cat((embedded, features), dim=-1))
        for index, (norm, block) in enumerate(zip(self._norms, self._blocks, strict=True)):
            attended = block.attend(norm(x), layout, index, rotation)
            if block is self._blocks[-1]:
                x, attended = x[layout.output_rows], attended[layout.output_rows]
            x = block.finish(x, attended)
        return x, self._lm_head(x)


class Eagle3(Eagle):
    method = "eagle3"

    def _build(self) -> None:
        (prefix,) = self._layout.layers
        self._input_norm, self._final_norm = self._norm("input_norm"), self._norm("norm")
        self._token_norm = self._norm(f"{prefix}input_layernorm")
        self._feature_norm = self._norm(f"{prefix}hidden_norm")
        self._lm_head = self._linear("lm_head")

    def _from_target(self, features: Tensor) -> Tensor:
        return self._fc(self._input_norm(features))

    def _forward(
        self, embedded: Tensor, features: Tensor, layout: Pass, rotation: Rotation
    ) -> tuple[Tensor, Tensor]:
        (block,), rows, normed = self._blocks, layout.output_rows, self._feature_norm(features)
        attended = block.attend(torch.cat((self._token_norm(embedded), normed), dim=-1), layout, 0, rotation)
        x = block.finish((normed if self._layout.norm_before_residual else features)[rows], attended[rows])
        final = self._final_norm(x)
        return final if self._layout.norm_output else x, self._lm_head(final)
