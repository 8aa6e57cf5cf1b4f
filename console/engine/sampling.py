"""Picks each sequence's next token from its logits."""

import random

import torch
from torch import Tensor

from console.records import Sampling, digest


def request_seed(seed: int | None, prompt: list[int]) -> int | None:
    """Mixed with the prompt: under one bare seed, every question would get the same run of luck."""
    return None if seed is None else int(digest([seed, prompt])[:15], 16)


class Sampler:
    """Draws one number for each sampled token from its own generator, so batching cannot change a reply."""

    def __init__(self, sampling: Sampling, prompt: list[int]) -> None:
        self._sampling = sampling
        self._random = random.Random(request_seed(sampling.seed, prompt))

    @property
    def takes_the_likeliest(self) -> bool:
        return self._sampling.temperature == 0 and self._sampling.repetition_penalty == 1

    def pick(self, logits: Tensor, history: list[int]) -> int:
        """`logits` is [vocabulary], and `history` the prompt with the reply so far."""
        logits = self._penalised(logits, history)
        if self._sampling.temperature == 0:
            return int(logits.argmax())
        # In float64 on the CPU, so that a seed means the same on every device.
        logits = logits.cpu().double()
        weights = ((logits - logits.max()) / self._sampling.temperature).softmax(-1)
        if self._sampling.top_p < 1:
            ranked, order = weights.sort(descending=True)
            weights[order[ranked.cumsum(-1) - ranked >= self._sampling.top_p]] = 0
        totals = weights.cumsum(-1)
        return int(torch.searchsorted(totals, (1 - self._random.random()) * totals[-1]))

    def _penalised(self, logits: Tensor, history: list[int]) -> Tensor:
        penalty = self._sampling.repetition_penalty
        if penalty == 1:
            return logits
        seen = torch.tensor(list(set(history)), device=logits.device)
        scores = logits[seen]
        return logits.index_put((seen,), torch.where(scores < 0, scores * penalty, scores / penalty))


def pick_tokens(
    logits: Tensor, samplers: list[Sampler], histories: list[list[int]]
) -> list[tuple[int, float]]:
    """Each row's token, with its log-probability before temperature and penalties."""
    logits = logits.float()
    tokens = logits.argmax(-1)
    for row, (sampler, history) in enumerate(zip(samplers, histories, strict=True)):
        if not sampler.takes_the_likeliest and logits[row].max().isfinite():
            tokens[row] = sampler.pick(logits[row], history)
    logprobs = logits.log_softmax(-1).gather(1, tokens[:, None])[:, 0]
    return list(zip(tokens.tolist(), logprobs.tolist(), strict=True))
