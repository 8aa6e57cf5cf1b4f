"""Continuous batching. Each step admits what fits, runs one pass, and gives every ready sequence a token."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

from console.engine.attention import Span
from console.engine.chat import TextStream, prompt_tokens
from console.engine.loading import LoadedModel
from console.engine.sampling import Sampler, pick_tokens
from console.errors import BackendError, RequestError
from console.records import Delta, Finish, Message, Sampling, Usage

# A longer pass is no faster for each token, and holds up the replies that are being decoded.
_CPU_PASS_TOKENS = 256
_GPU_PASS_TOKENS = 2048
# A request waits a step for another's prompt only if that saves at least this many tokens.
_WORTH_WAITING_TOKENS = 16


@dataclass
class Request:
    messages: list[Message]
    sampling: Sampling
    emit: Callable[[Delta | Finish | Exception], None]
    cancelled: bool = False


@dataclass
class _Sequence:
    request: Request
    tokens: list[int]
    """The prompt, then the reply so far."""
    prompt_length: int
    max_length: int
    sampler: Sampler
    text: TextStream
    reused: int = 0


@dataclass
class _Slot:
    held: list[int] = field(default_factory=list)
    """The tokens whose keys and values are here. They outlast their sequence, for the next prompt to reuse."""
    sequence: _Sequence | None = None

    @property
    def pending(self) -> list[int]:
        return self.sequence.tokens[len(self.held) :] if self.sequence else []


class Scheduler:
    def __init__(self, model: LoadedModel, tokenizer: Any, max_batch: int, share_prefixes: bool) -> None:
        self._model = model
        self._tokenizer = tokenizer
        self.max_batch = max_batch
        self.share_prefixes = share_prefixes
        self._end_tokens = model.end_tokens | {tokenizer.eos_token_id}
        self._pass_tokens: float = _CPU_PASS_TOKENS if model.device == "cpu" else _GPU_PASS_TOKENS
        if model.runner.cache is None:
            # Some recurrent models take a prompt only whole.
            self._pass_tokens = math.inf
        self._waiting: deque[_Sequence] = deque()
        self._slots = [_Slot() for _ in range(max_batch)]

    @property
    def idle(self) -> bool:
        return not self._waiting and not any(slot.sequence for slot in self._slots)

    def add(self, request: Request) -> None:
        context = self._model.context_tokens
        try:
            prompt = prompt_tokens(self._tokenizer, request.messages, context)
        except RequestError as error:
            request.emit(error)
            return
        longest = len(prompt) + request.sampling.max_tokens
        sampler, text = Sampler(request.sampling, prompt), TextStream(self._tokenizer, request.sampling.stop)
        self._waiting.append(
            _Sequence(request, prompt, len(prompt), min(longest, context or longest), sampler, text)
        )

    def forget_prefixes(self) -> None:
        """Only while idle."""
        for slot in self._slots:
            slot.held.clear()

    @torch.inference_mode()
    def step(self) -> None:
        self._drop_cancelled()
        while self._waiting and self._admit(self._waiting[0]):
            self._waiting.popleft()
        if not (spans := self._spans()):
            return
        logits = self._model.runner.forward(spans)
        for span in spans:
            self._slots[span.slot].held += span.tokens
        ready = [
            (row, self._slots[span.slot])
            for row, span in enumerate(spans)
            if not self._slots[span.slot].pending
        ]
        sequences = [slot.sequence for _, slot in ready if slot.sequence]
        picks = pick_tokens(
            logits[[row for row, _ in ready]],
            [sequence.sampler for sequence in sequences],
            [sequence.tokens for sequence in sequences],
        )
        for (_, slot), sequence, (token, logprob) in zip(ready, sequences, picks, strict=True):
            if self._extend(sequence, token, logprob):
                slot.sequence = None

    def _drop_cancelled(self) -> None:
        self._waiting = deque(sequence for sequence in self._waiting if not sequence.request.cancelled)
        for slot in self._slots:
            if slot.sequence and slot.sequence.request.cancelled:
                slot.sequence = None

    def _admit(self, sequence: _Sequence) -> bool:
        free = [index for index, slot in enumerate(self._slots) if slot.sequence is None]
        prefilling = [slot for slot in self._slots if len(slot.pending) > 1]
        if not free or sum(len(slot.pending) for slot in prefilling) >= self._pass_tokens:
            return False
        # The last token is always computed, because its logits are needed.
        prefix = sequence.tokens[:-1] if self.share_prefixes else []
        shared = [_common_length(prefix, slot.held) for slot in self._slots]
        reused = max(shared)
        coming = (_common_length(prefix, slot.held + slot.pending) for slot in prefilling)
        if max(coming, default=0) >= reused + _WORTH_WAITING_TOKENS:
            return False
        target = max(free, key=shared.__getitem__)
        if reused > shared[target] and self._model.runner.cache:
            self._model.runner.cache.copy(shared.index(reused), target, shared[target], reused)
        self._slots[target] = _Slot(sequence.tokens[:reused], sequence)
        sequence.reused = reused
        return True

    def _spans(self) -> list[Span]:
        """Every decoding sequence goes on. Prompts share what is left of the pass, the shortest first."""
        spans, room = [], self._pass_tokens
        for index, slot in sorted(enumerate(self._slots), key=lambda pair: len(pair[1].pending)):
            if tokens := slot.pending[: int(min(max(room, 1), len(slot.pending)))]:
                spans.append(Span(index, len(slot.held), tokens))
                room -= len(tokens)
        return sorted(spans, key=lambda span: span.slot)

    def _extend(self, sequence: _Sequence, token: int, logprob: float) -> bool:
        """Adds a token, and tells whether the reply is over."""
        if math.isnan(logprob):
            raise BackendError(
                f"the model's arithmetic overflowed in {self._model.dtype}. Set dtype: float32."
            )
        sequence.tokens.append(token)
        ended, full = token in self._end_tokens, len(sequence.tokens) >= sequence.max_length
        text = sequence.text.push(None if ended else token, last=ended or full)
        sequence.request.emit(Delta(text, 1, (logprob,)))
        ended = ended or sequence.text.stopped
        if ended or full:
            completion = len(sequence.tokens) - sequence.prompt_length
            usage = Usage(sequence.prompt_length, completion, reused_tokens=sequence.reused)
            sequence.request.emit(Finish("stop" if ended else "length", usage))
        return ended or full


def _common_length(first: list[int], second: list[int]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(first), len(second)))
