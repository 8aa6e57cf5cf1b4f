"""Scores many questions with a fitted router at once. The scores are those that the router gives one by one."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist

from console.analysis.outcome_matrix import Vector
from console.records import EdgeReply
from console.routers.base import RouterInput
from console.routers.learned import (
    MOST_DEVIATIONS,
    SHAPE_GAMMA,
    LearnedRouter,
    ReplyModel,
    Scale,
    Shapes,
    Vocabulary,
)
from console.routers.learning.features import reply_signals, shape
from console.tuning.term_counts import TermCounts, in_parts
from console.tuning.turn_mix import TurnMix


def score_all(router: LearnedRouter, inputs: Sequence[RouterInput]) -> Vector:
    model = router.conversations
    turns = TurnMix(inputs if model else [RouterInput(one.question) for one in inputs])
    counts = TermCounts(turns.texts)
    gains = _term_gains(router.vocabulary, counts)
    gains += np.concatenate([_shape_gains(router.shapes, part) for part in in_parts(turns.texts)])
    if model and (context := turns.context()):
        terms = router.vocabulary.terms
        turns.weigh(
            counts.masses(list(terms), np.array([idf for idf, _ in terms.values()])), model.typical_mass
        )
        gains = turns.mixed(gains)
        for part, vocabulary in model.context.items():
            gains += _term_gains(vocabulary, TermCounts(context[part]))
    del counts
    if router.reply:
        replies = [(asked, one.reply) for asked, one in zip(turns.asked, inputs, strict=True) if one.reply]
        gains += _term_gains(router.reply.vocabulary, TermCounts([reply.text for _, reply in replies]))
        gains += np.concatenate([_signal_gains(router.reply, part) for part in in_parts(replies)])
    return priced(router, np.array([router.rank(gain) for gain in gains.tolist()]), inputs)


def priced(router: LearnedRouter, ranks: Vector, inputs: Sequence[RouterInput]) -> Vector:
    return np.array([router.priced(rank, one) for rank, one in zip(ranks.tolist(), inputs, strict=True)])


def standard(scale: Scale, rows: Vector) -> Vector:
    """`Scale.standard`, for each row."""
    return np.asarray(np.clip((rows - scale.means) / scale.deviations, -MOST_DEVIATIONS, MOST_DEVIATIONS))


def _term_gains(vocabulary: Vocabulary, counts: TermCounts) -> Vector:
    idf, weights = np.array(list(vocabulary.terms.values())).T
    return np.concatenate([part @ weights for part in counts.strengths(list(vocabulary.terms), idf)])


def _shape_gains(shapes: Shapes, questions: Sequence[str]) -> Vector:
    points = standard(shapes.scale, np.array([shape(question) for question in questions]))
    nearness = np.exp(-SHAPE_GAMMA * cdist(points, shapes.landmarks, "sqeuclidean"))
    return shapes.offset + _weighted(nearness, shapes.weights)


def _signal_gains(model: ReplyModel, replies: Sequence[tuple[str, EdgeReply]]) -> Vector:
    signals = [reply_signals(asked, reply, model.with_logprobs) for asked, reply in replies]
    return _weighted(standard(model.scale, np.array(signals)), model.weights)


def _weighted(rows: Vector, weights: list[float]) -> Vector:
    # Not a matrix product, whose rounding depends on a row's place. Copies of a question must stay tied.
    return np.asarray((rows * weights).sum(1))
