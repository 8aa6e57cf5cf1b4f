"""Picks each sequence's next token from its logits."""

import random
from collections import deque
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from console.keys import digest
from console.records import Sampling

if TYPE_CHECKING:
    from console.engine.constraint import Constraint

Pick = tuple[int, float]
"""A token, with its log-probability before temperature, penalties and any grammar."""


def request_seed(seed: int | None, prompt: list[int]) -> int | None:
    """Mixed with the prompt: under one bare seed, every question would get the same run of luck."""
    return None if seed is None else int(digest([seed, prompt])[:15], 16)


class Sampler:
    """Samples by the Gumbel-max trick, with noise that depends only on the seed and the place in the reply.

    So neither batching nor speculation can change a reply, and a drafter that looks at the noise ahead guesses
    the very token that will be sampled wherever its distribution is close to the model's.
    """

    def __init__(self, sampling: Sampling, prompt: list[int], constraint: "Constraint | None" = None) -> None:
        self._sampling, self.constraint = sampling, constraint
        seed = request_seed(sampling.seed, prompt)
        self._generator = torch.Generator().manual_seed(random.getrandbits(60) if seed is None else seed)
        self._noise: deque[Tensor] = deque()

    @property
    def temperature(self) -> float:
        return self._sampling.temperature

    @property
    def takes_the_likeliest(self) -> bool:
        return (
            self._sampling.temperature == 0 and self._sampling.repetition_penalty == 1 and not self.constraint
        )

    def noise(self, ahead: int, vocabulary: int) -> Tensor:
        """For the token after the next `ahead`. In float64 on the CPU, so a seed means the same on any device."""
        while len(self._noise) <= ahead:
            uniform = torch.rand(vocabulary, dtype=torch.float64, generator=self._generator)
            self._noise.append(uniform.log_().neg_().log_().neg_())
        return self._noise[ahead]

    def pick(self, logits: Tensor, history: list[int]) -> int:
        """`logits` is [vocabulary], and `history` the prompt with the reply so far."""
        logits = self._penalised(logits, history)
        if self.constraint is None:
            return self._choose(logits)
        self.constraint.take(token := self._choose(self.constraint.masked(logits)))
        return token

    def _choose(self, logits: Tensor) -> int:
        if self._sampling.temperature == 0:
            return int(logits.argmax())
        logits = logits.cpu().double()
        scores = (logits - logits.max()) / self._sampling.temperature
        if self._sampling.top_p < 1:
            ranked, order = scores.softmax(-1).sort(descending=True)
            scores[order[ranked.cumsum(-1) - ranked >= self._sampling.top_p]] = float("-inf")
        scores += self.noise(0, len(scores))
        self._noise.popleft()
        return int(scores.argmax())

    def _penalised(self, logits: Tensor, history: list[int]) -> Tensor:
        penalty = self._sampling.repetition_penalty
        if penalty == 1:
            return logits
        seen = torch.tensor(list(set(history)), device=logits.device)
        scores = logits[seen]
        return logits.index_put((seen,), torch.where(scores < 0, scores * penalty, scores / penalty))


def pick_tokens(logits: Tensor, samplers: list[Sampler], histories: list[list[int]]) -> list[Pick]:
    """One for each row."""
    logits = logits.float()
    tokens = logits.argmax(-1)
    for row, (sampler, history) in enumerate(zip(samplers, histories, strict=True)):
        if not sampler.takes_the_likeliest and logits[row].max().isfinite():
            tokens[row] = sampler.pick(logits[row], history)
    logprobs = logits.log_softmax(-1).gather(1, tokens[:, None])[:, 0]
    return list(zip(tokens.tolist(), logprobs.tolist(), strict=True))
