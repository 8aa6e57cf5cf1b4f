"""Medusa (Cai et al., 2024): head k reads the target's last hidden state, and predicts k + 2 tokens on.

Every node of one depth draws on the same head, whatever its parent. Drafts go through the exact verifier, not
Medusa's "typical acceptance", which changes the distribution.
"""

import re
from dataclasses import replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from console.engine.attention import TreeRunner
from console.engine.kernels import Kernels, Linear
from console.engine.loading import LoadedModel
from console.speculation.heads import Head, Shapes, head_rows
from console.speculation.network import best_guesses
from console.speculation.tree import Drafter, Guess, Node


class Medusa(Drafter):
    costly = True

    def __init__(self, head: Head, runner: TreeRunner, target: LoadedModel) -> None:
        head = replace(head, tensors={_vllm_name(name): tensor for name, tensor in head.tensors.items()})
        self.max_depth, layers = heads_and_layers(head)
        _check(head, target, self.max_depth, layers)
        runner.taps = (target.config.num_hidden_layers,)
        self._runner, self._vocabulary, self._kernels = (
            runner,
            target.vocabulary,
            Kernels(target.quantization),
        )
        token_map = head.tensors.get("token_map")
        self._token_ids = (
            head.frequent_tokens(target) if token_map is None else head.token_ids(token_map, target)
        )
        self._blocks = [
            [self._pack(head.under(f"blocks.{k}.layers.{j}.", target)) for j in range(layers)]
            for k in range(self.max_depth)
        ]
        own = [head.under(f"lm_heads.{k}.", target) for k in range(self.max_depth)]
        if not own[0] and self._token_ids is not None:
            own[0] = {"weight": head_rows(runner, target, self._token_ids)}
        first = self._projection(own[0]) if own[0] else runner.head
        self._projections = [first, *(self._projection(weights) if weights else first for weights in own[1:])]

    def facts(self) -> dict[str, Any]:
        vocabulary = self._vocabulary if self._token_ids is None else len(self._token_ids)
        own = {"draft_kernel": str(self._kernels), "draft_vocabulary": vocabulary, "heads": self.max_depth}
        return {"speculation": "medusa"} | own

    def guess(self, nodes: list[Node], breadth: int) -> list[list[Guess]]:
        one_each, depth = list({node.slot: node for node in nodes}.values()), nodes[0].depth
        x = torch.cat([self._feature(node) for node in one_each])
        for block in self._blocks[depth]:
            x = x + F.silu(block(x))
        guesses = best_guesses(
            self._projections[depth](x), one_each, breadth, self._vocabulary, self._token_ids
        )
        by_slot = {node.slot: found for node, found in zip(one_each, guesses, strict=True)}
        return [by_slot[node.slot] for node in nodes]

    def _feature(self, node: Node) -> Tensor:
        """The state from which the root was picked."""
        root = len(node.sequence.tokens) - 1
        return self._runner.cache.features(node.slot, root - 1, root)

    def _pack(self, weights: dict[str, Tensor]) -> Linear:
        return self._kernels.pack(weights["weight"], weights.get("bias"))

    def _projection(self, weights: dict[str, Tensor]) -> Linear:
        if self._token_ids is not None and len(weights["weight"]) > len(self._token_ids):
            weights = {"weight": weights["weight"][self._token_ids]}
        return self._pack(weights)


def heads_and_layers(head: Head) -> tuple[int, int]:
    """Counted from the tensors: the published configs understate the heads."""
    found = [re.match(r"blocks\.(\d+)\.layers\.(\d+)\.", _vllm_name(name)) for name in head.tensors]
    heads, layers = (1 + max((int(one[part]) for one in found if one), default=-1) for part in (1, 2))
    return heads, layers


def _vllm_name(name: str) -> str:
    """The authors' layout is `k.j.linear.weight` for a block, and `k.LAYERS.weight` for a projection."""
    name = re.sub(r"^(\d+)\.(\d+)\.linear\.", r"blocks.\1.layers.\2.", name)
    return re.sub(r"^(\d+)\.\d+\.weight$", r"lm_heads.\1.weight", name)


def _check(head: Head, target: LoadedModel, heads: int, layers: int) -> None:
    hidden = target.config.hidden_size
    rows = (
        len(head.tensors["lm_heads.0.weight"]) if "lm_heads.0.weight" in head.tensors else target.vocabulary
    )
    mapped = len(head.tensors.get("token_map", ()))
    block = next(tensor for name, tensor in head.tensors.items() if name.startswith("blocks."))
    head.require_sizes(target, len(block), head.config.get("vocab_size") if rows == mapped else rows)
    blocks = [f"blocks.{k}.layers.{j}" for k in range(heads) for j in range(layers)]
    required: Shapes = {f"{name}.weight": (hidden, hidden) for name in blocks}
    # Each head has a projection, or they share the first, or they share the target's.
    projections = sum(name.startswith("lm_heads.") for name in head.tensors)
    count = 1 if head.config.get("original_lm_head") else heads
    required |= {f"lm_heads.{k}.weight": (rows, hidden) for k in range(count if projections else 0)}
    optional: Shapes = {f"{name}.bias": (hidden,) for name in blocks}
    head.require_shapes(required, optional | {"token_map": (mapped,)})
