"""A draft: a tree of guesses that hangs from a reply's newest token, and what a drafter must offer to grow it."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from console.engine.decoding import Sequence


@dataclass(frozen=True, slots=True)
class Guess:
    token: int
    chance: float
    """That the model picks it, should the parent be right."""
    kind: Hashable
    """Guesses of one kind are taken to be over- or underconfident alike."""


@dataclass(eq=False, slots=True)
class Node:
    token: int
    slot: int
    sequence: Sequence
    parent: "Node | None" = None
    depth: int = 0
    chance: float = 1.0
    """That the whole path down to here is accepted. It is always below the parent's."""
    guesses: list[Guess] = field(default_factory=list)
    """Every guess at what follows it, drafted or not. They are scored once the model has picked."""
    children: list["Node"] = field(default_factory=list)
    """Likeliest first."""
    copied: bool = False
    """It is the best guess of a drafter that costs nothing."""

    def add(self, token: int, chance: float) -> "Node":
        self.children.append(Node(token, self.slot, self.sequence, self, self.depth + 1, chance))
        return self.children[-1]

    def path(self) -> list[int]:
        """The tokens below the root, down to its own."""
        return [*self.parent.path(), self.token] if self.parent else []


def flatten(root: Node, chosen: set[Node]) -> list[Node]:
    """Depth first, so that the likeliest path needs no moving in the cache once it is accepted."""
    return [node for child in root.children if child in chosen for node in (child, *flatten(child, chosen))]


def parent_indices(nodes: list[Node]) -> tuple[int, ...]:
    places: dict[Node | None, int] = {node: place for place, node in enumerate(nodes)}
    return tuple(places.get(node.parent, -1) for node in nodes)


class Drafter:
    costly = False
    """It runs a network, so it is asked only where the answer is likely to be worth the time."""
    max_depth = 64

    def facts(self) -> dict[str, Any]:
        """Its part of what is in effect. `speculation` is the method."""
        raise NotImplementedError

    def guess(self, nodes: list[Node], breadth: int) -> list[list[Guess]]:
        """Up to `breadth` for each node, likeliest first.

        The nodes are of one depth and in order of slot. Roots begin a new draft, and the parent of any other
        node has been asked about.
        """
        raise NotImplementedError

    def admit(self, slot: int, source: int, reused: int) -> None:
        """A new sequence takes `slot`. Its first `reused` tokens are those of the slot `source`."""

    def forget(self) -> None:
        """Every slot has been emptied, so free the memory that was kept for them."""

    def backlog(self, root: Node) -> int:
        """The tokens that its network must read before it can guess."""
        return 0
