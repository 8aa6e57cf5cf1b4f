"""One speculative pass: draft a tree for each reply, check them all at once, and keep the accepted paths."""

import time
from itertools import takewhile
from typing import Any

from torch import Tensor

from console.engine.attention import Span, TreeRunner
from console.engine.decoding import Advance, PlainDecoder, Sequence
from console.speculation.growth import Grower, has_room
from console.speculation.lookahead import Lookahead
from console.speculation.sizing import Sizing
from console.speculation.tree import Drafter, Node, flatten, parent_indices
from console.speculation.verifier import Walk, verify_pass


class SpeculativeDecoder:
    def __init__(self, runner: TreeRunner, drafters: list[Drafter], sizing: Sizing) -> None:
        self._runner, self._drafters, self._sizing = runner, drafters, sizing
        self._plain = PlainDecoder(runner)
        self._grower = Grower(drafters, sizing)
        self._lookahead = next((drafter for drafter in drafters if isinstance(drafter, Lookahead)), None)

    def facts(self) -> dict[str, Any]:
        own = self._drafters[0].facts() | {"draft_tokens": self._sizing.size}
        return own | ({"with_lookup": True} if len(self._drafters) > 1 else {})

    def warmed_up(self) -> None:
        self._sizing.reopen()

    def admit(self, slot: int, source: int, reused: int) -> None:
        for drafter in self._drafters:
            drafter.admit(slot, source, reused)

    def forget(self) -> None:
        for drafter in self._drafters:
            drafter.forget()

    def advance(self, spans: list[Span], ready: dict[int, Sequence]) -> dict[int, Advance]:
        started = time.perf_counter()
        roots = {slot: Node(sequence.tokens[-1], slot, sequence) for slot, sequence in ready.items()}
        drafting = [root for root in roots.values() if _can_draft(root)]
        if not drafting or not self._sizing.begin(spans, len(drafting)):
            return {slot: Advance(one.picks, 0) for slot, one in self._plain.advance(spans, ready).items()}
        chosen = set(self._sizing.choose(self._grower.grow(drafting)))
        drafts = {slot: flatten(root, chosen) for slot, root in roots.items()}
        windows = self._windows(drafting, len(chosen))
        grown = [with_tree(span, drafts.get(span.slot, []) + windows.get(span.slot, [])) for span in spans]

        drafted_at = time.perf_counter()
        logits = self._runner.forward(grown)
        logits[0, 0].item()  # Reading a value waits for the device.
        pass_s = time.perf_counter() - drafted_at

        walks = verify_pass(grown, roots, drafts, logits)
        for slot, walk in walks.items():
            self._settle(walk, windows.get(slot, []), logits)
        accepted, owed = (sum(map(count, walks.values())) for count in (_accepted, self._owed))
        self._sizing.end(drafted_at - started, pass_s, sum(len(span.tree) for span in grown), accepted, owed)
        return {
            slot: Advance(walk.picks, len(walk.drafted), bool(windows.get(slot)))
            for slot, walk in walks.items()
        }

    def _windows(self, roots: list[Node], drafted: int) -> dict[int, list[Node]]:
        if not self._lookahead:
            return {}
        windows = {root.slot: self._lookahead.window(root) for root in roots}
        return windows if self._sizing.worth_a_window(drafted, sum(map(len, windows.values()))) else {}

    def _settle(self, walk: Walk, window: list[Node], logits: Tensor) -> None:
        root = walk.root
        self._runner.cache.keep(root.slot, len(root.sequence.tokens), walk.accepted)
        self._grower.learn(root, walk.tokens)
        if self._lookahead and window:
            self._lookahead.iterate(
                root, logits.narrow(0, walk.first_row + 1 + len(walk.drafted), len(window))
            )

    def _owed(self, walk: Walk) -> int:
        """The accepted tokens that the text alone would not have given: the network's doing, or the window's."""
        if self._lookahead:
            return self._lookahead.owed(walk.root, walk.tokens[:-1])
        copied = takewhile(lambda place: walk.drafted[place].copied, walk.accepted)
        return len(walk.accepted) - len(list(copied))


def _accepted(walk: Walk) -> int:
    return len(walk.accepted)


def _can_draft(root: Node) -> bool:
    """A prompt's pass carries no draft: it would delay the first token, and heads have no features yet."""
    return len(root.sequence.tokens) > root.sequence.prompt_length and has_room(root)


def with_tree(span: Span, nodes: list[Node]) -> Span:
    return Span(span.slot, span.start, span.tokens + [node.token for node in nodes], parent_indices(nodes))
