"""Grows the draft trees of a pass level by level, expanding the likeliest nodes, as EAGLE-2 does."""

import time
from collections import defaultdict
from collections.abc import Callable

from console.speculation.calibration import Calibration, band
from console.speculation.sizing import Sizing
from console.speculation.tree import Drafter, Guess, Node

_WIDTH = 10
"""Nodes of one sequence that are expanded at each level."""
# How far lookup's word overrides the network's, where they share a tree.
_LOOKUP_WEIGHT = 0.7


class Grower:
    def __init__(
        self,
        drafters: list[Drafter],
        sizing: Sizing,
        calibration: Calibration | None = None,
        abandoned: Callable[[], bool] = lambda: False,
    ) -> None:
        """One drafter, or a network and then lookup, each of which also continues the other's guesses."""
        self._drafters, self._sizing, self._abandoned = drafters, sizing, abandoned
        self._calibration = calibration or Calibration()

    def grow(self, roots: list[Node]) -> list[list[Node]]:
        """Each root's candidates."""
        found: dict[int, list[Node]] = {root.slot: [] for root in roots}
        floors = {slot: self._sizing.floor([]) for slot in found}
        asked: list[set[Node]] = [set() for _ in self._drafters]
        level = roots
        while level and not self._abandoned():
            newest = self._expand(level, asked, floors)
            level = []
            for slot in sorted(newest):
                found[slot] += newest[slot]
                floors[slot] = self._sizing.floor(found[slot])
                open_nodes = (node for node in newest[slot] if node.chance > floors[slot] and has_room(node))
                level += sorted(open_nodes, key=lambda node: -node.chance)[:_WIDTH]
        return list(found.values())

    def learn(self, root: Node, picked: list[int]) -> None:
        """Scores the guesses along the path that the model took, whether or not they were drafted."""
        node: Node | None = root
        for token in picked:
            if node:
                self._calibration.score(node.guesses, token)
                node = next((child for child in node.children if child.token == token), None)

    def _expand(
        self, level: list[Node], asked: list[set[Node]], floors: dict[int, float]
    ) -> dict[int, list[Node]]:
        """The children of a level's nodes, by slot. `asked` holds the nodes that each drafter has seen."""
        guesses: dict[Node, list[list[Guess]]] = defaultdict(list)
        free: dict[Node, int] = {}
        for drafter, known in zip(self._drafters, asked, strict=True):
            nodes = [n for n in level if n.depth < drafter.max_depth and (not n.parent or n.parent in known)]
            for node, offered in self._ask(drafter, nodes):
                known.add(node)
                guesses[node] += [offered] if offered else []
                if offered and not drafter.costly:
                    free[node] = offered[0].token
        newest: dict[int, list[Node]] = defaultdict(list)
        for node, offers in guesses.items():
            newest[node.slot] += self._sprout(node, offers, floors[node.slot])
            for child in node.children:
                child.copied = child.token == free.get(node)
        return newest

    def _ask(self, drafter: Drafter, nodes: list[Node]) -> list[tuple[Node, list[Guess]]]:
        backlog = sum(drafter.backlog(node) for node in nodes if not node.parent)
        if nodes and drafter.costly:
            nodes = self._sizing.worth_a_step(nodes, backlog)
        if not nodes:
            return []
        started = time.perf_counter()
        offered = drafter.guess(nodes, self._sizing.breadth)
        if drafter.costly:
            self._sizing.stepped(time.perf_counter() - started, backlog)
        return list(zip(nodes, offered, strict=True))

    def _sprout(self, node: Node, offers: list[list[Guess]], floor: float) -> list[Node]:
        node.guesses = [guess for offered in offers for guess in offered]
        guesses = node.guesses if len(offers) < 2 else self._blend(*offers)
        if len(offers) == 2:
            node.guesses += guesses
        chances = [(node.chance * self._calibration.chance(guess), guess.token) for guess in guesses]
        return [node.add(token, chance) for chance, token in sorted(chances, reverse=True) if chance > floor]

    def _blend(self, network: list[Guess], lookup: list[Guess]) -> list[Guess]:
        """A mixture of the two, as guesses of a new kind, so that what agreement is worth gets learnt too."""
        modelled = {guess.token: self._calibration.chance(guess) for guess in network}
        copied = {guess.token: _LOOKUP_WEIGHT * self._calibration.chance(guess) for guess in lookup}
        rest = max(1 - sum(copied.values()), 0)
        blended = []
        for token in modelled | copied:
            chance = copied.get(token, 0) + rest * modelled.get(token, 0)
            kind = token == network[0].token, token == lookup[0].token, band(chance)
            blended.append(Guess(token, chance, ("blend", *kind)))
        return blended


def has_room(node: Node) -> bool:
    """Whether accepting a child of this node would still leave the reply a token to pick."""
    return len(node.sequence.tokens) + node.depth + 1 < node.sequence.max_length
