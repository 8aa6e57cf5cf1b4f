"""What the record keeps of how a side made a reply, where a shadow makes that reply one of a pair."""

import time
from array import array
from dataclasses import dataclass, field

from console.records import Delta, Finish


@dataclass(slots=True)
class Generation:
    """Its times are the side's own, as a run measures them: without the queue, the router or another answer."""

    started: float = 0.0
    ttft_s: float | None = None
    latency_s: float | None = None
    logprobs: "array[float] | None" = field(default_factory=lambda: array("f"))
    """None unless every token has one. They are as precise as the store keeps them."""

    def start(self) -> None:
        self.started = time.perf_counter()

    def add(self, item: Delta | Finish) -> None:
        if isinstance(item, Finish):
            self.latency_s = time.perf_counter() - self.started
            self.logprobs = (self.logprobs or None) if item.logprobs is None else array("f", item.logprobs)
            return
        if self.ttft_s is None:
            self.ttft_s = time.perf_counter() - self.started
        if item.logprobs is None:
            self.logprobs = None
        elif self.logprobs is not None:
            self.logprobs.extend(item.logprobs)
