"""How both sides did on a question: what tuning and reports work from."""

from dataclasses import dataclass

from console.conversation import NO_CONVERSATION, Conversation
from console.records import EdgeReply, Side


@dataclass(frozen=True, slots=True)
class Attempt:
    """One side's answer to one question, less its text. None is not known."""

    right: float | None
    """1 or 0. A table of outcomes may give part marks."""
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    estimated: bool = False
    text_bytes: int | None = None
    """Of the prompt and the reply together."""
    latency_s: float | None = None
    energy_j: float | None = None
    cached_tokens: int | None = None
    """The prompt tokens that the side had computed before."""


@dataclass(frozen=True, slots=True)
class Pair:
    question: str
    attempts: dict[Side, Attempt]
    """A run may know only the side that it served."""
    reply: EdgeReply | None = None
    """The cloud's reply and the gold answer are not kept here, so no router can be fitted to them."""
    conversation: Conversation = NO_CONVERSATION
    session: str | None = None

    @property
    def whole(self) -> bool:
        return sum(attempt.right is not None for attempt in self.attempts.values()) == 2
