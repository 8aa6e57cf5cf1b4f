"""Adds up the tokens, costs and timings of one model in a run."""

from dataclasses import asdict, dataclass, field
from typing import Any

from console.analysis.statistics import Coverage, ratio, spread
from console.analysis.summary import Measured, SideSummary, SpeculationSummary
from console.config.price import Price
from console.config.sides import SideSettings
from console.events import MemoryPeaked
from console.records import (
    Answer,
    Conditions,
    Drafts,
    Reference,
    Timing,
    Usage,
)
from console.replica_reading import ReplicaReading

# Answers finish in any order, and the last bits of a sum depend on that order.
_USD_DIGITS = 12


@dataclass
class TokenTally:
    answers: int = 0
    prompt: int = 0
    completion: int = 0
    estimated: bool = False
    cached: int = 0
    priced_usd: float = 0.0

    def add(self, usage: Usage, price: Price | None) -> None:
        self.answers += 1
        self.prompt += usage.prompt_tokens
        self.completion += usage.completion_tokens
        self.estimated |= usage.estimated
        self.cached += usage.reused_tokens or 0
        # Each answer is priced alone, because a long prompt can have rates of its own.
        self.priced_usd += price.cost_of(usage) if price else 0.0

    def cost_usd(self, price: Price | None) -> float | None:
        return round(self.priced_usd, _USD_DIGITS) if price or not self.answers else None


@dataclass
class _Speculation:
    """Of every fresh answer, and of the cached ones that were served."""

    method: str | None = None
    answers: int = 0
    tokens: int = 0
    total: Drafts | None = None

    def add(self, drafts: Drafts | None, usage: Usage) -> None:
        if drafts:
            self.answers += 1
            self.tokens += usage.completion_tokens
            self.total = drafts + self.total

    def summary(self) -> SpeculationSummary | None:
        if not (total := self.total):
            return SpeculationSummary(self.method, None, None, None, 0) if self.method else None
        window = total.window_passes / total.passes if self.method == "lookahead" else None
        per_pass = self.tokens / total.passes
        return SpeculationSummary(self.method, total.drafted, total.accepted, per_pass, self.answers, window)


@dataclass
class SideTally:
    settings: SideSettings | None
    used: TokenTally = field(default_factory=TokenTally)
    """Served or discarded."""
    discarded: int = 0
    from_log: int = 0
    energy_j: list[float] = field(default_factory=list)
    fresh: TokenTally = field(default_factory=TokenTally)
    speculation: _Speculation = field(default_factory=_Speculation)
    cached: int = 0
    retries: int = 0
    ttft_s: list[float] = field(default_factory=list)
    first_text_s: list[float] = field(default_factory=list)
    itl_s: list[float] = field(default_factory=list)
    latency_s: list[float] = field(default_factory=list)
    decode_s: float = 0.0
    decode_tokens: float = 0.0
    busy: Coverage = field(default_factory=Coverage)
    """When each fresh answer was in flight. Loading, retry waits and the other side's turns fall outside."""
    measured: dict[tuple[Conditions, bool], tuple[int, float]] = field(default_factory=dict)
    in_effect: dict[str, Any] | None = None
    memory: MemoryPeaked | None = None
    replicas: list[ReplicaReading] = field(default_factory=list)

    @property
    def price(self) -> Price | None:
        return self.settings.price if self.settings else None

    @property
    def billed_price(self) -> Price | None:
        return self.settings.billed_price if self.settings else None

    @property
    def is_behind_a_network(self) -> bool:
        return bool(self.settings and self.settings.link and self.settings.link.network)

    def overstated(self, tokens: TokenTally) -> bool:
        return bool(tokens.answers and self.settings and self.settings.cost_is_upper_bound(tokens.cached))

    def use(self, answer: Answer, cached: bool) -> None:
        if answer.from_log:
            self._use_logged(answer.usage, answer.timing)
            return
        timing = answer.timing
        self.used.add(answer.usage, self.price)
        if timing.energy_j is not None:
            self.energy_j.append(timing.energy_j)
        if cached:
            self.speculation.add(answer.drafts, answer.usage)
        self.latency_s.append(timing.latency_s)
        if timing.ttft_s is not None:
            self.ttft_s.append(timing.ttft_s)
        if timing.first_text_s is not None:
            self.first_text_s.append(timing.first_text_s)
        if timing.decode_s and timing.decode_tokens:
            self.itl_s.append(timing.decode_s / timing.decode_tokens)
            self.decode_s += timing.decode_s
            self.decode_tokens += timing.decode_tokens
        count, newest_at = self.measured.get((answer.conditions, cached), (0, 0.0))
        self.measured[answer.conditions, cached] = count + 1, max(newest_at, answer.created_at)

    def use_recorded(self, reply: Reference) -> None:
        assert reply.usage
        self._use_logged(reply.usage, reply)

    def _use_logged(self, usage: Usage, times: Timing | Reference) -> None:
        self.from_log += 1
        self.used.add(usage, self.price)
        self.latency_s += [] if times.latency_s is None else [times.latency_s]
        self.ttft_s += [] if times.ttft_s is None else [times.ttft_s]

    def summary(self) -> SideSummary:
        listed = self.settings.list_price if self.settings else None
        memory: dict[str, Any] = {}
        if self.memory:
            memory = asdict(self.memory.peak) | {"peak_memory_cached": self.memory.cached}
        return SideSummary(
            served=self.used.answers - self.discarded,
            generated=self.fresh.answers,
            cached=self.cached,
            prompt_tokens=self.used.prompt,
            completion_tokens=self.used.completion,
            tokens_estimated=self.used.estimated or self.fresh.estimated,
            ttft_s=spread(self.ttft_s),
            itl_s=spread(self.itl_s),
            latency_s=spread(self.latency_s),
            tokens_per_s=ratio(self.decode_tokens, self.decode_s),
            total_tokens_per_s=ratio(self.fresh.completion, self.busy.seconds),
            speculation=self.speculation.summary(),
            retries=self.retries,
            measured=[Measured(*key, *value) for key, value in self.measured.items()],
            in_effect=self.in_effect,
            discarded=self.discarded,
            first_text_s=spread(self.first_text_s),
            energy_j=spread(self.energy_j).mean if len(self.energy_j) == self.used.answers else None,
            cached_tokens=self.used.cached,
            cost_usd=self.used.cost_usd(self.price),
            cost_is_upper_bound=self.overstated(self.used),
            cost_is_example=bool(self.settings and self.settings.price_is_example),
            list_price=listed.model_dump(mode="json") if listed else None,
            from_log=self.from_log,
            replicas=self.replicas,
            timings_simulated=self.is_behind_a_network and bool(self.measured or self.fresh.answers),
            **memory,
        )
