"""The monthly bill, from the mean cost of the questions that were measured."""

from console.datasets.traffic import Traffic
from console.tuning.report import Monthly, TuningReport

_JOULES_IN_A_KWH = 3.6e6


def monthly_bill(
    report: TuningReport, requests_per_month: int | None, traffic: Traffic | None
) -> Monthly | None:
    """A number of requests that was given goes before a log's own rate."""
    logged = None if requests_per_month else traffic
    requests, policy = logged.per_month if logged else requests_per_month, report.policy
    if not (requests and policy and report.baseline):
        return None
    cloud_only, routed = report.baseline.figures.cost_per_1000_usd, policy.cost_per_1000_usd
    if cloud_only is None or routed is None:
        return None
    cloud_only_usd, routed_usd = cloud_only * requests / 1000, routed * requests / 1000
    return Monthly(
        cloud_only_usd,
        routed_usd,
        cloud_only_usd - routed_usd,
        requests,
        logged.span_s if logged else None,
        None if policy.energy_j is None else policy.energy_j * requests / _JOULES_IN_A_KWH,
    )
