"""Counts the gateway's traffic, for Prometheus and for a console that is attached."""

import asyncio
import os
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest

from console.config.sides import Price
from console.events import Emit
from console.gateway.drift_metrics import DriftCollector
from console.gateway.drift_watch import NOT_WATCHED, DriftWatch
from console.gateway.savings import Savings
from console.gateway.shadow_metrics import ShadowCollector
from console.records import Side, Usage
from console.tasks import ServeTask
from console.telemetry.gpu import GpuMonitor, GpuReading
from console.telemetry.host import HostMonitor, HostReading
from console.telemetry.traffic import Exchange, GatewayStatus, Reload

_LATEST = 100
_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120)
_GPU_READINGS = {
    "utilisation": "utilisation_ratio",
    "memory_used_bytes": "memory_used_bytes",
    "power_w": "power_watts",
    "temperature_c": "temperature_celsius",
}


class Meter:
    def __init__(self, status: GatewayStatus) -> None:
        self.status, self.open_requests = status, 0
        self.before_snapshot: Callable[[], None] = lambda: None
        self._started = time.monotonic()
        self._latest: deque[Exchange] = deque(maxlen=_LATEST)
        self._gpus, self._host, self._reading = GpuMonitor(), HostMonitor(), threading.Lock()
        self.savings = Savings(status)
        self.watch: DriftWatch | None = None
        self._registry = CollectorRegistry()
        self._registry.register(DriftCollector(status))
        self._registry.register(ShadowCollector(status))
        own: dict[str, Any] = {"namespace": "cloudedge", "registry": self._registry}
        timed: dict[str, Any] = own | {"buckets": _SECONDS}
        self._requests = Counter("requests", "Chat requests that have ended.", ["route", "outcome"], **own)
        self._fallbacks = Counter("fallbacks", "Answers by a side that stood in.", ["route"], **own)
        self._reasons = Counter("answers", "By why each went to its side.", ["route", "reason"], **own)
        self._tokens = Counter(
            "tokens", "Of finished answers, discarded ones too.", ["side", "kind", "estimated"], **own
        )
        self._cost = Counter("cost_usd", "Of those tokens, for a side with a price.", ["side"], **own)
        self._budget = Gauge("budget_usd", "The side's max_cost_usd.", ["side"], **own)
        self._left = Gauge("budget_left_usd", "What is left of it.", ["side"], **own)
        self._ttft = Histogram(
            "first_token_seconds", "Of streamed replies, from the request.", ["route"], **timed
        )
        self._latency = Histogram(
            "latency_seconds", "From the request to the reply's end.", ["route"], **timed
        )
        self._scores = Histogram("score", "The router's.", buckets=[n / 10 for n in range(1, 11)], **own)
        self._in_flight = Gauge("in_flight", "Requests that a side is answering.", ["side"], **own)
        self._up = Gauge("side_up", "0 if the side's last request found it down.", ["side"], **own)
        self._waiting = Gauge("waiting", "Requests that wait for a place.", **own)
        self._reloads = Counter("reloads", "Of the policy.", ["outcome"], **own)
        self._reload_ok = Gauge("last_reload_ok", "0 if the latest reload was refused.", **own)
        self._reload_ok.set(1)
        self._gpu = {
            field: Gauge(f"gpu_{name}", "From NVML.", ["gpu"], **own) for field, name in _GPU_READINGS.items()
        }

    def take_policy(self, task: ServeTask, emit: Emit) -> None:
        """At the start and at each reload. Drift is measured afresh if the routing or its figures differ."""
        self.savings.use_prices(task.prices)
        if not (self.watch and self.watch.expected == task.expected):
            self.watch = DriftWatch(task.expected, emit) if task.expected else None

    def used(self, side: Side, usage: Usage, price: Price | None) -> None:
        self.savings.paid(side, usage)
        for kind, count in (("prompt", usage.prompt_tokens), ("completion", usage.completion_tokens)):
            self._tokens.labels(side, kind, str(usage.estimated).lower()).inc(count)
        if price:
            traffic = self.status.sides[side]
            cost = price.cost_of(usage)
            traffic.cost_usd = (traffic.cost_usd or 0.0) + cost
            self._cost.labels(side).inc(cost)

    def ended(self, exchange: Exchange) -> None:
        self._latest.append(exchange)
        self._requests.labels(route := exchange.route or "none", exchange.outcome).inc()
        self.status.failed += exchange.outcome not in ("ok", "cancelled")
        if exchange.score is not None:
            self._scores.observe(exchange.score)
        if exchange.outcome == "ok" and exchange.route:
            self.status.sides[exchange.route].served += 1
            self.status.fallbacks += exchange.fallback
            self._fallbacks.labels(route).inc(exchange.fallback)
            self._reasons.labels(route, reason := exchange.reason or "score").inc()
            self.status.reasons[reason] = self.status.reasons.get(reason, 0) + 1
            self._latency.labels(route).observe(exchange.latency_s)
            if exchange.ttft_s is not None:
                self._ttft.labels(route).observe(exchange.ttft_s)

    def reloaded(self, reload: Reload) -> None:
        self.status.last_reload = reload
        self.status.reloads += reload.refusal is None
        self._reloads.labels("refused" if reload.refusal else "ok").inc()
        self._reload_ok.set(reload.refusal is None)

    async def snapshot(self) -> GatewayStatus:
        self.before_snapshot()
        gpus, host = await asyncio.to_thread(self._read_machine)
        self.status.drift = self.watch.check() if self.watch else NOT_WATCHED
        return replace(
            self.status,
            uptime_s=time.monotonic() - self._started,
            waiting=max(self.open_requests - sum(side.in_flight for side in self.status.sides.values()), 0),
            latest=list(self._latest),
            gpus=gpus,
            no_gpu=self._gpus.absent,
            host=host,
        )

    def _read_machine(self) -> tuple[list[GpuReading], HostReading]:
        with self._reading:
            return self._gpus.read(), self._host.read(os.getpid())

    async def exposition(self) -> bytes:
        status = await self.snapshot()
        self._waiting.set(status.waiting)
        for of_sides in (self._in_flight, self._up, self._budget, self._left):
            of_sides.clear()  # A reload may have removed a side, or its budget.
        for name, side in status.sides.items():
            self._in_flight.labels(name).set(side.in_flight)
            self._up.labels(name).set(side.down is None)
            if side.max_cost_usd is not None and side.left_usd is not None:
                self._budget.labels(name).set(side.max_cost_usd)
                self._left.labels(name).set(side.left_usd)
        for field, gauge in self._gpu.items():
            gauge.clear()  # A reading that the device does not give has no sample.
            for gpu in (gpu for gpu in status.gpus if getattr(gpu, field) is not None):
                gauge.labels(gpu.index).set(getattr(gpu, field))
        return generate_latest(self._registry)
