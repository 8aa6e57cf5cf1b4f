"""Fits the learned router: ridge regression of the cloud's gain on what a router may read."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.kernel_approximation import Nystroem

from console.records import EdgeReply, Side
from console.routers.base import RouterInput
from console.routers.learned import (
    SHAPE_GAMMA,
    ConversationModel,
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
from console.tuning.turn_mix import TurnMix

Vector = NDArray[np.float64]

_MOST_TERMS = 50_000
_LANDMARKS = 96
_QUANTILES = 201
# One penalty serves all the columns, so these say how far each kind is trusted beside a row of terms.
_SHAPE_WEIGHT = 0.55
_SIGNAL_WEIGHT = 0.15
_CONTEXT_WEIGHT = 0.5


@dataclass(frozen=True)
class Fitted:
    router: LearnedRouter
    scores: Vector
    """Of its own questions, each by a fit that left it out. A threshold can be chosen on these."""


def fit(
    clues: list[RouterInput],
    gains: Vector,
    groups: list[str],
    models: dict[Side, str],
    with_logprobs: bool,
    seed: int = 0,
) -> Fitted:
    """It reads the edge's answer if the clues hold it. Questions of one group never score each other."""
    turns = TurnMix(clues)
    asked, shapes = _Terms(turns.texts), _Shapes(turns.texts)
    turns.weigh(asked.masses, typical_mass := turns.typical(asked.masses))
    # What every request has in common, such as a single system prompt, tells nothing.
    varied = {part: texts for part, texts in turns.context().items() if len(set(texts)) > 1}
    context = {part: _Terms(texts, _CONTEXT_WEIGHT) for part, texts in varied.items()}
    answered = [(text, one.reply) for text, one in zip(turns.asked, clues, strict=True) if one.reply]
    replies = _Replies(answered, with_logprobs) if answered else None
    blocks = [
        turns.mixed(asked.columns),
        turns.mixed(shapes.columns),
        *(one.columns for one in context.values()),
    ]
    blocks += [replies.terms.columns, replies.columns] if replies else []
    parts, left_out = cross_validated(blocks, gains, groups, seed)
    vocabularies = {
        part: terms.saved(own) for (part, terms), own in zip(context.items(), parts[2:], strict=False)
    }
    router = LearnedRouter(
        format=2,
        models=models,
        quantiles=np.quantile(left_out, np.linspace(0, 1, _QUANTILES)).tolist(),
        vocabulary=asked.saved(parts[0]),
        shapes=shapes.saved(parts[1]),
        reply=replies.saved(parts[-2], parts[-1]) if replies else None,
        fitted_on=sorted({seen_key(one.question, one.conversation) for one in clues}),
        conversations=ConversationModel(typical_mass=typical_mass, context=vocabularies),
    )
    return Fitted(router, np.array([router.rank(gain) for gain in left_out.tolist()]))


class _Terms:
    def __init__(self, texts: list[str], trust: float = 1.0) -> None:
        counts, self._trust = TermCounts(texts), trust
        # A matrix needs a column, even where no two texts share a term.
        held_by = counts.commonest(_MOST_TERMS) or {"": 0}
        self._names = list(held_by)
        self._idf = 1 + np.log((1 + len(texts)) / (1 + np.array(list(held_by.values()))))
        self.masses = counts.masses(self._names, self._idf)
        parts = [part.astype(np.float32) * trust for part in counts.strengths(self._names, self._idf)]
        del counts  # Joining the parts is when memory peaks.
        self.columns = sparse.vstack(parts, format="csr")

    def saved(self, weights: Vector) -> Vocabulary:
        values = zip(self._idf.round(5).tolist(), (weights * self._trust).round(8).tolist(), strict=True)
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
    def __init__(self, replies: list[tuple[str, EdgeReply]], with_logprobs: bool) -> None:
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
