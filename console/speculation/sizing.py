"""Decides how much to draft: a fixed number of tokens, or as many as pay for their place in the pass."""

import copy
import heapq
from collections import defaultdict
from typing import Protocol

from console.engine.attention import Span
from console.speculation.costs import PassCosts
from console.speculation.tree import Node

MOST_NODES = 64
_LEAST_CHANCE = 0.02
# A network that reads more than this for each sequence is catching up, not taking a step.
_STEP_TOKENS = 8
# What a drafter that does not pay may lose on further trials, as a share of all time.
_TRIAL_SHARE = 0.02
# An account's opening and highest balance, in plain passes.
_OPENING_PASSES, _MOST_PASSES = 10, 100


class Sizing(Protocol):
    size: int | str
    breadth: int
    """Guesses to ask for at each node."""

    def reopen(self) -> None:
        """Forgives what has been spent so far, since first calls are slow for reasons that pass."""

    def begin(self, spans: list[Span], decoding: int) -> bool:
        """Whether to draft at all for a pass in which `decoding` sequences can take a draft."""

    def floor(self, candidates: list[Node]) -> float:
        """The chance that a further node must beat, given those that one sequence has so far."""

    def worth_a_step(self, nodes: list[Node], backlog: int) -> list[Node]:
        """Those of the nodes that a network should be run on."""

    def stepped(self, seconds: float, backlog: int) -> None:
        """The network has run, after reading `backlog` tokens to catch up."""

    def choose(self, candidates: list[list[Node]]) -> list[Node]:
        """Of each sequence's nodes, those to verify."""

    def worth_a_window(self, drafted: int, window: int) -> bool:
        """Whether lookahead's `window` tokens should ride along."""

    def end(self, drafting_s: float, pass_s: float, rows: int, accepted: int, owed: int) -> None:
        """The pass had `rows` more tokens than a plain one. `owed` of those accepted took a network or window."""


def _likeliest(nodes: list[Node], count: int) -> list[Node]:
    return heapq.nlargest(count, nodes, key=lambda node: (node.chance, -node.depth))


def _cut_off(nodes: list[Node], count: int) -> float:
    return _likeliest(nodes, count)[-1].chance if len(nodes) >= count else -1.0


class FixedSize:
    """Every pass checks the likeliest `size` tokens, whatever they cost."""

    def __init__(self, size: int) -> None:
        self.size: int | str = size
        self.breadth = self._size = size

    def reopen(self) -> None:
        pass

    def begin(self, spans: list[Span], decoding: int) -> bool:
        return True

    def floor(self, candidates: list[Node]) -> float:
        return _cut_off(candidates, self._size)

    def worth_a_step(self, nodes: list[Node], backlog: int) -> list[Node]:
        return nodes

    def stepped(self, seconds: float, backlog: int) -> None:
        pass

    def choose(self, candidates: list[list[Node]]) -> list[Node]:
        return [node for nodes in candidates for node in _likeliest(nodes, self._size)]

    def worth_a_window(self, drafted: int, window: int) -> bool:
        return True

    def end(self, drafting_s: float, pass_s: float, rows: int, accepted: int, owed: int) -> None:
        pass


class _Mean:
    """Of roughly the last `span` values."""

    def __init__(self, span: int, first: float = 0.0, weight: float = 0.0) -> None:
        self.value, self._weight, self._span = first, weight, span

    def add(self, value: float) -> None:
        self._weight = min(self._weight + 1, self._span)
        self.value += (value - self.value) / self._weight


class _Account:
    """The seconds that something has saved, less those it has cost. It runs only while in credit, so over any
    run it loses at most its opening balance and the trial share."""

    def __init__(self, pass_s: float, opening_passes: int) -> None:
        self.balance_s, self._most_s = opening_passes * pass_s, _MOST_PASSES * pass_s

    def add(self, saved_s: float, elapsed_s: float) -> None:
        self.balance_s = min(self.balance_s + saved_s + _TRIAL_SHARE * elapsed_s, self._most_s)


