"""How a pass turns into tokens: one for each reply here, and several in `console.speculation`."""

from dataclasses import dataclass, field
from typing import Protocol

from console.drafting import DraftTree
from console.engine.attention import Runner, Span, TreeRunner
from console.engine.sampling import Pick, Sampler, pick_tokens


@dataclass(eq=False)
class Sequence:
    tokens: list[int]
    """The prompt, then the reply so far."""
    prompt_length: int
    max_length: int
    sampler: Sampler
    offered: DraftTree | None = field(default=None, kw_only=True)
    """A draft from elsewhere, for its next pass."""


@dataclass(frozen=True, slots=True)
class Advance:
    """What one pass gave one sequence. The cache then holds all of its picks but the last."""

    picks: list[Pick]
    drafted: int | None = None
    """None without speculation."""
    windowed: bool = False
    """Lookahead's window rode along."""


class Decoder(Protocol):
    def admit(self, slot: int, source: int, reused: int) -> None:
        """A new sequence takes `slot`. Its first `reused` tokens are those of the slot `source`."""

    def advance(self, spans: list[Span], ready: dict[int, Sequence]) -> dict[int, Advance]:
        """Runs one pass. `ready` holds, by slot, the sequences whose span reaches their last token."""

    def forget(self) -> None:
        """A pass has failed and every slot is empty, so free what was kept for them."""


class PlainDecoder:
    def __init__(self, runner: Runner | TreeRunner) -> None:
        self._runner = runner

    def admit(self, slot: int, source: int, reused: int) -> None:
        """It keeps nothing of its own."""

    def forget(self) -> None:
        pass

    def advance(self, spans: list[Span], ready: dict[int, Sequence]) -> dict[int, Advance]:
        logits = self._runner.forward(spans)
        picks = pick_tokens(
            logits[[row for row, span in enumerate(spans) if span.slot in ready]],
            [sequence.sampler for sequence in ready.values()],
            [sequence.tokens for sequence in ready.values()],
        )
        return {slot: Advance([pick]) for slot, pick in zip(ready, picks, strict=True)}
