"""How closely one form of a model predicts the next token as another does."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

_LEAST_REST = 1e-6
"""Below this, what a list of 32-bit probabilities leaves over is rounding."""


@dataclass(frozen=True)
class Fidelity:
    positions: int
    same_top_token: float
    """The share of positions at which both find the same token likeliest."""
    kl: float
    """The mean of KL(reference, variant) over the positions, in nats."""
    kl_top_tokens: int | None = None
    """If a side listed only this many tokens, all others count as one, so `kl` is a lower bound."""


def fidelity(pairs: Iterable[tuple[Any, Any]]) -> Fidelity:
    """Each pair is the reference's and the variant's log-probabilities at one position, by token.

    They are arrays, with NaN for a token that was not listed. There must be at least one pair.
    """
    import numpy as np

    same, divergences, lengths = 0, [], []
    for rows in pairs:
        # One vocabulary may be padded to a rounder size than the other.
        shared = min(map(len, rows))
        p, q = (np.asarray(row[:shared], np.float64) for row in rows)
        same += int(np.nanargmax(p) == np.nanargmax(q))
        listed = ~(np.isnan(p) | np.isnan(q))
        lengths += [count for row in (p, q) if (count := int((~np.isnan(row)).sum())) < shared]
        p, q = p[listed], q[listed]
        if not listed.all():
            p, q = (np.append(row, np.log(max(1 - np.exp(row).sum(), _LEAST_REST))) for row in (p, q))
        possible = np.isfinite(p)
        divergences.append(max(float(np.exp(p[possible]) @ (p[possible] - q[possible])), 0.0))
    count = len(divergences)
    return Fidelity(count, same / count, sum(divergences) / count, min(lengths, default=None))
