"""Fits the learned router: ridge regression of the cloud's gain on what a router may read."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold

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
from console.routers.learning.features import reply_signals, shape, terms

Vector = NDArray[np.float64]

_PENALTIES = (3.0, 6.0, 12.0, 24.0, 48.0)
_FOLDS = 10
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
    weights, left_out = _ridge(sparse.hstack(blocks, format="csr"), gains, groups)
    parts = np.split(weights, np.cumsum([block.shape[1] for block in blocks]))
    router = LearnedRouter(
        format=1,
        models=models,
        quantiles=np.quantile(left_out, np.linspace(0, 1, _QUANTILES)).tolist(),
        vocabulary=asked.saved(parts[0]),
        shapes=shapes.saved(parts[1]),
        reply=replies.saved(parts[2], parts[3]) if replies else None,
        fitted_on=sorted(set(map(seen_key, questions))),
    )
    return Fitted(router, np.array([router.rank(gain) for gain in left_out]))


def _ridge(columns: Any, gains: Vector, groups: list[str]) -> tuple[Vector, Vector]:
    """The weights under the penalty that predicts best, and its predictions for rows that it left out.

    The weights are the mean of the folds'. A fit on every row would be bolder than they are, and so would send
    more questions past a threshold that was chosen on their predictions.
    """
    # No intercept: a fold's mean is lower just when the rows that it left out gain more.
    model = Ridge(np.array(_PENALTIES), fit_intercept=False, solver="sparse_cg", tol=1e-4)
    folds = GroupKFold(min(_FOLDS, len(set(groups))), shuffle=True, random_state=0)
    predicted = np.zeros((len(gains), len(_PENALTIES)))
    weights = np.zeros((len(_PENALTIES), columns.shape[1]))
    for kept, left in folds.split(gains, groups=groups):
        model.fit(columns[kept], np.tile((gains[kept] - gains[kept].mean())[:, None], len(_PENALTIES)))
        predicted[left] = columns[left] @ model.coef_.T
        weights += model.coef_ / folds.n_splits
    best = int(((predicted - (gains - gains.mean())[:, None]) ** 2).sum(0).argmin())
    return weights[best], predicted[:, best]


class _Terms:
    def __init__(self, texts: list[str]) -> None:
        split = [terms(text) for text in texts]
        held_by = Counter(term for one in split for term in set(one))
        repeated = sorted((-count, term) for term, count in held_by.items() if count > 1)
        # The vectorizer needs a term, even where no two texts share one.
        self._names = [term for _, term in repeated[:_MOST_TERMS]] or [""]
        self._vectorizer = TfidfVectorizer(analyzer=list, vocabulary=self._names, sublinear_tf=True)
        self.columns = self._vectorizer.fit_transform(split)

    def saved(self, weights: Vector) -> Vocabulary:
        values = zip(self._vectorizer.idf_.round(5).tolist(), weights.round(8).tolist(), strict=True)
        return Vocabulary(terms=dict(zip(self._names, values, strict=True)))


class _Shapes:
    def __init__(self, questions: list[str]) -> None:
        self._scale, points = _standardised([shape(question) for question in questions])
        self._kernel = Nystroem(gamma=SHAPE_GAMMA, n_components=min(_LANDMARKS, len(points)), random_state=0)
        near = self._kernel.fit_transform(points) * _SHAPE_WEIGHT
        self._means = near.mean(0)
        self.columns = sparse.csr_matrix(near - self._means)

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
        self.columns = sparse.csr_matrix(signals * _SIGNAL_WEIGHT)

    def saved(self, term_weights: Vector, weights: Vector) -> ReplyModel:
        return ReplyModel(
            vocabulary=self.terms.saved(term_weights),
            with_logprobs=self._with_logprobs,
            scale=self._scale,
            weights=(weights * _SIGNAL_WEIGHT).tolist(),
        )


def _standardised(rows: list[list[float]]) -> tuple[Scale, Vector]:
    deviations = np.std(rows, axis=0)
    scale = Scale(
        means=np.mean(rows, axis=0).tolist(), deviations=np.where(deviations > 1e-9, deviations, 1).tolist()
    )
    return scale, np.array([scale.standard(row) for row in rows])
