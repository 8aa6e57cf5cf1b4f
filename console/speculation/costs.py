"""What a pass costs on this device. Kernels step rather than scale with the tokens, so it is measured."""

import bisect
import itertools
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from console.engine.attention import Span, TreeRunner

_SIZES = (1, 2, 3, 4, 5, 6, 7, 9, 12, 16)
_LARGEST = 512
_ROUNDS = 3
_SHORT, _LONG = 16, 1024
_WIDE = 6
# No short case uses it, because a slot that changes length is moved, and that would be timed.
_LONG_SLOT = 4


@dataclass(frozen=True)
class PassCosts:
    sizes: list[int]
    seconds: list[float]
    """Of a pass over that many tokens, with next to no context."""
    context_s: float = 0.0
    """More for each token of a sequence's context."""
    pair_s: float = 0.0
    """More again for each pair of a new token and a token of its context."""
    ragged_s: float = 0.0
    """More for each further attention call, which sequences with drafts of different sizes need."""

    def curve(self, spans: list[Span]) -> Callable[[int], float]:
        """The seconds of a pass over the spans, by the drafted tokens that are added to them."""
        own, context = sum(len(span.tokens) for span in spans), sum(span.start for span in spans)

        def seconds(drafted: int) -> float:
            rows = own + drafted
            above = min(max(bisect.bisect_left(self.sizes, rows), 1), len(self.sizes) - 1)
            (few, many), (low, high) = self.sizes[above - 1 : above + 1], self.seconds[above - 1 : above + 1]
            return (
                low
                + (high - low) * (rows - few) / (many - few)
                + context * (self.context_s + self.pair_s * rows / len(spans))
                + self.ragged_s * min(2 * drafted, len(spans) - 1)
            )

        return seconds


def measure_costs(runner: TreeRunner, context_tokens: int | None, max_batch: int) -> PassCosts:
    """Leaves the cache empty. What it holds makes no difference to the time, so no context is computed."""
    long = max(min(_LONG, (context_tokens or _LONG) - _WIDE), _SHORT + 1)
    cases = [[_flat(0, _SHORT, size)] for size in _SIZES]
    cases += [[_flat(_LONG_SLOT, long, size)] for size in (1, _WIDE)]
    if max_batch > 1:
        cases.append([_flat(slot, _SHORT, 1 + slot % 2) for slot in range(4)])
    found = _fastest(runner, cases)
    sizes, seconds = list(_SIZES), found[: len(_SIZES)]
    one, wide = seconds[0], seconds[sizes.index(_WIDE)]
    long_one, long_wide, *ragged = found[len(_SIZES) :]
    # On a GPU the curve stays flat for long, and a batch needs it further out.
    while sizes[-1] < _LARGEST and (seconds[-1] < 1.5 * one or sizes[-1] < 2 * max_batch):
        sizes.append(2 * sizes[-1])
        seconds += _fastest(runner, [[_flat(0, _SHORT, sizes[-1])]])
    runner.cache.clear()
    pair_s = max((long_wide - wide) - (long_one - one), 0) / (_WIDE - 1) / (long - _SHORT)
    context_s = max((long_one - one) / (long - _SHORT) - pair_s, 0)
    ragged_s = max(ragged[0] - wide, 0) / 3 if ragged else 0.0
    return PassCosts(sizes, _never_falling(seconds), context_s, pair_s, ragged_s)


def _flat(slot: int, start: int, size: int) -> Span:
    return Span(slot, start, [0] * size, tree=(-1,) * (size - 1))


def _fastest(runner: TreeRunner, cases: list[list[Span]]) -> list[float]:
    """In turns, and the least of each, since other work on the machine only ever adds time."""
    seconds = [math.inf] * len(cases)
    for _, (place, spans) in itertools.product(range(_ROUNDS), enumerate(cases)):
        started = time.perf_counter()
        runner.forward(spans)[0, 0].item()  # Reading a value waits for the device.
        seconds[place] = min(seconds[place], time.perf_counter() - started)
    return seconds


def _never_falling(seconds: list[float]) -> list[float]:
    return list(itertools.accumulate(reversed(seconds), min))[::-1]
