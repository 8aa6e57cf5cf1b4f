"""Medusa heads in training. They share one projection, which starts as the target's."""

from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from console.speculation.heads import FREQUENT_TOKENS_KEY
from console.speculation.training.examples import Batch
from console.speculation.training.student import DEPTH, Step, Student, Teacher


class MedusaStudent(Student):
    def __init__(self, teacher: Teacher) -> None:
        super().__init__()
        self._teacher, hidden = teacher, teacher.config.hidden_size
        self._scale = teacher.scale(teacher.sample.final)
        # From zero, each head starts out as the target's own next-token guess.
        self.blocks = nn.Parameter(torch.zeros(DEPTH, hidden, hidden))
        self.lm_head = nn.Parameter(teacher.output.clone())

    def steps(self, batch: Batch) -> Iterator[Step]:
        for depth, block in enumerate(self.blocks):
            rows = batch.rows[batch.remaining[batch.rows] > depth]
            x = batch.final[rows]
            yield Step(rows, F.linear(x + F.silu(F.linear(x / self._scale, block)), self.lm_head))

    def checkpoint(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        teacher = self._teacher
        config = {
            "model_type": "medusa",
            "architectures": ["MedusaModel"],
            "hidden_size": teacher.config.hidden_size,
            "vocab_size": teacher.vocabulary,
            "original_lm_head": True,
            "num_heads": DEPTH,
            "num_hidden_layers": 1,
            FREQUENT_TOKENS_KEY: teacher.token_ids.tolist(),
        }
        tensors = {f"blocks.{k}.layers.0.weight": block / self._scale for k, block in enumerate(self.blocks)}
        # vLLM 0.32 fails to load its own `token_map`, so it gets a row for every token. A mean row never wins.
        whole = (
            self.lm_head.mean(0).repeat(teacher.vocabulary, 1).index_put((teacher.token_ids,), self.lm_head)
        )
        return config, tensors | {"lm_heads.0.weight": whole}