class AutoSize:
    """Prices time in tokens, at the rate being reached, and drafts what brings more tokens than it costs.

    Times are in the seconds of the cost table, so that a busy machine scales them all alike.
    """

    size: int | str = "auto"
    breadth = 8

    def __init__(self, costs: PassCosts) -> None:
        self._costs = costs
        self._slowness = _Mean(8, 1.0, 1)
        self._tokens, self._time = _Mean(64, 1.0, 4), _Mean(64, 1.0, 4)
        """Of a pass, each as a multiple of a plain pass's."""
        self._step_s = _Mean(16)
        self._yield: dict[int, _Mean] = defaultdict(lambda: _Mean(32, 0.7, 2))
        """By depth: the summed chance of a node's children, over its own."""
        self.reopen()

    def for_one_draft(self, costs: PassCosts) -> "AutoSize":
        """For drafts that overlap in time. The copy shares all that is learnt, and has a pass of its own."""
        own = copy.copy(self)
        own._costs = costs
        return own

    def reopen(self) -> None:
        pass_s = self._costs.seconds[0]
        self._whole, self._dear = _Account(pass_s, 2 * _OPENING_PASSES), _Account(pass_s, _OPENING_PASSES)
        """Of speculating at all, and of the part that costs time even when nothing is drafted."""

    def begin(self, spans: list[Span], decoding: int) -> bool:
        self._curve, self._decoding = self._costs.curve(spans), decoding
        self._plain_s = self._curve(0)
        if self._whole.balance_s <= 0:
            self._whole.add(0, self._plain_s)
            return False
        # A token is worth what it takes to decode one, which the prompts in a pass do not change.
        bare_s = self._costs.curve([span for span in spans if len(span.tokens) == 1] or spans)(0)
        self._plain_token_s = bare_s / max(decoding, 1)
        self._token_s = self._plain_token_s / max(self._tokens.value / self._time.value, 1)
        cheapest_s = min(self._extra_s(count * decoding) / (count * decoding) for count in (2, 5, 15))
        self._floor = max(cheapest_s / self._token_s, _LEAST_CHANCE)
        self._network_s = self._window_s = 0.0
        self._asked: list[Node] = []
        return True

    def _extra_s(self, rows: int) -> float:
        return self._curve(rows) - self._plain_s

    def floor(self, candidates: list[Node]) -> float:
        return max(self._floor, _cut_off(candidates, MOST_NODES))

    def worth_a_step(self, nodes: list[Node], backlog: int) -> list[Node]:
        if nodes[0].depth == 0:
            # It is taken to read a prompt as much faster than the model as it takes a step.
            catch_up_s = min(self._step_s.value / self._plain_token_s / self._decoding, 1) * self._extra_s(
                backlog
            )
            nodes = nodes if self._dear.balance_s > catch_up_s else []
        else:
            gains = [node.chance * self._yield[min(node.depth, 3)].value - self._floor for node in nodes]
            pays = sum(gain for gain in gains if gain > 0) * self._token_s > self._step_s.value
            nodes = [node for node, gain in zip(nodes, gains, strict=True) if pays and gain > 0]
        self._asked += nodes
        return nodes

    def stepped(self, seconds: float, backlog: int) -> None:
        seconds /= self._slowness.value
        self._network_s += seconds
        if backlog <= _STEP_TOKENS * self._decoding:
            self._step_s.add(seconds)

    def choose(self, candidates: list[list[Node]]) -> list[Node]:
        for node in self._asked:
            useful = sum(child.chance for child in node.children if child.chance > self._floor)
            self._yield[min(node.depth, 3)].add(useful / node.chance)
        ranked = _likeliest([node for nodes in candidates for node in nodes], MOST_NODES * self._decoding)
        best, best_gain_s, tokens = 0, 0.0, 0.0
        for count, node in enumerate(ranked, start=1):
            tokens += node.chance
            if (gain_s := tokens * self._token_s - self._extra_s(count)) > best_gain_s:
                best, best_gain_s = count, gain_s
        return ranked[:best]

    def worth_a_window(self, drafted: int, window: int) -> bool:
        if self._dear.balance_s > 0:
            self._window_s = self._extra_s(drafted + window) - self._extra_s(drafted)
        return self._dear.balance_s > 0

    def end(self, drafting_s: float, pass_s: float, rows: int, accepted: int, owed: int) -> None:
        extra_s = self._extra_s(rows)
        lost_s = extra_s + drafting_s / self._slowness.value
        self._slowness.add(pass_s / (self._plain_s + extra_s))
        self._tokens.add(1 + accepted / self._decoding)
        self._time.add(1 + lost_s / self._plain_token_s / self._decoding)
        dear_s = self._window_s
        if self._network_s:
            dear_s = self._network_s + extra_s * (owed / accepted if accepted else 1)
        self._dear.add(owed * self._plain_token_s - dear_s, self._plain_s)
        self._whole.add(accepted * self._plain_token_s - lost_s, self._plain_s)
