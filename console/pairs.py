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
class Ruling:
    """What the rules do to one question, whatever the router."""

    forced: Side | None = None
    """The edge if it is private. The cloud if the edge cannot serve it, or a turn that it has to follow."""
    turn: int | None = None
    """Under `rules.sticky`: its place among all the questions, in the order in which they were asked."""
    previous: int | None = None
    """The `turn` that it follows in its conversation."""
    held: bool = False
    """It goes where that one went, without a score, as in a tool loop."""
    scores_so_far: int = 1
    """The turns of its conversation that a router is asked about, up to this one."""


@dataclass(frozen=True, slots=True)
class Pair:
    question: str
    attempts: dict[Side, Attempt]
    """A run may know only the side that it served."""
    reply: EdgeReply | None = None
    """The cloud's reply and the gold answer are not kept here, so no router can be fitted to them."""
    conversation: Conversation = NO_CONVERSATION
    session: str | None = None
    ruling: Ruling | None = None

    @property
    def forced(self) -> Side | None:
        return self.ruling.forced if self.ruling else None

    @property
    def decidable(self) -> bool:
        """Whether a router would ever be asked about it."""
        return self.ruling is None or not (self.ruling.forced or self.ruling.held)

    @property
    def whole(self) -> bool:
        """Whether every side that it can take has a grade. A private question need only have an answer."""
        if (side := self.forced) is None:
            return sum(attempt.right is not None for attempt in self.attempts.values()) == 2
        return side in self.attempts and (side == "edge" or self.attempts[side].right is not None)

    @property
    def private_and_ungraded(self) -> bool:
        return self.forced == "edge" and "edge" in self.attempts and self.attempts["edge"].right is None
