"""One step of a load test: when its requests start, and the figures from what became of them."""

import math
import random
import statistics
from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, get_args

from console.analysis.statistics import Spread, ratio, spread
from console.config.load import Limits
from console.records import SIDES, Reason, Side

GOOD_PERCENT = 95

Miss = Literal["ttft", "latency", "fallback", "429", "error", "unfinished"]
"""Why a request was not good. The first two name the limit that its reply passed."""
MISSES: tuple[Miss, ...] = get_args(Miss)

# A queue that gets x% more requests than it can serve makes waits grow by x% of a second each second.
_LEAST_GROWTH = 0.03
# Below capacity, chance alone makes the waits of n requests drift by up to about this much over the root of n.
_CHANCE_GROWTH = 0.7
_STANDARD_ERRORS = 3


@dataclass(slots=True)
class SentRequest:
    """Its timings count from its planned start, so they include any time for which the sender was late."""

    planned_s: float
    """From the start of its step."""
    late_s: float = 0.0
    ttft_s: float | None = None
    latency_s: float = 0.0
    side: Side | None = None
    fault: Miss | None = "unfinished"
    error: str | None = None
    reason: Reason | None = None
    waited_its_turn: bool = False

    @property
    def answered(self) -> bool:
        return self.fault in (None, "fallback")

    @property
    def first_token_s(self) -> float:
        """A reply without any output kept its client waiting until it ended."""
        return self.latency_s if self.ttft_s is None else self.ttft_s

    def miss(self, limits: Limits) -> Miss | None:
        if self.fault:
            return self.fault
        if limits.ttft_s and self.first_token_s > limits.ttft_s:
            return "ttft"
        return "latency" if self.latency_s > limits.latency_s else None


@dataclass(frozen=True)
class Step:
    """The field names are those of the JSON output."""

    rate: float
    sent: int
    good: int
    goodput: float
    ttft_s: Spread
    latency_s: Spread
    """A request that was given up counts with the time that it had waited. One that failed does not count."""
    answered: int
    cloud_share: float | None
    """Of those that were answered."""
    misses: dict[Miss, int]
    backlog: Side | None
    """The side whose replies took ever longer, if one's did."""
    retries: int
    """How often the gateway asked a side again, which its client sees only as a wait."""
    sender_late_s: float
    """The p95 of how long after its planned start a request was sent."""
    first_error: str | None
    reasons: dict[Reason, int] = field(default_factory=dict)
    """Of the routes of those that were answered."""
    waited_their_turn: int = 0
    """Turns that were due before the reply to the one before them had begun. The wait counts in their time."""

    @property
    def enough_are_good(self) -> bool:
        return 100 * self.good >= GOOD_PERCENT * self.sent

    @property
    def passed(self) -> bool:
        return self.enough_are_good and not self.backlog


def arrivals(count: int, rate: float, draw: random.Random) -> list[float]:
    """Poisson arrivals, given their number, are uniform draws. So a step has exactly the rate that it names."""
    return sorted(draw.uniform(0, count / rate) for _ in range(count))


def measure_step(rate: float, requests: list[SentRequest], limits: Limits, retries: int = 0) -> Step:
    misses = Counter(one.miss(limits) for one in requests)
    answered = [one for one in requests if one.answered]
    timed = [one for one in requests if one.answered or one.fault == "unfinished"]
    backlog = next(
        (side for side in SIDES if _waits_grow([one for one in answered if one.side == side])), None
    )
    seconds = len(requests) / rate
    if backlog:
        # Otherwise a generous limit would credit the step with replies that came long after its end.
        seconds = max([seconds, *(one.planned_s + one.latency_s for one in answered if not one.miss(limits))])
    return Step(
        rate=rate,
        sent=len(requests),
        good=misses[None],
        goodput=misses[None] / seconds,
        ttft_s=spread([one.first_token_s for one in timed]),
        latency_s=spread([one.latency_s for one in timed]),
        answered=len(answered),
        cloud_share=ratio(sum(one.side == "cloud" for one in answered), len(answered)),
        misses={cause: misses[cause] for cause in MISSES},
        backlog=backlog,
        retries=retries,
        sender_late_s=spread([one.late_s for one in requests]).p95 or 0.0,
        first_error=next((one.error for one in requests if one.error), None),
        reasons=dict(Counter(one.reason for one in answered if one.reason)),
        waited_their_turn=sum(one.waited_its_turn for one in requests),
    )


def _waits_grow(requests: list[SentRequest]) -> bool:
    """A queue shows most clearly in the first token, and a batch that keeps growing in the whole reply."""
    starts = [one.planned_s for one in requests]
    first_tokens = [one.first_token_s for one in requests]
    return _rises(starts, first_tokens) or _rises(starts, [one.latency_s for one in requests])


def _rises(starts_s: list[float], waits_s: list[float]) -> bool:
    """Whether the line through them is steeper than bursts of arrivals, or replies of mixed lengths, explain."""
    if (count := len(starts_s)) < 4 or len(set(waits_s)) == 1:
        return False
    slope = statistics.linear_regression(starts_s, waits_s).slope
    explained = statistics.correlation(starts_s, waits_s) ** 2
    is_clear = explained * (count - 2) > _STANDARD_ERRORS**2 * (1 - explained)
    return is_clear and slope > max(_LEAST_GROWTH, _CHANCE_GROWTH / math.sqrt(count))
