"""Picks each sequence's next token from its logits."""

import math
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

_CPU = torch.device("cpu")
_GPU_NOISE_TOKENS = 8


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
        self._seed = random.getrandbits(60) if seed is None else seed
        self._generator: torch.Generator | None = None
        self._noise: deque[Tensor] = deque()

    @property
    def temperature(self) -> float:
        return self._sampling.temperature

    @property
    def top_p(self) -> float:
        return self._sampling.top_p

    @property
    def takes_the_likeliest(self) -> bool:
        return (
            self._sampling.temperature == 0 and self._sampling.repetition_penalty == 1 and not self.constraint
        )

    def noise(self, ahead: int, vocabulary: int, device: torch.device = _CPU) -> Tensor:
        """For the token after the next `ahead`. A CPU and a GPU draw different noise from one seed."""
        if self._generator is None:
            self._generator = torch.Generator(device).manual_seed(self._seed)
        while len(self._noise) <= ahead:
            # A GPU spends its time on starting operators, so it draws for several tokens at once.
            shape = (1 if device.type == "cpu" else _GPU_NOISE_TOKENS, vocabulary)
            uniform = torch.rand(shape, dtype=_widest(device), device=device, generator=self._generator)
            self._noise.extend(uniform.log_().neg_().log_().neg_())
        return self._noise[ahead]

    def take_noise(self, vocabulary: int, device: torch.device) -> Tensor:
        self.noise(0, vocabulary, device)
        return self._noise.popleft()

    def pick(self, logits: Tensor, history: list[int]) -> int:
        """`logits` is [vocabulary], and `history` the prompt with the reply so far."""
        return pick_tokens(logits[None], [self], [history])[0][0]

    def adjusted(self, logits: Tensor, history: list[int]) -> Tensor:
        """With the repetition penalty applied, and without the tokens that a grammar forbids."""
        if (penalty := self._sampling.repetition_penalty) != 1:
            seen = torch.tensor(list(set(history)), dtype=torch.long, device=logits.device)
            scores = logits[seen]
            logits = logits.index_put((seen,), torch.where(scores < 0, scores * penalty, scores / penalty))
        return self.constraint.masked(logits) if self.constraint else logits


def pick_tokens(logits: Tensor, samplers: list[Sampler], histories: list[list[int]]) -> list[Pick]:
    """One for each row. The whole batch is sampled at once, on the device that holds the logits."""
    scores = logits = logits.float()
    if not all(sampler.takes_the_likeliest for sampler in samplers):
        rows = zip(samplers, logits, histories, strict=True)
        scores = torch.stack([sampler.adjusted(row, history) for sampler, row, history in rows])
    tokens = scores.argmax(-1)
    if sampled := [row for row, sampler in enumerate(samplers) if sampler.temperature]:
        tokens[sampled] = _sample(scores[sampled], [samplers[row] for row in sampled])
    logprobs = logits.log_softmax(-1).gather(1, tokens[:, None])[:, 0]
    picks = list(zip(tokens.tolist(), logprobs.tolist(), strict=True))
    for sampler, (token, logprob) in zip(samplers, picks, strict=True):
        # NaN is an overflow, which the scheduler reports. It is no fault of the grammar's.
        if sampler.constraint and not math.isnan(logprob):
            sampler.constraint.take(token)
    return picks


def _sample(logits: Tensor, samplers: list[Sampler]) -> Tensor:
    """`logits` is [samplers, vocabulary]."""
    logits = logits.to(_widest(logits.device))
    temperatures, top_ps = logits.new_tensor([[[one.temperature], [one.top_p]] for one in samplers]).unbind(1)
    scores = (logits - logits.amax(-1, keepdim=True)) / temperatures.clamp_min(torch.finfo(logits.dtype).tiny)
    race = scores + torch.stack([sampler.take_noise(scores.shape[1], scores.device) for sampler in samplers])
    if all(sampler.top_p == 1 for sampler in samplers):
        return race.argmax(-1)
    # A token is in the nucleus if those that are likelier hold less than top_p. A winner that is not leaves the
    # race, with every token that is no likelier. This takes a round or two, where a sort would rank them all.
    chances = scores.softmax(-1)
    while True:
        winners = race.argmax(-1, keepdim=True)
        likelier = scores > scores.gather(1, winners)
        outside = ((chances * likelier).sum(-1, keepdim=True) >= top_ps) & (top_ps < 1)
        if not outside.any():
            return winners[:, 0]
        race.masked_fill_(outside & ~likelier, float("-inf"))


def _widest(device: torch.device) -> torch.dtype:
    return torch.float32 if device.type == "mps" else torch.float64
