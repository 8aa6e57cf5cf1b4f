"""Sums up a tuning set in the few figures that its policy carries, for `drift` to compare traffic with."""

import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from console.config.tuned_on import TunedLengths, TunedOn, TunedRouting, TunedScores
from console.drift.observation import Groups, Observation, compared_scores, independent, observe
from console.drift.wording import wording_of
from console.pairs import Pair
from console.routers.base import UNSCORED, RouterInput
from console.tuning.bulk_scoring import score_all
from console.tuning.contenders import Contender
from console.tuning.report import TuningReport

# With more, the figures would be surer than any difference that matters needs them to be.
_MOST_MEASURED = 3000
_STEPS = 20
_FEWEST_GROUPS = 10


def tuned_on(
    report: TuningReport, pairs: list[Pair], groups: list[str], tried: list[Contender]
) -> dict[str, Any] | None:
    """The policy's section, less what only its file can add. The pairs that were held out come last."""
    if (policy := report.policy) is None:
        return None
    router = next((one for one in tried if one.name == policy.name), None)
    scores = (
        np.concatenate([router.fit_scores, router.held_out_scores]) if router else [UNSCORED] * len(pairs)
    )
    numbers = np.unique(groups, return_inverse=True)[1]
    places = sorted(random.Random(0).sample(range(len(pairs)), min(len(pairs), _MOST_MEASURED)))
    sample, observations = [pairs[at] for at in places], [_observed(pairs[at], scores[at]) for at in places]
    routing = TunedRouting(
        key="",
        threshold=policy.router.get("threshold"),
        independent=round(independent(numbers[-report.held_out_questions :]), 1),
        cloud_share=round(policy.cloud_share, 4),
        scores=_scores(router, sample, observations, numbers[places]) if router else None,
    )
    figures = TunedOn(requests=len(pairs), **_of_the_text(observations, numbers[places]), routing=routing)
    return figures.model_dump(mode="json", exclude_defaults=True)


def _observed(pair: Pair, score: float) -> Observation:
    own = None if score == UNSCORED else float(score)
    return observe(pair.question, pair.conversation, pair.session, pair.forced == "edge", own, None)


def _of_the_text(observations: list[Observation], groups: Groups) -> dict[str, Any]:
    places = [place for place, one in enumerate(observations) if one.sketch is not None]
    if len(set(groups[places])) < _FEWEST_GROUPS:
        return {}
    characters = _quantiles([observations[place].characters or 0 for place in places])
    return {
        "lengths": TunedLengths(independent=round(independent(groups[places]), 1), characters=characters),
        "wording": wording_of(np.array([observations[place].sketch for place in places]), groups[places]),
    }


def _scores(
    router: Contender, pairs: list[Pair], observations: list[Observation], groups: Groups
) -> TunedScores | None:
    sticky = any(pair.ruling and pair.ruling.turn is not None for pair in pairs)
    places = compared_scores(observations, sticky)
    if len(set(groups[places])) < _FEWEST_GROUPS:
        return None
    inputs = [
        RouterInput(pairs[at].question, pairs[at].reply, conversation=pairs[at].conversation) for at in places
    ]
    return TunedScores(
        independent=round(independent(groups[places]), 1),
        unseen=_quantiles([observations[place].score or 0.0 for place in places]),
        seen=_quantiles(score_all(router.fitted, inputs).tolist()) if router.fitted else None,
        scored=round(sum(one.score is not None for one in observations) / len(observations), 4),
        first_turns_only=sticky,
    )


def _quantiles(values: Sequence[float]) -> tuple[float, ...]:
    found = np.quantile(values, np.linspace(0, 1, _STEPS + 1), method="inverted_cdf")
    return tuple(found.round(3).tolist())
