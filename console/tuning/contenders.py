"""The routers that `tune` tries. Every question is scored by a fit that has not seen it."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from console.analysis.outcome_matrix import OutcomeMatrix, Vector
from console.config.routers import BertSettings, Reads
from console.pairs import Pair
from console.records import Side
from console.routers.base import UNSCORED, Router, RouterInput
from console.routers.bert import classified_text
from console.routers.cascade import CascadeRouter
from console.routers.learned import LearnedRouter
from console.store.scores import Scored
from console.tuning.bulk_scoring import priced, score_all
from console.tuning.fitting import Fitted, fit
from console.tuning.per_dollar import with_costs
from console.tuning.report import FEWEST_QUESTIONS
from console.tuning.splitting import split

_MOST_TIMED = 500
# More would take more memory, and would hardly change the router. The others still test it.
_MOST_FITTED = 25_000
_SCORED_AT_ONCE = 10_000
_NO_LOGPROBS = (
    "not every edge answer has log-probabilities. If the server gives them, --set router.name=cascade "
    "generates those answers again."
)
_TOOL_CALLS = "it cannot judge a tool call, and too few of the edge's replies are anything else."

Classified = list[tuple[BertSettings, dict[str, Scored]]]
"""Each classifier, with its score for each `classified_text`."""


@dataclass(frozen=True)
class Contender:
    name: str
    reads: Reads
    settings: dict[str, Any]
    fit_scores: Vector
    held_out_scores: Vector
    """It is empty where no question is set aside."""
    score_s: float
    fitted: LearnedRouter | None = None
    unpriced: "Contender | None" = None
    """If it ranks by gain for each dollar: the same fit, ranking by gain alone."""

    @property
    def by_gain(self) -> "Contender":
        """Skill is tested on this one. To send the cheap requests first would save money without any skill."""
        return self.unpriced or self

    @property
    def ways(self) -> list["Contender"]:
        """Those whose figures are reported."""
        return [self.unpriced, self] if self.unpriced else [self]


def contenders(
    fit_on: list[Pair],
    held_out: list[Pair],
    gains: Vector,
    groups: list[str],
    models: dict[Side, str],
    classified: Classified,
    seed: int = 0,
    bills: OutcomeMatrix | None = None,
) -> Iterator[Contender]:
    """`gains` and `groups` are those of `fit_on`. Those that need no edge answer come first, and so win a tie.

    With `bills`, also of `fit_on`, a learned router gives way to one that ranks by gain for each dollar, if any.
    """

    def learned(name: str, reads: Reads, with_logprobs: bool) -> Contender:
        places = _scored(fit_on, reads)
        inputs, own_groups = _inputs(fit_on, reads), [groups[i] for i in places]
        fitted = _cross_fitted(inputs, gains[places], own_groups, models, with_logprobs, seed)
        first = _for_all(fit_on, reads, fitted.scores)
        second = _for_all(held_out, reads, _in_bulk(fitted.router, _inputs(held_out, reads)))
        # The time is that of the code that will serve it, which scores one question at a time.
        _, seconds = _scores(fitted.router, inputs[:: math.ceil(len(inputs) / _MOST_TIMED)])
        plain = Contender(name, reads, {"name": "learned"}, first, second, seconds, fitted.router)
        router = bills and with_costs(fitted.router, inputs, fitted.scores, bills, places)
        return _per_dollar(plain, router, fit_on, held_out) if router else plain

    yield learned("learned", "question", with_logprobs=False)
    for number, (settings, scored) in enumerate(classified, start=1):
        first, second = (_classified(part, scored) for part in (fit_on, held_out))
        own = settings.model_dump(exclude_defaults=True, exclude={"threshold"})
        seconds = float(np.mean([one.seconds for one in scored.values()]))
        name = "bert" if number == 1 else f"bert-{number}"
        yield Contender(
            name, "question", {"name": "bert", "model": settings.model} | own, first, second, seconds
        )
    if not has_replies(fit_on + held_out) or mostly_tool_calls(fit_on, held_out, groups):
        return
    with_logprobs = has_logprobs(fit_on + held_out)
    for confidence in ("mean", "least") if with_logprobs else ():
        router, name = CascadeRouter(confidence), "cascade" if confidence == "mean" else "cascade+least"
        (first, seconds), (second, _) = (
            _scores(router, _inputs(part, "answer")) for part in (fit_on, held_out)
        )
        first, second = _for_all(fit_on, "answer", first), _for_all(held_out, "answer", second)
        yield Contender(name, "answer", {"name": "cascade", "confidence": confidence}, first, second, seconds)
    yield learned("learned+answer", "answer", with_logprobs)


def _classified(pairs: list[Pair], scored: dict[str, Scored]) -> Vector:
    texts = (classified_text(one.question, one.conversation) for one in _inputs(pairs, "question"))
    return _for_all(pairs, "question", np.array([scored[text].score for text in texts]))


def _per_dollar(
    plain: Contender, router: LearnedRouter, fit_on: list[Pair], held_out: list[Pair]
) -> Contender:
    reads = plain.reads
    first, second = (
        _for_all(part, reads, priced(router, ranks[_scored(part, reads)], _inputs(part, reads)))
        for part, ranks in ((fit_on, plain.fit_scores), (held_out, plain.held_out_scores))
    )
    name = f"{plain.name}+cost"
    return replace(plain, name=name, fit_scores=first, held_out_scores=second, fitted=router, unpriced=plain)


def _cross_fitted(
    inputs: list[RouterInput],
    gains: Vector,
    groups: list[str],
    models: dict[Side, str],
    with_logprobs: bool,
    seed: int,
) -> Fitted:
    used, others = split(groups, _MOST_FITTED, seed)
    fitted = fit(
        [inputs[i] for i in used], gains[used], [groups[i] for i in used], models, with_logprobs, seed
    )
    scores = np.empty(len(inputs))
    scores[used], scores[others] = fitted.scores, _in_bulk(fitted.router, [inputs[i] for i in others])
    return Fitted(fitted.router, scores)


def _in_bulk(router: LearnedRouter, inputs: list[RouterInput]) -> Vector:
    """A part at a time, so that the counts of their terms take little memory."""
    starts = range(0, len(inputs), _SCORED_AT_ONCE)
    return np.concatenate([[], *(score_all(router, inputs[at : at + _SCORED_AT_ONCE]) for at in starts)])


def why_skipped(fit_on: list[Pair], held_out: list[Pair], groups: list[str]) -> dict[str, str]:
    """The routers that cannot be tried on these questions, each with the reason."""
    skipped = {"resource": "it reads the device, so recorded answers say nothing of it."}
    pairs, reading_replies = fit_on + held_out, ("cascade", "learned+answer")
    if not has_replies(pairs):
        return skipped | dict.fromkeys(reading_replies, "the edge's replies are not recorded.")
    if mostly_tool_calls(fit_on, held_out, groups):
        return skipped | dict.fromkeys(reading_replies, _TOOL_CALLS)
    if not has_logprobs(pairs):
        return skipped | {"cascade": _NO_LOGPROBS}
    return skipped


def has_replies(pairs: list[Pair]) -> bool:
    return all(pair.reply for pair in pairs if pair.decidable)


def has_logprobs(pairs: list[Pair]) -> bool:
    replies = (pair.reply for pair in pairs if pair.decidable)
    return all(reply and (reply.logprobs is not None or reply.calls_tools) for reply in replies)


def mostly_tool_calls(fit_on: list[Pair], held_out: list[Pair], groups: list[str]) -> bool:
    """Whether the edge's tool calls leave a router too few replies to read. `groups` are those of `fit_on`."""
    readable = {groups[place] for place in _scored(fit_on, "answer")}
    none_to_test_on = bool(held_out) and not _scored(held_out, "answer")
    decidable = {groups[place] for place in _scored(fit_on, "question")}
    return len(readable) < min(len(decidable), FEWEST_QUESTIONS) or none_to_test_on


def _scored(pairs: list[Pair], reads: Reads) -> list[int]:
    """The places of those that such a router scores. A tool call stays on the edge without a score.

    No router reads any other, and that is what keeps the words of a private question out of a fitted one.
    """
    unread = (
        not pair.decidable or (reads == "answer" and pair.reply and pair.reply.calls_tools) for pair in pairs
    )
    return [place for place, skipped in enumerate(unread) if not skipped]


def _for_all(pairs: list[Pair], reads: Reads, scores: Vector) -> Vector:
    whole = np.full(len(pairs), UNSCORED)
    whole[_scored(pairs, reads)] = scores
    return whole


def _inputs(pairs: list[Pair], reads: Reads) -> list[RouterInput]:
    return [
        RouterInput(pair.question, pair.reply if reads == "answer" else None, conversation=pair.conversation)
        for pair in map(pairs.__getitem__, _scored(pairs, reads))
    ]


def _scores(router: Router, inputs: list[RouterInput]) -> tuple[Vector, float]:
    started = time.perf_counter()
    scores = np.array([router.score(one) for one in inputs])
    return scores, (time.perf_counter() - started) / max(len(inputs), 1)
