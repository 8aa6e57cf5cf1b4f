"""Ridge regression with cross-validation, for every fold and penalty in one solve.

scikit-learn's `Ridge` solves each fold and penalty alone, on a copy of the fold's rows. That is fifty solves, and
on a large table it took most of the time and the memory.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import GroupKFold

from console.analysis.outcome_matrix import Vector

PENALTIES = (3.0, 6.0, 12.0, 24.0, 48.0)
_FOLDS = 10
_TOLERANCE = 1e-4
_MOST_ITERATIONS = 1000

Block = Any
"""Some of the columns, with a row for each question, as a dense or a sparse matrix of float32."""
Array = NDArray[np.float32]


def cross_validated(
    blocks: Sequence[Block], gains: Vector, groups: list[str], seed: int = 0
) -> tuple[list[Vector], Vector]:
    """Each block's weights under the penalty that predicts best, and its predictions for rows that it left out.

    The weights are the mean of the folds'. A fit on every row would be bolder than they are, and so would send
    more questions past a threshold that was chosen on their predictions.
    """
    kept = _kept_rows(groups, seed)
    # No intercept: a fold's mean is lower just when the rows that it left out gain more.
    targets = (gains[:, None] - gains @ kept / kept.sum(0)) * kept

    def gram(vectors: Array) -> Array:
        return np.asarray(sum(_gram(block, vectors) for block in blocks))

    # In the dual form the unknowns are a number for each row, so a fold is only a mask over the rows.
    duals = _solve(lambda vectors: gram(vectors) * kept, targets.astype(np.float32))
    predicted = np.array([gram(dual)[~kept] for dual in duals], dtype=float)
    best = int(((predicted - (gains - gains.mean())) ** 2).sum(1).argmin())
    return [(block.T @ duals[best]).mean(1, dtype=float) for block in blocks], predicted[best]


def _gram(block: Block, vectors: Array) -> Any:
    if isinstance(block, np.ndarray):
        # Not `@`, whose threads would spin through the whole solve, and whose rounding parts copies of a row.
        return np.einsum("rc,fc->rf", block, np.einsum("rc,rf->fc", block, vectors))
    return block @ (block.T @ vectors)


def _kept_rows(groups: list[str], seed: int) -> NDArray[np.bool_]:
    """(rows, folds). Each row is left out of exactly one fold, together with the rest of its group."""
    names, numbers = np.unique(groups, return_inverse=True)
    folds = GroupKFold(min(_FOLDS, len(names)), shuffle=True, random_state=seed % 2**32)
    kept = np.zeros((len(groups), folds.n_splits), dtype=bool)
    for fold, (rows, _) in enumerate(folds.split(numbers, groups=numbers)):
        kept[rows, fold] = True
    return kept


def _solve(gram: Callable[[Array], Array], targets: Array) -> Array:
    """(penalties, rows, folds): each x for which gram(x) + penalty * x = targets.

    It runs conjugate gradients for the least penalty. The residual under any other penalty is a multiple of that
    one's, so the others need no product with the matrix. The method is known as multi-shift CG.
    """
    shifts = np.array(PENALTIES, dtype=np.float32)[:, None, None] - PENALTIES[0]
    residual, directions = targets.copy(), np.stack([targets] * len(PENALTIES))
    solutions = np.zeros_like(directions)
    multiple = shrink = np.ones_like(shifts)
    squared = _dots(residual, residual)
    enough, carried = squared * _TOLERANCE**2, np.zeros_like(squared)
    for _ in range(_MOST_ITERATIONS):
        if not (unsolved := squared > enough).any():
            break
        product = gram(directions[0]) + PENALTIES[0] * directions[0]
        step = _ratio(squared, _dots(directions[0], product), unsolved)
        shrink = 1 / (1 + step * (shifts + carried * (1 - shrink)))
        solutions += step * shrink * directions
        residual -= step * product
        squared, previous = _dots(residual, residual), squared
        turn = _ratio(squared, previous, unsolved)
        multiple, carried = multiple * shrink, _ratio(turn, step, unsolved)
        directions *= turn * shrink**2
        directions += multiple * residual
    return solutions


def _dots(first: Array, second: Array) -> Array:
    """One for each fold."""
    return np.asarray(np.einsum("rf,rf->f", first, second, dtype=float), dtype=np.float32)


def _ratio(above: Array, below: Array, unsolved: NDArray[np.bool_]) -> Array:
    """Zero for the folds that are solved, which holds them still."""
    return np.asarray(np.divide(above, below, out=np.zeros_like(above), where=unsolved))
