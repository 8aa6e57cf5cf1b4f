"""The routers that `tune` tries, each with its scores on both parts of the questions."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from console.analysis.outcome_matrix import Vector
from console.config.routers import BertSettings, Reads
from console.pairs import Pair
from console.records import Side
from console.routers.base import Router, RouterInput
from console.routers.cascade import CascadeRouter
from console.routers.learned import LearnedRouter
from console.store.scores import Scored
from console.tuning.bulk_scoring import score_all
from console.tuning.fitting import fit

_MOST_TIMED = 500

Classified = list[tuple[BertSettings, dict[str, Scored]]]
"""Each classifier, with its score for each question's text."""


@dataclass(frozen=True)
class Candidate:
    name: str
    reads: Reads
    settings: dict[str, Any]
    fit_scores: Vector
    held_out_scores: Vector
    score_s: float
    fitted: LearnedRouter | None = None


def candidates(
    fit_on: list[Pair],
    held_out: list[Pair],
    gains: Vector,
    groups: list[str],
    models: dict[Side, str],
    classified: Classified,
) -> Iterator[Candidate]:
    """`gains` and `groups` are those of `fit_on`. Those that need no edge answer come first, and so win a tie."""

    def learned(name: str, reads: Reads, with_logprobs: bool) -> Candidate:
        fitted = fit(_inputs(fit_on, reads), gains, groups, models, with_logprobs)
        inputs = _inputs(held_out, reads)
        scores = score_all(fitted.router, inputs)
        # The time is that of the code that will serve it, which scores one question at a time.
        _, seconds = _scores(fitted.router, inputs[:: math.ceil(len(inputs) / _MOST_TIMED)])
        return Candidate(name, reads, {"name": "learned"}, fitted.scores, scores, seconds, fitted.router)

    yield learned("learned", "question", with_logprobs=False)
    for number, (settings, scored) in enumerate(classified, start=1):
        first, second = (
            np.array([scored[pair.question].score for pair in part]) for part in (fit_on, held_out)
        )
        own = settings.model_dump(exclude_defaults=True, exclude={"threshold"})
        seconds = float(np.mean([one.seconds for one in scored.values()]))
        name = "bert" if number == 1 else f"bert-{number}"
        yield Candidate(
            name, "question", {"name": "bert", "model": settings.model} | own, first, second, seconds
        )
    with_logprobs = has_logprobs(fit_on + held_out)
    for confidence in ("mean", "least") if with_logprobs else ():
        router, name = CascadeRouter(confidence), "cascade" if confidence == "mean" else "cascade+least"
        (first, _), (second, seconds) = (
            _scores(router, _inputs(part, "answer")) for part in (fit_on, held_out)
        )
        yield Candidate(name, "answer", {"name": "cascade", "confidence": confidence}, first, second, seconds)
    if has_replies(fit_on + held_out):
        yield learned("learned+answer", "answer", with_logprobs)


def has_replies(pairs: list[Pair]) -> bool:
    return all(pair.reply for pair in pairs)


def has_logprobs(pairs: list[Pair]) -> bool:
    return all(pair.reply and pair.reply.logprobs is not None for pair in pairs)


def _inputs(pairs: list[Pair], reads: Reads) -> list[RouterInput]:
    return [RouterInput(pair.question, pair.reply if reads == "answer" else None) for pair in pairs]


def _scores(router: Router, inputs: list[RouterInput]) -> tuple[Vector, float]:
    started = time.perf_counter()
    return np.array([router.score(one) for one in inputs]), (time.perf_counter() - started) / len(inputs)
