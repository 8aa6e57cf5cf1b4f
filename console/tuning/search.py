"""Tries each router on one edge and one cloud, and finds the best policy for them.

With no questions set aside, the figures are those of cross-fitting: each question is scored by a fit that left it
out. Otherwise the router and its threshold are chosen on one part, and reported on the other.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from console.analysis.curves import (
    Ranking,
    chance_of_luck,
    in_all_questions,
    lead_over_random,
    random_in_conversations,
    recovery,
)
from console.analysis.outcome_matrix import OutcomeMatrix, Point, Vector
from console.analysis.rule_columns import Mask
from console.analysis.rulings import as_served
from console.config.routers import Reads
from console.config.tuning import Target, TuneOptions
from console.pairs import Pair
from console.tuning.contenders import Classified, Contender, contenders, why_skipped
from console.tuning.conversations import Asked, design_effect, groups_of
from console.tuning.guarantee import kept_at_least
from console.tuning.per_dollar import random_accuracy_at_cost
from console.tuning.report import (
    BOUND_CONFIDENCE,
    ERROR_RATE,
    Policy,
    RouterFigures,
    RuleCounts,
    TuningReport,
)
from console.tuning.thresholds import choose_threshold, cloud_keeps_enough, meets
from console.tuning.verdict import Evidence, judge

# How much larger a sample is tried, to say how many questions would let a router keep a useful share.
_MULTIPLES = (1.5, 2, 3, 4, 6, 8, 12, 16, 24, 32)
_USEFUL_CLOUD_SHARE = 0.9
# A lead of fewer standard errors than this is no sign that more questions would show skill.
_FAINTEST_LEAD = 0.5


@dataclass(frozen=True)
class Choices:
    """How much there is to choose from, over all the candidates. The choices share every error rate."""

    candidates: int
    routers: int

    @property
    def policies(self) -> int:
        """Each candidate can also be routed at random, which covers either side alone."""
        return self.routers + self.candidates


@dataclass(frozen=True)
class _Part:
    """Some of the questions."""

    matrix: OutcomeMatrix
    groups: NDArray[np.intp]
    design_effect: float
    decidable: Mask | None
    """Where rules keep some from the router."""

    def evidence(self, scores: Vector) -> tuple[Vector, Vector, NDArray[np.intp]]:
        """The scores, gains and groups in which a router can show skill. What the rules add to it is none."""
        if (rows := self.decidable) is None:
            return scores, self.matrix.gains, self.groups
        return scores[rows], self.matrix.gains[rows], np.unique(self.groups[rows], return_inverse=True)[1]

    def unforced_share(self, to_cloud: Vector) -> float | None:
        return float(to_cloud[self.matrix.rules.free].mean()) if self.matrix.rules else None


@dataclass(frozen=True)
class _Option:
    """A router at its threshold, with its figures on the questions that set that threshold."""

    router: Contender
    threshold: float
    figures: Point
    luck: float
    lead: float
    """Over random routing, along its whole curve."""
    chosen_share: float
    """The cloud's, of the questions that no rule forces."""


def preference(figures: Point, target: Target, by_cost: bool = True) -> tuple[float, ...]:
    """The least is the best. Where costs are not known, the cloud share stands in for them."""
    cost = round(figures.cost_per_1000_usd or 0.0, 12) if by_cost else 0.0
    cheapness = cost, figures.cloud_share
    return cheapness if target.kind == "keep" else (-round(figures.accuracy or 0.0, 12), *cheapness)


