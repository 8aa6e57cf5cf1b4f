"""The one verifier. It picks each token just as plain decoding would, and a draft only saves it passes.

At each node it takes the model's own next token, greedy or sampled, and goes on while the tree holds that token.
So a seeded reply is the plain one token for token, whatever was drafted.
"""

from dataclasses import dataclass, field
from itertools import accumulate

from torch import Tensor

from console.engine.attention import Span
from console.engine.sampling import Pick, pick_tokens
from console.speculation.tree import Node


@dataclass
class Walk:
    """The way down one draft."""

    root: Node
    drafted: list[Node]
    first_row: int
    """The root's, in the pass's logits. Each drafted node's follows."""
    accepted: list[int] = field(default_factory=list)
    """Indices into `drafted`."""
    picks: list[Pick] = field(default_factory=list)
    """The accepted tokens, and one more."""

    @property
    def tokens(self) -> list[int]:
        return [token for token, _ in self.picks]


def verify_pass(
    spans: list[Span], roots: dict[int, Node], drafts: dict[int, list[Node]], logits: Tensor
) -> dict[int, Walk]:
    """By slot, for those of the pass's spans that have a root."""
    first_rows = accumulate((span.outputs for span in spans), initial=0)
    walks = {
        span.slot: Walk(roots[span.slot], drafts[span.slot], row)
        for span, row in zip(spans, first_rows, strict=False)
        if span.slot in roots
    }
    verify(list(walks.values()), logits)
    return walks


def verify(walks: list[Walk], logits: Tensor) -> None:
    """All of them a level at a time, since each pick waits for the device."""
    places = {(node.parent, node.token): place for walk in walks for place, node in enumerate(walk.drafted)}
    going = [(walk, walk.root, walk.first_row) for walk in walks]
    while going:
        picks = pick_tokens(
            logits[[row for _, _, row in going]],
            [walk.root.sequence.sampler for walk, _, _ in going],
            # Penalties look at the node's own path.
            [walk.root.sequence.tokens + walk.tokens for walk, _, _ in going],
        )
        level, going = going, []
        for (walk, node, _), pick in zip(level, picks, strict=True):
            walk.picks.append(pick)
            if (place := places.get((node, pick[0]))) is not None:
                walk.accepted.append(place)
                going.append((walk, walk.drafted[place], walk.first_row + 1 + place))
