"""Turns a fitted router into one that ranks requests by their gain for each dollar, where their costs differ."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import nnls

from console.analysis.outcome_matrix import OutcomeMatrix, Point, Vector
from console.analysis.rule_columns import CHANCES
from console.routers.base import RouterInput
from console.routers.learned import Costs, LearnedRouter
from console.routers.learning.sizes import sizes

# The standard deviation of the predicted costs, over their mean. Below it the bill was hardly lower when we
# measured it, and more requests left the edge.
_LEAST_SPREAD = 0.3


def with_costs(
    router: LearnedRouter,
    inputs: Sequence[RouterInput],
    scores: Vector,
    matrix: OutcomeMatrix,
    rows: list[int],
) -> LearnedRouter | None:
    """None if the costs are unknown or much alike. `inputs` and `scores` are those of `matrix`'s `rows`.

    Only sizes and costs decide that, never who was right. It is therefore no choice in which luck has a part.
    """
    edge_usd, cloud_usd = matrix.behind(router.reads == "answer").cost_usd
    added_usd = (cloud_usd - edge_usd)[rows]
    if not added_usd.mean() > 0:
        return None
    measured = np.array([sizes(one) for one in inputs], dtype=float)
    weights = nnls(measured, added_usd / added_usd.mean())[0]
    predicted = measured @ weights
    if predicted.std() < _LEAST_SPREAD * predicted.mean():
        return None
    costs = Costs(mean_gain=matrix.gains[rows].mean(), weights=weights.tolist(), quantiles=[0, 0])
    values = [costs.per_dollar(router.gain_at(score), one) for score, one in zip(scores, inputs, strict=True)]
    quantiles = np.quantile(values, np.linspace(0, 1, len(router.quantiles))).tolist()
    return router.model_copy(update={"format": 3, "costs": costs.model_copy(update={"quantiles": quantiles})})


def random_accuracy_at_cost(matrix: OutcomeMatrix, routed: Point) -> float | None:
    """What random routing gets for the same bill. A router that ranks by gain for each dollar must beat it."""
    count = len(matrix.gains)
    edge_usd, cloud_usd = (matrix.point(np.full(count, share)).cost_per_1000_usd for share in (0.0, 1.0))
    if edge_usd is None or cloud_usd is None or routed.cost_per_1000_usd is None:
        return None
    share = (routed.cost_per_1000_usd - edge_usd) / (cloud_usd - edge_usd) if cloud_usd > edge_usd else 1.0
    if matrix.rules and 0 < share < 1:
        bills = 1000 * matrix.rules.random_means(*matrix.cost_usd, CHANCES)
        share = float(np.interp(routed.cost_per_1000_usd, np.maximum.accumulate(bills), CHANCES))
    return matrix.point(matrix.at_random(min(max(share, 0.0), 1.0))).accuracy
