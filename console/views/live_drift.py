"""What a running gateway tells of drift, of its reasons and of the money saved, as text."""

from console.records import REASONS
from console.telemetry.drift import Drift
from console.telemetry.traffic import GatewayStatus
from console.text import NOT_AVAILABLE, counted, percent
from console.views.costs import cost

_WITHOUT_SIGNALS = {
    "no-figures": "n/a, since the policy has no figures from `tune`",
    "too-few-requests": "too few different requests to say",
}
TOO_OLD = "n/a, since this gateway is of an earlier release"


def drift_line(drift: Drift | None) -> str:
    if drift is None:
        return TOO_OLD
    if not drift.signals:
        return _WITHOUT_SIGNALS[drift.verdict]
    if drift.drifted:
        return f"found in {', '.join(one.name for one in drift.signals if one.drifted)}"
    shares = share_text(drift.cloud_share, drift.expected_cloud_share)
    return f"none in {counted(drift.requests, 'request')}; cloud share {shares}"


def share_text(share: float | None, expected: float | None) -> str:
    return f"{percent(share, 0)}, expected {percent(expected, 0)}"


def reasons_line(status: GatewayStatus) -> str:
    if status.drift is None:
        return TOO_OLD
    counts = (f"{reason} {status.reasons[reason]:,}" for reason in REASONS if status.reasons.get(reason))
    return ", ".join(counts) or "none yet"


def saved_text(status: GatewayStatus) -> str:
    if (usd := status.saved_usd) is None:
        return NOT_AVAILABLE
    amount = cost(abs(usd), estimated=True, example=status.saved_is_example)
    return f"{amount} lost" if usd < 0 else amount
