"""Fits the learned router: ridge regression of the cloud's gain on what a router may read."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.kernel_approximation import Nystroem

from console.records import Side
from console.routers.base import RouterInput
from console.routers.learned import (
    SHAPE_GAMMA,
    LearnedRouter,
    ReplyModel,
    Scale,
    Shapes,
    Vocabulary,
    seen_key,
)
from console.routers.learning.features import reply_signals, shape
from console.tuning.bulk_scoring import standard
from console.tuning.ridge import cross_validated
from console.tuning.term_counts import TermCounts, in_parts

Vector = NDArray[np.float64]

_MOST_TERMS = 50_000
_LANDMARKS = 96
_QUANTILES = 201
# One penalty serves all the columns, so these say how far each kind is trusted beside a row of terms.
_SHAPE_WEIGHT = 0.55
_SIGNAL_WEIGHT = 0.15


@dataclass(frozen=True)
class Fitted:
    router: LearnedRouter
    scores: Vector
    """Of its own questions, each by a fit that left it out. A threshold can be chosen on these."""


def fit(
    clues: list[RouterInput], gains: Vector, groups: list[str], models: dict[Side, str], with_logprobs: bool
) -> Fitted:
    """It reads the edge's answer if the clues hold it. Questions of one group never score each other."""
    questions = [one.question for one in clues]
    asked, shapes = _Terms(questions), _Shapes(questions)
    replies = _Replies(clues, with_logprobs) if clues[0].reply else None
    blocks = [asked.columns, shapes.columns, *([replies.terms.columns, replies.columns] if replies else [])]
    parts, left_out = cross_validated(blocks, gains, groups)
    router = LearnedRouter(
        format=1,
        models=models,
        quantiles=np.quantile(left_out, np.linspace(0, 1, _QUANTILES)).tolist(),
        vocabulary=asked.saved(parts[0]),
        shapes=shapes.saved(parts[1]),
        reply=replies.saved(parts[2], parts[3]) if replies else None,
        fitted_on=sorted(set(map(seen_key, questions))),
    )
    return Fitted(router, np.array([router.rank(gain) for gain in left_out.tolist()]))


class _Terms:
    def __init__(self, texts: list[str]) -> None:
        counts = TermCounts(texts)
        # A matrix needs a column, even where no two texts share a term.
        held_by = counts.commonest(_MOST_TERMS) or {"": 0}
        self._names = list(held_by)
        self._idf = 1 + np.log((1 + len(texts)) / (1 + np.array(list(held_by.values()))))
        parts = [part.astype(np.float32) for part in counts.strengths(self._names, self._idf)]
        del counts  # Joining the parts is when memory peaks.
        self.columns = sparse.vstack(parts, format="csr")

    def saved(self, weights: Vector) -> Vocabulary:
        values = zip(self._idf.round(5).tolist(), weights.round(8).tolist(), strict=True)
        return Vocabulary(terms=dict(zip(self._names, values, strict=True)))


class _Shapes:
    def __init__(self, questions: list[str]) -> None:
        self._scale, points = _standardised([shape(question) for question in questions])
        self._kernel = Nystroem(gamma=SHAPE_GAMMA, n_components=min(_LANDMARKS, len(points)), random_state=0)
        self._kernel.fit(points)
        self.columns = np.vstack(
            [self._kernel.transform(part) for part in in_parts(points)], dtype=np.float32
        )
        self.columns *= _SHAPE_WEIGHT
        self._means = self.columns.mean(0, dtype=float)
        self.columns -= self._means

    def saved(self, weights: Vector) -> Shapes:
        return Shapes(
            scale=self._scale,
            landmarks=self._kernel.components_.tolist(),
            weights=(self._kernel.normalization_.T @ weights * _SHAPE_WEIGHT).tolist(),
            offset=-float(self._means @ weights),
        )


class _Replies:
    def __init__(self, inputs: list[RouterInput], with_logprobs: bool) -> None:
        replies = [(one.question, one.reply) for one in inputs if one.reply]
        self._with_logprobs = with_logprobs
        self.terms = _Terms([reply.text for _, reply in replies])
        self._scale, signals = _standardised([reply_signals(*pair, self._with_logprobs) for pair in replies])
        self.columns = (signals * _SIGNAL_WEIGHT).astype(np.float32)

    def saved(self, term_weights: Vector, weights: Vector) -> ReplyModel:
        return ReplyModel(
            vocabulary=self.terms.saved(term_weights),
            with_logprobs=self._with_logprobs,
            scale=self._scale,
            weights=(weights * _SIGNAL_WEIGHT).tolist(),
        )


def _standardised(rows: list[list[float]]) -> tuple[Scale, Vector]:
    values = np.array(rows)
    deviations = values.std(0)
    scale = Scale(
        means=values.mean(0).tolist(), deviations=np.where(deviations > 1e-9, deviations, 1).tolist()
    )
    return scale, standard(scale, values)
