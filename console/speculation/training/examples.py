"""Replies with the target's hidden states, kept as they are generated so that no second pass is needed."""

from collections import Counter
from dataclasses import dataclass

import torch
from torch import Tensor

from console.engine.cache import KVCache
from console.engine.decoding import Sequence

_MOST_PROMPT_TOKENS = 512
_SMALLEST_VOCABULARY, _LARGEST_VOCABULARY = 4096, 32768


@dataclass(frozen=True)
class Example:
    """Laid out by a head's places: place i has the states at token i, and token i + 1."""

    tokens: Tensor
    states: Tensor
    """[places, taps * hidden] in bfloat16 on the CPU. The last tap is the input of the target's output matrix."""
    first: int
    """The place that holds the reply's first token."""

    @classmethod
    def of(cls, sequence: Sequence, cache: KVCache, slot: int) -> "Example":
        start = max(sequence.prompt_length - _MOST_PROMPT_TOKENS, 0)
        states = cache.features(slot, start, len(sequence.tokens) - 1).to("cpu", torch.bfloat16, copy=True)
        return cls(torch.tensor(sequence.tokens[start + 1 :]), states, sequence.prompt_length - 1 - start)

    @property
    def labels(self) -> int:
        """The reply's tokens that a head can be asked for: all but the first."""
        return len(self.tokens) - self.first - 1


@dataclass(frozen=True)
class Batch:
    """Examples end to end. Every tensor but `rows` has one entry for each place."""

    tokens: Tensor
    features: Tensor
    """What the head reads."""
    final: Tensor
    """What the target's output matrix reads."""
    positions: Tensor
    owners: Tensor
    remaining: Tensor
    """The places of its example that follow."""
    rows: Tensor
    """The places that are trained on."""

    @classmethod
    def of(cls, examples: list[Example], hidden: int, device: str) -> "Batch":
        states = torch.cat([example.states for example in examples]).to(device).float()
        lengths = torch.tensor([len(example.tokens) for example in examples], device=device)
        firsts = torch.tensor([example.first for example in examples], device=device)
        owners = torch.repeat_interleave(lengths)
        positions = torch.arange(len(owners), device=device) - (lengths.cumsum(0) - lengths)[owners]
        remaining = lengths[owners] - 1 - positions
        final = states[:, -hidden:]
        return cls(
            tokens=torch.cat([example.tokens for example in examples]).to(device),
            features=final if states.shape[1] == hidden else states[:, :-hidden],
            final=final,
            positions=positions,
            owners=owners,
            remaining=remaining,
            rows=((positions >= firsts[owners]) & (remaining > 0)).nonzero()[:, 0],
        )


def draft_vocabulary(examples: list[Example], vocabulary: int) -> Tensor:
    """Sorted ids: the replies' commonest tokens, then the prompts', then the lowest, as BPE ranks them.

    A head's largest matrix is its output, and most of a vocabulary never occurs in one operator's traffic.
    """
    replies, prompts = Counter[int](), Counter[int]()
    for example in examples:
        replies.update(example.tokens[example.first :].tolist())
        prompts.update(example.tokens[: example.first].tolist())
    size = min(max(-(-len(replies) // 1024) * 1024, _SMALLEST_VOCABULARY), _LARGEST_VOCABULARY, vocabulary)
    seen = [token for counts in (replies, prompts) for token, _ in counts.most_common()]
    return torch.tensor(sorted(list(dict.fromkeys([*seen, *range(size)]))[:size]))
