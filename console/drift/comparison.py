"""Compares traffic with a policy's tuning set, and says what it finds. `drift` and the gateway both call this."""

from collections.abc import Sequence
from dataclasses import replace

from console.analysis.statistics import ratio
from console.config.tuned_on import Expectation
from console.drift.observation import Observation, conversations_of
from console.drift.signals import FEWEST_CONVERSATIONS, SIGNALS, is_enough
from console.telemetry.drift import Drift, Signal, SignalName
from console.text import counted

LATEST = 300
"""These are also tested on their own, since a long past would hide a recent change."""
WINDOW = 1000
"""These take their place if they hold too few conversations. A gateway keeps as many."""

_ADVICE: dict[SignalName, str] = {
    "wording": "The subject or the language has changed, so tune the policy again on recent requests.",
    "lengths": "Costs and latencies were measured on other lengths, so tune the policy again on recent requests.",
    "scores": "The threshold was chosen for other scores, so tune the policy again on recent requests.",
    "cloud share": "The bill and the quality depend on that share, so tune the policy again on recent requests.",
    "quality": "Tune the policy again on the record's pairs, or send more to the cloud until then.",
}


def compare(
    expected: Expectation,
    whole: Sequence[Observation],
    window: Sequence[Observation],
    requests: int | None = None,
) -> Drift:
    """`whole` is all the traffic, or an even sample of its `requests`. `window` is the latest of them."""
    requests = requests or len(whole)
    signals = _tested(expected, whole, requests)
    latest = window[-LATEST:] if is_enough(conversations_of(window[-LATEST:])) else window
    if len(latest) < requests:
        signals += _tested(expected, latest, len(latest))
    highest = {one.name: one for one in sorted(signals, key=lambda one: one.level)}
    in_order = [highest[name] for name in _ADVICE if name in highest]
    routed = [one.chosen for one in whole if one.chosen]
    return concluded(in_order, requests, ratio(routed.count("cloud"), len(routed)), expected.cloud_share)


def _tested(expected: Expectation, observations: Sequence[Observation], requests: int) -> list[Signal]:
    groups = conversations_of(observations)
    found = (test(expected, observations, groups) for test in SIGNALS)
    return [replace(signal, requests=requests) for signal in found if signal]


def concluded(
    signals: list[Signal], requests: int, cloud_share: float | None, expected_cloud_share: float | None
) -> Drift:
    moved = [one for one in signals if one.drifted]
    findings = [f"{_stretch(one, requests)}, {one.figures}. {_ADVICE[one.name]}" for one in moved]
    figures = (findings, signals, requests, cloud_share, expected_cloud_share)
    if moved:
        return Drift("drifted", f"The traffic has drifted in {_names(moved)}.", *figures)
    if signals:
        sentence = f"No drift is seen in the {_names(signals)} of {counted(requests, 'request')}."
        return Drift("no-drift", sentence, *figures)
    sentence = (
        f"It is too early to say whether the traffic has drifted. That takes {FEWEST_CONVERSATIONS} different "
        f"questions or conversations, and there are too few in {counted(requests, 'request')}."
    )
    return Drift("too-few-requests", sentence, *figures)


def _stretch(signal: Signal, requests: int) -> str:
    if signal.name == "quality":
        return f"In {counted(signal.requests, 'judged pair')}"
    return f"In the {'latest ' if signal.requests < requests else ''}{counted(signal.requests, 'request')}"


def _names(signals: list[Signal]) -> str:
    *others, last = (one.name for one in signals)
    return f"{', '.join(others)} and {last}" if others else last
