"""What every head in training has in common: the frozen parts of its target, and the steps that it takes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from console.engine.attention import TreeRunner
from console.engine.loading import LoadedModel
from console.speculation.heads import head_rows
from console.speculation.training.examples import Batch, Example, draft_vocabulary

DEPTH = 3
"""Tokens ahead that a head is trained and judged on."""
_SAMPLE_EXAMPLES = 64


@dataclass(frozen=True)
class Teacher:
    config: Any
    device: str
    vocabulary: int
    embed: Callable[[Tensor], Tensor]
    token_ids: Tensor
    output: Tensor
    """The rows of the target's output matrix for those ids: [draft vocabulary, hidden]."""
    sample: Batch
    """For the scales of its hidden states, some of which are a thousand times others."""

    @classmethod
    def of(cls, model: LoadedModel, runner: TreeRunner, examples: list[Example]) -> "Teacher":
        token_ids = draft_vocabulary(examples, model.vocabulary).to(model.device)
        return cls(
            model.config,
            model.device,
            model.vocabulary,
            lambda tokens: runner.embed(tokens).float(),
            token_ids,
            head_rows(runner, model, token_ids).float(),
            Batch.of(examples[:_SAMPLE_EXAMPLES], model.config.hidden_size, model.device),
        )

    def scale(self, states: Tensor) -> Tensor:
        """Of each column of one of the sample's tensors, over the replies."""
        return states[self.sample.rows].square().mean(0).sqrt().clamp_min(1e-6)

    def columns(self, tokens: Tensor) -> Tensor:
        """Each token's column in the draft vocabulary, or -1."""
        places = torch.searchsorted(self.token_ids, tokens).clamp_max(len(self.token_ids) - 1)
        return torch.where(self.token_ids[places] == tokens, places, -1)


@dataclass(frozen=True)
class Step:
    """A head's guesses at one depth. For the place i they are at the token in place i + depth + 1."""

    rows: Tensor
    logits: Tensor
    features: Tensor | None = None
    """Its guess at the target's final state there, where it makes one."""


class Student(nn.Module):
    def steps(self, batch: Batch) -> Iterator[Step]:
        """One for each depth. A deeper step may leave out the rows that an earlier one got wrong."""
        raise NotImplementedError

    def checkpoint(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        """Its config and tensors, in a layout that both this backend and vLLM load."""
        raise NotImplementedError
