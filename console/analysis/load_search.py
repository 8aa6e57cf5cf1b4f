"""Chooses the rate of a load test's next step: it doubles until a step fails, and then narrows the gap."""

import math
from collections.abc import Sequence

from console.analysis.load_steps import Step
from console.config.load import LoadOptions

MOST_STEPS = 14
HIGHEST_RATE = 500.0
"""One process sends all the requests, and one gateway takes them. Neither can do much more."""
FIRST_REQUESTS = 30
_FEWEST_REQUESTS = 3
_CLOSE_ENOUGH = 1.06


def capacity_of(steps: Sequence[Step]) -> float | None:
    return max((step.rate for step in steps if step.passed), default=None)


def first_failure(steps: Sequence[Step]) -> Step | None:
    """The step that failed at the lowest rate above the capacity."""
    above = [step for step in steps if step.rate > (capacity_of(steps) or 0.0)]
    return min(above, key=lambda step: step.rate, default=None)


def next_rate(steps: Sequence[Step], options: LoadOptions) -> float | None:
    """None once the test has its answer."""
    if options.rates:
        return options.rates[len(steps)] if len(steps) < len(options.rates) else None
    passed, failed = capacity_of(steps), first_failure(steps)
    if passed and failed:
        return _rounded(math.sqrt(passed * failed.rate)) if failed.rate > passed * _CLOSE_ENOUGH else None
    if passed:
        return _rounded(2 * passed)
    if failed:
        is_down = failed.misses["error"] == failed.sent
        too_few = options.requests_at(failed.rate / 2) < _FEWEST_REQUESTS
        return None if is_down or too_few else _rounded(failed.rate / 2)
    return _rounded(min(FIRST_REQUESTS / options.duration_s, HIGHEST_RATE))


def bound_reached(steps: Sequence[Step], rate: float, options: LoadOptions, most_requests: int) -> str | None:
    """What keeps a search from a step at this rate."""
    if options.rates:
        return None
    if len(steps) >= MOST_STEPS:
        return f"{MOST_STEPS} steps"
    if rate > HIGHEST_RATE:
        return f"{HIGHEST_RATE:g} requests a second"
    if sum(step.sent for step in steps) + options.requests_at(rate) > most_requests:
        return f"{most_requests:,} requests"
    return None


def _rounded(rate: float) -> float:
    return float(f"{rate:.3g}")
