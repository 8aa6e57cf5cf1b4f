"""Checks drafts that were made somewhere else, with the one verifier."""

from console.drafting import NO_DRAFT, DraftTree
from console.engine.attention import Span, TreeRunner
from console.engine.decoding import Advance, Decoder, Sequence
from console.speculation.decoder import with_tree
from console.speculation.growth import has_room
from console.speculation.tree import Node
from console.speculation.verifier import verify_pass


class OfferedDrafts:
    """It takes a pass in which any sequence has been offered a draft, and leaves the others to `own`.

    The rest of such a pass goes without drafts. A drafter of this engine's own catches up afterwards.
    """

    def __init__(self, own: Decoder, runner: TreeRunner, vocabulary: int) -> None:
        self._own, self._runner, self._vocabulary = own, runner, vocabulary

    def admit(self, slot: int, source: int, reused: int) -> None:
        self._own.admit(slot, source, reused)

    def forget(self) -> None:
        self._own.forget()

    def advance(self, spans: list[Span], ready: dict[int, Sequence]) -> dict[int, Advance]:
        if all(sequence.offered is None for sequence in ready.values()):
            return self._own.advance(spans, ready)
        roots = {slot: Node(sequence.tokens[-1], slot, sequence) for slot, sequence in ready.items()}
        drafts = {slot: self._nodes(root, root.sequence.offered or NO_DRAFT) for slot, root in roots.items()}
        grown = [with_tree(span, drafts.get(span.slot, [])) for span in spans]
        logits = self._runner.forward(grown)
        walks = verify_pass(grown, roots, drafts, logits)
        for slot, walk in walks.items():
            self._runner.cache.keep(slot, len(walk.root.sequence.tokens), walk.accepted)
        return {
            slot: Advance(walk.picks, None if ready[slot].offered is None else len(walk.drafted))
            for slot, walk in walks.items()
        }

    def _nodes(self, root: Node, draft: DraftTree) -> list[Node]:
        """A token that the model does not have, or that the reply has no room for, goes with all below it."""
        nodes = {-1: root}
        for index, (token, parent) in enumerate(zip(draft.tokens, draft.parents, strict=True)):
            if parent in nodes and has_room(nodes[parent]) and 0 <= token < self._vocabulary:
                nodes[index] = nodes[parent].add(token, 1.0)
        return list(nodes.values())[1:]
