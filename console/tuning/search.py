"""Fits and chooses on one part of the questions, and reports on the other."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from console.analysis.curves import Ranking, chance_of_luck, lead_over_random, recovery
from console.analysis.outcome_matrix import OutcomeMatrix, Vector
from console.config.routers import Reads
from console.config.tuning import TuneOptions
from console.pairs import Pair
from console.routers.base import RouterInput
from console.routers.random import RandomRouter
from console.text import counted
from console.tuning.candidates import (
    Candidate,
    Classified,
    candidates,
    has_logprobs,
    has_replies,
    mostly_tool_calls,
)
from console.tuning.conversations import Asked, design_effect, groups_of
from console.tuning.report import FEWEST_QUESTIONS, Policy, RouterFigures, TuningReport
from console.tuning.splitting import split
from console.tuning.thresholds import choose_threshold, meets
from console.tuning.verdict import Evidence, judge, too_few, too_many_failed

_NO_LOGPROBS = (
    "not every edge answer has log-probabilities. If the server gives them, --set router.name=cascade "
    "generates those answers again."
)
_TOOL_CALLS = "it cannot judge a tool call, and too few of the edge's replies are anything else."


def tune(
    pairs: list[Pair],
    asked: TuneOptions,
    classified: Classified | None = None,
    on_router: Callable[[str], object] = lambda name: None,
) -> TuningReport:
    if asked.left_out_failed and (finding := too_many_failed(asked.left_out, len(pairs))):
        return TuningReport(*finding, asked.target, 0, 0)
    groups = _groups(pairs)
    fit_on, held_out = split(groups, asked.train_size or len(pairs) // 2, asked.seed)
    different = [len({groups[place] for place in part}) for part in (fit_on, held_out)]
    if min(different) < FEWEST_QUESTIONS:
        return TuningReport(*too_few(*different), asked.target, len(fit_on), len(held_out))
    search = RouterSearch(
        [pairs[place] for place in fit_on],
        [pairs[place] for place in held_out],
        asked,
        [groups[place] for place in fit_on + held_out],
    )
    tried = []
    for candidate in search.candidates(classified or []):
        on_router(candidate.name)
        tried.append((candidate, search.figures(candidate)))
    tuned = search.decide([candidate for candidate, _ in tried])
    left_out = f" Left out, for lack of both answers: {counted(asked.left_out, 'question')}."
    return replace(
        tuned,
        sentence=tuned.sentence + (left_out if asked.left_out else ""),
        routers=[figures for _, figures in tried] + search.baselines(),
        skipped=search.skipped(),
        simulated=asked.what_if.described,
        simulates_cost=bool(asked.what_if.prices),
        simulates_latency=asked.what_if.changes_latency,
        tokens_estimated=any(attempt.estimated for pair in pairs for attempt in pair.attempts.values()),
    )


class RouterSearch:
    def __init__(
        self, fit_on: list[Pair], held_out: list[Pair], asked: TuneOptions, groups: list[str] | None = None
    ) -> None:
        """`groups` are those of `fit_on` and then `held_out`, if they have been worked out already."""
        self._fit_on, self._held_out, self._asked = fit_on, held_out, asked
        self._fitting, self._judging, self._everything = (
            OutcomeMatrix.of(part, asked.prices, asked.what_if)
            for part in (fit_on, held_out, fit_on + held_out)
        )
        groups = groups or _groups(fit_on + held_out)
        self._fit_groups = groups[: len(fit_on)]
        self._groups = np.unique(groups[len(fit_on) :], return_inverse=True)[1]
        self._fit_effect = self._whole_effect = 1.0
        if any(pair.conversation or pair.session for pair in fit_on + held_out):
            self._fit_effect = design_effect(self._fitting.gains, self._fit_groups)
            self._whole_effect = design_effect(self._everything.gains, groups)

    def candidates(self, classified: Classified) -> Iterator[Candidate]:
        return candidates(
            self._fit_on,
            self._held_out,
            self._fitting.gains,
            self._fit_groups,
            self._asked.models,
            classified,
        )

    def figures(self, candidate: Candidate) -> RouterFigures:
        return self._figures(candidate.name, candidate.reads, candidate.held_out_scores, candidate.score_s)

    def baselines(self) -> list[RouterFigures]:
        """Equal scores give what random routing expects, free of the luck of one draw."""
        gains = self._judging.gains
        random = self._figures("random", "question", gains * 0, None)
        return [random, self._figures("oracle", "gold", gains, None)]

    def _figures(self, name: str, reads: Reads, scores: Vector, score_s: float | None) -> RouterFigures:
        ranking, matrix = Ranking(scores), self._judging.behind(reads == "answer", score_s or 0.0)
        found = recovery(ranking, matrix.gains, self._groups)
        return RouterFigures(
            **vars(found), name=name, reads=reads, score_s=score_s, curve=ranking.curve(matrix)
        )

    def decide(self, tried: list[Candidate]) -> TuningReport:
        target, count = self._asked.target, len(self._held_out)
        winner, best, fit_share = self._best(tried)
        p_value = chance_of_luck(winner.held_out_scores, self._judging.gains, self._groups) if winner else 1.0
        random = self._at_random()
        edge, cloud = (
            self._policy(name, {"name": name}, self._judging, np.full(count, share))
            for name, share in (("edge-only", 0.0), ("cloud-only", 1.0))
        )
        verdict, sentence = judge(
            Evidence(
                target, self._everything, count, best, fit_share, p_value, random, edge, self._whole_effect
            )
        )
        policies = {"route": best, "no-better-than-random": random, "edge-only": edge, "cloud-only": cloud}
        fitted = winner.fitted if winner and verdict == "route" else None
        return TuningReport(
            *(verdict, sentence, target, len(self._fit_on), count),
            policy=policies.get(verdict),
            best=winner.name if winner else None,
            p_value=p_value if winner else None,
            edge=self._judging.point(np.zeros(count)),
            cloud=self._judging.point(np.ones(count)),
            fitted=fitted.model_dump(mode="json") if fitted else None,
        )

    def _best(self, tried: list[Candidate]) -> tuple[Candidate | None, Policy | None, float]:
        """By its whole curve on the fitting part, which is steadier than any one point of it."""
        gains, target = self._fitting.gains, self._asked.target
        for one in sorted(tried, key=lambda one: -round(lead_over_random(one.fit_scores, gains), 9)):
            edge_first = one.reads == "answer"
            if chosen := choose_threshold(
                self._fitting.behind(edge_first), one.fit_scores, target, self._fit_effect
            ):
                matrix, settings = self._judging.behind(edge_first, one.score_s), {"threshold": chosen[0]}
                to_cloud = (one.held_out_scores >= chosen[0]).astype(float)
                return one, self._policy(one.name, one.settings | settings, matrix, to_cloud), chosen[1]
        return None, None, 0.0

    def _at_random(self) -> Policy | None:
        if not (chosen := choose_threshold(self._fitting, None, self._asked.target, self._fit_effect)):
            return None
        inputs = (RouterInput(pair.question, conversation=pair.conversation) for pair in self._held_out)
        scores = np.array([RandomRouter(0).score(one) for one in inputs])
        settings = {"name": "random", "threshold": chosen[0]}
        return self._policy("random", settings, self._judging, (scores >= chosen[0]).astype(float))

    def _policy(self, name: str, settings: dict[str, Any], matrix: OutcomeMatrix, to_cloud: Vector) -> Policy:
        point = matrix.point(to_cloud)
        met, threshold = meets(point, self._asked.target), settings.get("threshold")
        return Policy(**vars(point), name=name, threshold=threshold, router=settings, meets_target=met)

    def skipped(self) -> dict[str, str]:
        skipped = {"resource": "it reads the device, so recorded answers say nothing of it."}
        pairs, reading_replies = self._fit_on + self._held_out, ("cascade", "learned+answer")
        if not has_replies(pairs):
            return skipped | dict.fromkeys(reading_replies, "the edge's replies are not recorded.")
        if mostly_tool_calls(self._fit_on, self._held_out, self._fit_groups):
            return skipped | dict.fromkeys(reading_replies, _TOOL_CALLS)
        if not has_logprobs(pairs):
            return skipped | {"cascade": _NO_LOGPROBS}
        return skipped


def _groups(pairs: list[Pair]) -> list[str]:
    return groups_of([Asked(pair.question, pair.conversation, pair.session) for pair in pairs])
