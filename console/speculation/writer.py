"""The edge's half of a reply that a cloud verifies: it follows the cloud's tokens, and drafts what may come next.

All of it runs on the drafter's thread, apart from `Writer.abandon`.
"""

import time
from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor

from console.drafting import DraftTree, Verdict, VerifierFacts
from console.engine.attention import Span
from console.engine.decoding import Sequence
from console.engine.sampling import Sampler
from console.engine.scheduler import common_length
from console.records import Sampling
from console.speculation.calibration import Calibration
from console.speculation.costs import PassCosts
from console.speculation.growth import Grower, has_room
from console.speculation.sizing import AutoSize, FixedSize, Sizing
from console.speculation.tree import Drafter, Node, flatten, parent_indices

_CPU = torch.device("cpu")


@dataclass
class Draft:
    root: Node
    nodes: list[Node]
    sizing: Sizing
    grower: Grower
    seconds: float
    """That the edge spent on it."""

    @property
    def tree(self) -> DraftTree:
        return DraftTree(tuple(node.token for node in self.nodes), parent_indices(self.nodes))

    def accepted(self, tokens: tuple[int, ...]) -> list[Node]:
        path, sent = [self.root], set(self.nodes)
        for token in tokens:
            if not (
                child := next((one for one in path[-1].children if one in sent and one.token == token), None)
            ):
                break
            path.append(child)
        return path[1:]

    def likeliest_path(self) -> list[Node]:
        """`flatten` puts it first."""
        path = [self.root]
        for node in self.nodes:
            if node.parent is path[-1]:
                path.append(node)
        return path[1:]


class Drafting:
    """What the replies share: the drafters, and what has been learnt about them and about the link."""

    def __init__(
        self, drafters: list[Drafter], facts: VerifierFacts, size: int | Literal["auto"], device: str = "cpu"
    ) -> None:
        self.drafters, self.facts, self.device = drafters, facts, torch.device(device)
        self.costs = PassCosts(facts.pass_sizes, facts.pass_seconds, facts.context_s, facts.pair_s)
        self.calibration = Calibration()
        self.in_a_row = size != "auto" or not facts.takes_trees
        self._size = size
        self._auto: AutoSize | None = None

    def sizing(self, rtt_s: float) -> Sizing:
        """A round costs the cloud's pass and the round trip, so a longer trip makes a larger draft pay."""
        sizing: Sizing
        if self._size == "auto":
            costs = replace(self.costs, seconds=[seconds + rtt_s for seconds in self.costs.seconds])
            self._auto = self._auto or AutoSize(costs)
            sizing = self._auto.for_one_draft(costs)
        else:
            sizing = FixedSize(self._size)
        if self.in_a_row:
            sizing.breadth = 1
        return sizing


class _Further(Sampler):
    """A sampler as it will be some tokens from now."""

    def __init__(self, sampler: Sampler, tokens: int) -> None:
        self._sampling, self._now, self._tokens = sampler._sampling, sampler, tokens

    def noise(self, ahead: int, vocabulary: int, device: torch.device = _CPU) -> Tensor:
        return self._now.noise(self._tokens + ahead, vocabulary, device)


class Writer:
    def __init__(self, shared: Drafting, slot: int, prompt: tuple[int, ...], sampling: Sampling) -> None:
        """`sampling` has the cloud's seed. From that the edge draws the cloud's noise, and so guesses better."""
        self._shared, self._slot = shared, slot
        self._tokens = list(prompt)
        self._prompt_length, self._max_length = len(prompt), len(prompt) + sampling.max_tokens
        self._sampler = Sampler(sampling, self._tokens)
        self._read: list[int] = []
        """The text that the drafters last drafted for."""
        self._ahead: Draft | None = None
        self._abandoned = False
        self.forget()

    def forget(self) -> None:
        for drafter in self._shared.drafters:
            drafter.admit(self._slot, self._slot, 0)

    def hear(self, verdict: Verdict, on: Draft | None, waited_s: float, drafting_s: float) -> None:
        """`waited_s` ran from the draft's leaving to this verdict, and `drafting_s` up to its leaving."""
        if on:
            accepted = on.accepted(verdict.tokens)
            on.grower.learn(on.root, list(verdict.tokens))
            owed = len(accepted) - next(
                (n for n, node in enumerate(accepted) if not node.copied), len(accepted)
            )
            on.sizing.end(drafting_s, waited_s, len(on.nodes), len(accepted), owed)
        self._tokens += verdict.tokens
        for _ in verdict.tokens if self._sampler.temperature else ():
            self._sampler.take_noise(self._shared.facts.vocabulary, self._shared.device)

    def draft(self, rtt_s: float) -> tuple[Draft, bool]:
        """With whether it had been made ahead."""
        ahead, self._ahead, self._abandoned = self._ahead, None, False
        if ahead and ahead.root.sequence.tokens == self._tokens:
            return ahead, True
        return self._draft(self._tokens, rtt_s), False

    @torch.inference_mode()
    def draft_ahead(self, sent: Draft, rtt_s: float, assumed: list[int]) -> None:
        """Bets that the cloud takes the likeliest path, and then adds the token that the edge would.

        `assumed` gets those tokens as soon as they are known, so that a verdict can be checked against them.
        """
        path = [node.token for node in sent.likeliest_path()]
        root = self._root(self._tokens + path)
        if (
            self._abandoned
            or not has_room(root)
            or not (guesses := self._shared.drafters[0].guess([root], 1)[0])
        ):
            return
        assumed += [*path, guesses[0].token]
        draft = self._draft(self._tokens + assumed, rtt_s)
        self._ahead = None if self._abandoned else draft

    def abandon(self) -> None:
        """From any thread: the bet is lost, so `draft_ahead` should stop at its next step."""
        self._abandoned = True

    @torch.inference_mode()
    def _draft(self, tokens: list[int], rtt_s: float) -> Draft:
        started, shared = time.perf_counter(), self._shared
        root, sizing = self._root(tokens), shared.sizing(rtt_s)
        grower = Grower(shared.drafters, sizing, shared.calibration, lambda: self._abandoned)
        draft = Draft(root, [], sizing, grower, 0.0)
        if not sizing.begin([Span(self._slot, len(tokens) - 1, tokens[-1:])], 1):
            draft.sizing = FixedSize(0)  # Drafting is paused, and such a round is not to be booked to it.
        elif has_room(root):
            draft.nodes = flatten(root, set(sizing.choose(grower.grow([root]))))
        if shared.in_a_row:
            draft.nodes = draft.likeliest_path()
        draft.seconds = time.perf_counter() - started
        return draft

    def _root(self, tokens: list[int]) -> Node:
        """It takes the drafters back to where their text and this one part, as after a lost bet."""
        if (kept := common_length(self._read, tokens[:-1])) < len(self._read):
            for drafter in self._shared.drafters:
                drafter.admit(self._slot, self._slot, kept)
        self._read = tokens = list(tokens)
        sampler = _Further(self._sampler, len(tokens) - len(self._tokens))
        return Node(tokens[-1], self._slot, Sequence(tokens, self._prompt_length, self._max_length, sampler))
