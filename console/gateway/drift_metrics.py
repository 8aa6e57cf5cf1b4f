"""Drift and the money saved, for Prometheus. A figure that is not known has no sample."""

from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from console.telemetry.traffic import GatewayStatus


class DriftCollector(Collector):
    def __init__(self, status: GatewayStatus) -> None:
        self._status = status

    def collect(self) -> Iterator[GaugeMetricFamily]:
        status = self._status
        if status.saved_usd is not None:
            about = "Against sending everything to the cloud, from the edge's token counts."
            saved = GaugeMetricFamily("cloudedge_saved_usd", about, labels=["estimated", "example"])
            saved.add_metric(["true", str(status.saved_is_example).lower()], status.saved_usd)
            yield saved
        if (drift := status.drift) is None or drift.verdict == "no-figures":
            return
        gauges = {
            "drifted": ("1 while the traffic is not what the policy was tuned on.", drift.drifted),
            "drift_requests": ("The latest requests, which are compared.", drift.requests),
            "cloud_share": ("Of those requests, by the policy's choice.", drift.cloud_share),
            "expected_cloud_share": ("That of the policy's tuning set.", drift.expected_cloud_share),
        }
        for name, (about, value) in gauges.items():
            if value is not None:
                yield GaugeMetricFamily(f"cloudedge_{name}", about, float(value))
        about = "A signal's difference over its limit. Above 1 it has drifted."
        levels = GaugeMetricFamily("cloudedge_drift_level", about, labels=["signal"])
        for signal in drift.signals:
            levels.add_metric([signal.name], signal.level)
        yield levels
