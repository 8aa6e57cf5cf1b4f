"""Commits a long write in short pieces, so that a run on the same store never waits long for the lock."""

import json
import time
from collections.abc import Iterator, Sequence

from console.store.database import Store

AMONG_IDS = "IN (SELECT value FROM json_each(?))"
"""A condition on a column, whose parameter is a list of ids in JSON."""

_STEP_ROWS = 100
_PIECE_S = 0.05
_SHORTEST_PAUSE_S = 0.01
_LONGEST_PAUSE_S = 0.11


def batches(ids: Sequence[int]) -> Iterator[str]:
    """As many ids at a time as one step should handle, in the form that `AMONG_IDS` takes."""
    for first in range(0, len(ids), _STEP_ROWS):
        yield json.dumps(list(ids[first : first + _STEP_ROWS]))


def write_in_pieces(store: Store, steps: Iterator[None]) -> None:
    """`steps` does the writing. It yields wherever the store is sound, and others may write at those points."""
    while True:
        with store.writing():
            started = time.monotonic()
            for _ in steps:
                if (held_s := time.monotonic() - started) >= _PIECE_S:
                    break
            else:
                return
        _make_way(held_s)


def _make_way(held_s: float) -> None:
    """SQLite has no queue for its lock, so the pause has to last until a waiting writer tries again.

    A writer sleeps between tries for up to about half as long as it has waited, and for 0.1 s at most.
    """
    time.sleep(min(_SHORTEST_PAUSE_S + held_s / 2, _LONGEST_PAUSE_S))
