"""What passes between an edge that drafts and a cloud that verifies. The field names are those on the wire."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import asdict, dataclass, field
from typing import Any

PROTOCOL = 1


@dataclass(frozen=True, slots=True)
class DraftTree:
    """Guesses at what follows a reply's newest token. It may be empty."""

    tokens: tuple[int, ...] = ()
    parents: tuple[int, ...] = ()
    """For each token, the index of the one that it follows, which comes earlier. -1 is the reply's newest."""

    def paths(self) -> list[list[int]]:
        """From the root to each leaf."""
        paths: list[list[int]] = []
        for token, parent in zip(self.tokens, self.parents, strict=True):
            paths.append([*(paths[parent] if parent >= 0 else ()), token])
        return [path for index, path in enumerate(paths) if index not in self.parents]


NO_DRAFT = DraftTree()

NextDraft = Callable[[], Awaitable[DraftTree]]
"""A verifier calls it once after each verdict but the last."""


@dataclass(frozen=True, slots=True)
class Verdict:
    """The cloud's word on one draft. A reply's first verdict is on no draft: it comes from reading the prompt."""

    tokens: tuple[int, ...]
    """Those of the draft that it accepted, and then one of its own, unless the reply ended first.

    A vLLM server's verdict may stop short of its own token, where its scores leave that in doubt.
    """
    seconds: float
    """From the draft's arrival to this verdict. The rest of the edge's wait is the link's."""
    last: bool = False
    prompt: tuple[int, ...] | None = None
    """The prompt's tokens, in the first verdict only. So the edge need not know the cloud's chat template."""
    id: str | None = None
    """What to send the drafts to, in the first verdict of a gateway."""
    bytes_up: int = field(default=0, compare=False)
    bytes_down: int = field(default=0, compare=False)
    """Of this round. The edge counts them, so they are not sent."""

    def as_sent(self) -> dict[str, Any]:
        sent = {"tokens": self.tokens, "seconds": round(self.seconds, 6), "last": self.last}
        return sent | {name: value for name in ("prompt", "id") if (value := getattr(self, name))}


@dataclass(frozen=True)
class VerifierFacts:
    """What the edge must know of a cloud before it drafts for it."""

    model: str
    vocabulary: int
    """The number of its logits, which may be more than its tokenizer has tokens."""
    tokenizer: str | None
    """A digest of its tokens. None where the two tokenizers have been compared in another way."""
    pass_sizes: list[int]
    pass_seconds: list[float]
    """Of a pass over that many tokens, with next to no context."""
    context_s: float = 0.0
    pair_s: float = 0.0
    """More for each token of context, and for each pair of a new token and one of context."""
    takes_trees: bool = True
    plain_token_s: float | None = None
    """Of plain decoding, where that is not simply a pass without a draft."""
    protocol: int = PROTOCOL


def wire_bytes(message: Any) -> int:
    """As compact JSON, without HTTP's headers."""
    data = asdict(message) if isinstance(message, DraftTree) else message
    return len(json.dumps(data, separators=(",", ":"), default=str))
