"""Compares two runs question by question, which tells them apart on far fewer questions than two intervals do."""

import math
from collections import Counter, defaultdict, deque
from dataclasses import dataclass

from console.analysis.statistics import Z_95

SIGNIFICANT = 0.05


@dataclass(frozen=True)
class Paired:
    """The field names are those of the JSON output."""

    questions: int
    """Those that both runs graded."""
    only_first_right: int
    only_second_right: int
    difference: float | None
    """The second's accuracy less the first's."""
    difference_ci: tuple[float, float] | None
    p_value: float | None
    """McNemar's test, two-sided."""


def paired(first: list[tuple[str, bool]], second: list[tuple[str, bool]]) -> Paired:
    """Each run is its questions' keys with whether it was right. Repeats of a question are paired in order."""
    waiting: dict[str, deque[bool]] = defaultdict(deque)
    for key, right in first:
        waiting[key].append(right)
    cells = Counter((waiting[key].popleft(), right) for key, right in second if waiting[key])
    count, lost, won = cells.total(), cells[True, False], cells[False, True]
    if not count:
        return Paired(0, 0, 0, None, None, None)
    return Paired(count, lost, won, (won - lost) / count, _interval(lost, won, count), _mcnemar(lost, won))


def _interval(lost: int, won: int, count: int) -> tuple[float, float]:
    """Agresti and Min's: half a question more in each of the four cells, so that it holds for few."""
    total = count + 2
    half = Z_95 * math.sqrt(lost + won + 1 - (won - lost) ** 2 / total) / total
    return max((won - lost) / total - half, -1.0), min((won - lost) / total + half, 1.0)


def _mcnemar(lost: int, won: int) -> float:
    from scipy.stats import binomtest  # It takes over a second to import.

    return float(binomtest(lost, lost + won).pvalue) if lost + won else 1.0
