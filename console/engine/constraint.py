"""Holds one reply to its grammar, token by token, with llguidance."""

from functools import lru_cache
from typing import Any

import llguidance.hf
import torch
from llguidance import LLMatcher, LLParserLimits, LLTokenizer
from torch import Tensor

from console.errors import CapabilityError, RequestError
from console.text import one_line


@lru_cache(maxsize=2)
def vocabulary_of(tokenizer: Any) -> LLTokenizer:
    """It takes about a second to build."""
    try:
        return llguidance.hf.from_tokenizer(tokenizer)
    except ValueError as error:
        raise CapabilityError(
            f"llguidance cannot read this model's tokenizer ({one_line(str(error))}), so its replies cannot be "
            "held to a format. Choose another model.",
            "response_format",
        ) from None


def _broken(reason: str) -> RequestError:
    cause = one_line(reason, 300).rstrip(".")
    return RequestError(f"the reply cannot be held to its format: {cause}. Simplify the schema.")


class Constraint:
    """It hears only of the tokens that are picked, and never of drafts, so it has nothing to roll back."""

    def __init__(self, grammar: str, tokenizer: Any, end_tokens: frozenset[int] = frozenset()) -> None:
        limits = LLParserLimits(verbose_errors=False)
        self._matcher = LLMatcher(vocabulary_of(tokenizer), grammar, log_level=0, limits=limits)
        self._end_tokens, self._ended = end_tokens, False
        if error := self.error:
            raise error

    @property
    def error(self) -> RequestError | None:
        """A grammar that compiles can still pass one of llguidance's limits in mid-reply."""
        return _broken(self._matcher.get_error()) if self._matcher.is_error() else None

    def masked(self, logits: Tensor) -> Tensor:
        """`logits` is [vocabulary], which may be larger or smaller than the tokenizer's."""
        if self._ended:  # A pass can verify drafts beyond the reply's end, which are then dropped.
            return logits
        size = len(logits)
        marks = bytearray(self._matcher.compute_logit_bias()[:size].ljust(size, b"\0"))
        # llguidance knows one end token, and a model may have several.
        may_end = self._matcher.is_accepting() or self._matcher.is_error()
        for token in self._end_tokens:
            if token is not None and token < size:
                marks[token] = may_end
        forbidden = torch.frombuffer(marks, dtype=torch.uint8) == 0
        return logits.masked_fill(forbidden.to(logits.device), float("-inf"))

    def check_whole(self, tokens: list[int]) -> None:
        """For a reply that vLLM ended. When a grammar passes a limit, vLLM ends the reply as if all were well."""
        self._matcher.consume_tokens(tokens)
        if not self._matcher.is_accepting():
            raise self.error or _broken("it ended too early")

    def take(self, token: int) -> None:
        self._ended = self._ended or token in self._end_tokens
        if not self._ended:
            self._matcher.consume_token(token)