class RouterSearch:
    def __init__(
        self,
        fit_on: list[Pair],
        held_out: list[Pair],
        asked: TuneOptions,
        groups: list[str] | None = None,
        best_cloud_right: Vector | None = None,
    ) -> None:
        """`groups` and `best_cloud_right` are those of `fit_on` and then `held_out`."""
        self._fit_on, self._held_out, self._asked = fit_on, held_out, asked
        pairs = fit_on + held_out
        groups = groups or groups_of([Asked(one.question, one.conversation, one.session) for one in pairs])
        self._fit_groups = groups[: len(fit_on)]

        def part(rows: slice) -> _Part:
            matrix = OutcomeMatrix.of(pairs[rows], asked.prices, asked.what_if)
            if best_cloud_right is not None:
                matrix = replace(matrix, best_cloud_right=best_cloud_right[rows])
            numbers = np.unique(groups[rows], return_inverse=True)[1]
            decidable = np.array([pair.decidable for pair in pairs[rows]]) if matrix.rules else None
            return _Part(matrix, numbers, design_effect(matrix.gains, groups[rows]), decidable)

        self._fitting = self._judging = self._everything = part(slice(None))
        if held_out:
            self._fitting, self._judging = part(slice(len(fit_on))), part(slice(len(fit_on), None))

    def candidates(self, classified: Classified) -> Iterator[Contender]:
        asked, gains = self._asked, self._fitting.matrix.gains
        bills = None if asked.target.kind == "max_cloud" else self._fitting.matrix
        return contenders(
            self._fit_on, self._held_out, gains, self._fit_groups, asked.models, classified, asked.seed, bills
        )

    def skipped(self) -> dict[str, str]:
        return why_skipped(self._fit_on, self._held_out, self._fit_groups)

    def figures(self, candidate: Contender) -> RouterFigures:
        return self._figures(candidate.name, candidate.reads, self._judged(candidate), candidate.score_s)

    def baselines(self) -> list[RouterFigures]:
        """Equal scores give what random routing expects, free of the luck of one draw."""
        matrix = self._judging.matrix
        gains = matrix.ranked(matrix.gains)
        if matrix.rules and matrix.rules.holds_turns:
            found, curve = random_in_conversations(matrix)
            random = RouterFigures(**vars(found), name="random", reads="question", score_s=None, curve=curve)
        else:
            random = self._figures("random", "question", gains * 0, None)
        return [random, self._figures("oracle", "gold", gains, None)]

    def _served(self, router: Contender) -> tuple[Vector, Vector]:
        """The scores that the routes follow under the rules: of those to fit on, and of those held out."""
        if not self._everything.matrix.rules:
            return router.fit_scores, router.held_out_scores
        own = np.concatenate([router.fit_scores, router.held_out_scores])
        scores = as_served(own, self._fit_on + self._held_out)
        return scores[: len(self._fit_on)], scores[len(self._fit_on) :]

    def _judged(self, router: Contender) -> Vector:
        fitted_on, held_out = self._served(router)
        return held_out if self._held_out else fitted_on

    def _figures(self, name: str, reads: Reads, scores: Vector, score_s: float | None) -> RouterFigures:
        ranking, matrix = Ranking(scores), self._judging.matrix.behind(reads == "answer", score_s or 0.0)
        found = in_all_questions(recovery(ranking, matrix.gains, self._judging.groups), matrix)
        return RouterFigures(
            **vars(found), name=name, reads=reads, score_s=score_s, curve=ranking.curve(matrix)
        )

    def decide(self, tried: list[Contender], choices: Choices | None = None) -> TuningReport:
        choices = choices or Choices(1, len(tried))
        target, count = self._asked.target, len(self._judging.groups)
        winner = self._best(tried, choices)
        luck, tests = self._luck(winner, choices) if winner else (1.0, 1)
        evidence = Evidence(
            target,
            self._everything.matrix,
            count,
            best=self._routed(winner, choices) if winner else None,
            fit_share=winner.chosen_share if winner else 0.0,
            p_value=min(luck * tests, 1.0),
            random=self._at_random(choices),
            edge=self._edge_alone(choices),
            design_effect=self._everything.design_effect,
            candidates=choices.candidates,
            edge_at_least=self._at_least(self._everything, np.zeros(len(self._everything.groups)), choices),
        )
        verdict, sentence = judge(evidence)
        cloud = self._cloud_alone(choices)
        policies = {"route": evidence.best, "no-better-than-random": evidence.random}
        policies |= {"edge-only": evidence.edge, "cloud-only": cloud}
        fitted = winner.router.fitted if winner and verdict == "route" else None
        may_need_more = winner and verdict in ("no-better-than-random", "cloud-only")
        return TuningReport(
            *(verdict, sentence, target, len(self._fit_on), count),
            policy=policies.get(verdict),
            best=winner.router.name if winner else None,
            p_value=evidence.p_value if winner else None,
            edge=self._judging.matrix.point(np.zeros(count)),
            cloud=self._judging.matrix.point(np.ones(count)),
            fitted=fitted.model_dump(mode="json") if fitted else None,
            cross_fitted=not self._held_out,
            questions_needed=self._needed(winner, luck, tests, choices) if winner and may_need_more else None,
            rules=RuleCounts.of(self._fit_on + self._held_out),
            edge_is_free=self._judging.matrix.edge_is_free,
        )

    def _best(self, tried: list[Contender], choices: Choices) -> _Option | None:
        """Of those that show skill, the best that is fast enough. If none does, the nearest to it."""
        options = [option for one in tried if (option := self._option(one, choices))]
        if not (skilled := [one for one in options if one.luck * choices.routers <= ERROR_RATE]):
            return min(options, key=lambda one: one.luck, default=None)
        limits, target = self._asked.limits, self._asked.target
        fast = [one for one in skilled if not limits.too_slow(one.figures.latency_p95_s)] or skilled
        # Waiting for the edge's whole answer delays every reply, so a lucky threshold does not justify it.
        to_beat = max((one.lead for one in fast if one.router.reads != "answer"), default=-1.0)
        worthwhile = [one for one in fast if one.router.reads != "answer" or one.lead > to_beat]
        return min(worthwhile, key=lambda one: preference(one.figures, target))

    def _option(self, router: Contender, choices: Choices) -> _Option | None:
        part, scores = self._fitting, self._served(router)[0]
        matrix = part.matrix.behind(router.reads == "answer", router.score_s)
        chosen = choose_threshold(matrix, scores, self._asked.target, part.design_effect, choices.policies)
        if chosen is None:
            return None
        ranks, gains, groups = part.evidence(router.by_gain.fit_scores)
        luck = chance_of_luck(ranks, gains, groups, bool(router.fitted), choices.routers)
        threshold, cloud_share = chosen
        # A share of 0 is the edge alone, though a score of exactly 1 would reach its threshold.
        figures = matrix.point(((scores >= threshold) & (cloud_share > 0)).astype(float))
        return _Option(
            router, threshold, figures, luck, round(lead_over_random(ranks, gains), 9), cloud_share
        )

    def _luck(self, winner: _Option, choices: Choices) -> tuple[float, int]:
        """Its chance, and the number of such tests. Held-out questions test one for each candidate."""
        if not self._held_out:
            return winner.luck, choices.routers
        evidence = self._judging.evidence(winner.router.by_gain.held_out_scores)
        return chance_of_luck(*evidence, False, choices.candidates), choices.candidates

    def _needed(self, winner: _Option, luck: float, tests: int, choices: Choices) -> int | None:
        """With this many, the same lead would pass its test, and a useful share would meet the target."""
        lead, bar = (-NormalDist().inv_cdf(min(chance, 0.5)) for chance in (luck, ERROR_RATE / tests))
        if lead < _FAINTEST_LEAD:
            return None
        scores = self._served(winner.router)[0]

        def is_useful(multiple: float) -> bool:
            part, target = self._fitting, self._asked.target
            effect = part.design_effect / multiple
            chosen = choose_threshold(part.matrix, scores, target, effect, choices.policies)
            return chosen is not None and chosen[1] <= _USEFUL_CLOUD_SHARE

        if lead >= bar and is_useful(1):
            return None  # Something other than the evidence stands in the way.
        enough = (
            multiple for multiple in _MULTIPLES if multiple >= (bar / lead) ** 2 and is_useful(multiple)
        )
        multiple = next(enough, None)
        return round(multiple * len(self._everything.groups)) if multiple else None

    def _routed(self, winner: _Option, choices: Choices) -> Policy:
        router, settings = winner.router, winner.router.settings | {"threshold": winner.threshold}
        matrix = self._judging.matrix.behind(router.reads == "answer", router.score_s)
        to_cloud = (self._judged(router) >= winner.threshold).astype(float)
        policy = self._policy(router.name, settings, matrix, to_cloud, choices)
        at_cost = random_accuracy_at_cost(self._judging.matrix, policy) if router.unpriced else None
        return replace(policy, random_accuracy_at_cost=at_cost)

    def _at_random(self, choices: Choices) -> Policy | None:
        part = self._fitting
        chosen = choose_threshold(part.matrix, None, self._asked.target, part.design_effect, choices.policies)
        return chosen and self._unrouted({"name": "random", "threshold": chosen[0]}, chosen[1], choices)

    def _edge_alone(self, choices: Choices) -> Policy:
        policy, rules = self._unrouted({"name": "edge-only"}, 0.0, choices), self._everything.matrix.rules
        if rules and rules.in_cloud.any():
            # `edge-only` has no cloud, so it would fail those requests. No draw reaches a threshold of 1.
            return replace(policy, router={"name": "random", "threshold": 1.0})
        return policy

    def _cloud_alone(self, choices: Choices) -> Policy:
        part, target = self._everything, self._asked.target
        policy = self._unrouted({"name": "cloud-only"}, 1.0, choices)
        if target.kind == "keep" and not cloud_keeps_enough(
            part.matrix, target, part.design_effect, choices.policies
        ):
            return replace(policy, meets_target=False)
        return policy

    def _unrouted(self, settings: dict[str, Any], cloud_share: float, choices: Choices) -> Policy:
        """A policy that reads nothing, with the figures that it can expect."""
        to_cloud = self._judging.matrix.at_random(cloud_share)
        return self._policy(settings["name"], settings, self._judging.matrix, to_cloud, choices)

    def _policy(
        self, name: str, settings: dict[str, Any], matrix: OutcomeMatrix, to_cloud: Vector, choices: Choices
    ) -> Policy:
        point = matrix.point(to_cloud)
        return Policy(
            **vars(point),
            name=name,
            threshold=settings.get("threshold"),
            router=settings,
            meets_target=meets(point, self._asked.target),
            kept_at_least=self._at_least(self._judging, to_cloud, choices),
            unforced_cloud_share=self._judging.unforced_share(to_cloud),
        )

    def _at_least(self, part: _Part, to_cloud: Vector, choices: Choices) -> float | None:
        miss_rate = (1 - (self._asked.target.confidence or BOUND_CONFIDENCE)) / choices.policies
        return kept_at_least(part.matrix, to_cloud, miss_rate, part.design_effect)
