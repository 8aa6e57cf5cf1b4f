"""Gives Prometheus the counts of shadow calls, which are kept only in the gateway's status."""

from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily
from prometheus_client.registry import Collector

from console.telemetry.traffic import GatewayStatus

_FIGURES = {
    "sampled": "Answered requests that serve.shadow chose.",
    "paired": "Those that were recorded with both sides' replies.",
    "reused": "Pairs whose second reply is the edge's discarded answer.",
    "cost_usd": "Of finished shadow calls. cloudedge_cost_usd includes it.",
}


class ShadowCollector(Collector):
    def __init__(self, status: GatewayStatus) -> None:
        self._status = status

    def collect(self) -> Iterator[CounterMetricFamily]:
        if (traffic := self._status.shadow) is None:
            return
        for name, meaning in _FIGURES.items():
            if (value := getattr(traffic, name)) is not None:
                yield CounterMetricFamily(f"cloudedge_shadow_{name}", meaning, value)
        dropped = CounterMetricFamily("cloudedge_shadow_dropped", "Sampled and not paired.", labels=["cause"])
        for cause, count in traffic.dropped.items():
            dropped.add_metric([cause], count)
        yield dropped
