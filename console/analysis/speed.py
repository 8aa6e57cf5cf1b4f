"""Compares ways of decoding that answered the same prompts, and says which to use."""

import random
import statistics
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from console.analysis.fidelity import Fidelity
from console.analysis.statistics import ratio, spread
from console.records import Answer, Drafts, Question

FEWEST_GROUPS = 5
_RESAMPLES = 2000


@dataclass(frozen=True)
class TimedBatch:
    """One group of prompts, sent together."""

    seconds: float
    answers: list[Answer]
    questions: list[Question] = field(default_factory=list)
    """Those that were answered, in the same order."""

    @property
    def tokens(self) -> int:
        return sum(answer.usage.completion_tokens for answer in self.answers)


@dataclass
class Entry:
    name: str
    speculation: dict[str, Any]
    """As a job would write it."""
    laps: dict[int, TimedBatch] = field(default_factory=dict)
    in_effect: dict[str, Any] | None = None
    error: str | None = None


@dataclass(frozen=True)
class MethodSpeed:
    name: str
    speculation: dict[str, Any]
    in_effect: dict[str, Any] | None
    tokens_per_s: float
    """Over wall time, prompts included."""
    speedup: float
    speedup_ci: tuple[float, float] | None
    tokens_per_pass: float | None
    acceptance: float | None
    window_share: float | None
    """For lookahead: of the passes, those that carried its window."""
    ttft_s: float | None
    """The median."""
    identical: int
    """Replies whose text is that of no speculation."""


@dataclass(frozen=True)
class VariantSpeed:
    """One form of the model, without speculation. What could not be measured is None."""

    name: str
    backend: str
    model: str
    in_effect: dict[str, Any] | None = None
    questions: int = 0
    tokens_per_s: float | None = None
    """Over wall time, prompts included."""
    ttft_s: float | None = None
    """The median."""
    fidelity: Fidelity | None = None
    reason: str | None = None
    """Why it has no fidelity. The reference has neither."""

    def timed(self, found: "SpeedReport") -> "VariantSpeed":
        """`found` is of this variant."""
        plain = found.methods[0]
        figures = {name: getattr(plain, name) for name in ("in_effect", "tokens_per_s", "ttft_s")}
        return replace(self, questions=found.questions, **figures)


@dataclass(frozen=True)
class SpeedReport:
    questions: int
    methods: list[MethodSpeed]
    failed: dict[str, str]
    use: str | None
    """The fastest method whose whole interval is above 1, else `none`. None with too few prompts to tell."""
    tried: list[str] = field(default_factory=list)
    """The methods that were timed or failed, each by the name that a job gives it."""
    variants: list[VariantSpeed] = field(default_factory=list)
    reference: str | None = None
    """The name of the variant that the others are compared with."""


def compare(entries: list[Entry]) -> SpeedReport:
    """The first entry is plain decoding. Only the groups that all of them finished are counted."""
    failed = {entry.name: entry.error for entry in entries if entry.error}
    running = [entry for entry in entries if not entry.error]
    groups = [group for group in entries[0].laps if all(group in entry.laps for entry in running)]
    if entries[0].error or not groups:
        return SpeedReport(0, [], failed, None, _methods(one for one in entries if one.error))
    plain = [entries[0].laps[group] for group in groups]
    methods = [_figures(entry, [entry.laps[group] for group in groups], plain) for entry in running]
    faster = [method for method in methods if method.speedup_ci and method.speedup_ci[0] > 1]
    best = max(faster, key=lambda method: method.speedup, default=methods[0])
    questions = sum(len(batch.answers) for batch in plain)
    use = best.name if len(groups) >= FEWEST_GROUPS else None
    return SpeedReport(questions, methods, failed, use, _methods(entries))


def _methods(entries: Iterable[Entry]) -> list[str]:
    return [entry.speculation.get("method", "none") for entry in entries]


def _rate(batches: list[TimedBatch]) -> float:
    return sum(batch.tokens for batch in batches) / sum(batch.seconds for batch in batches)


def _figures(entry: Entry, batches: list[TimedBatch], plain: list[TimedBatch]) -> MethodSpeed:
    answers, expected = ([answer for batch in some for answer in batch.answers] for some in (batches, plain))
    total = sum((answer.drafts for answer in answers if answer.drafts), Drafts(0, 0, 0))
    per_pass = ratio(sum(answer.usage.completion_tokens for answer in answers if answer.drafts), total.passes)
    has_window = entry.speculation.get("method") == "lookahead"
    is_plain = entry.speculation.get("method") == "none"
    return MethodSpeed(
        name=entry.name,
        speculation=entry.speculation,
        in_effect=entry.in_effect,
        tokens_per_s=_rate(batches),
        speedup=_rate(batches) / _rate(plain),
        speedup_ci=None if is_plain else _interval(batches, plain),
        tokens_per_pass=1.0 if is_plain else per_pass,
        acceptance=ratio(total.accepted, total.drafted),
        window_share=ratio(total.window_passes, total.passes) if has_window else None,
        ttft_s=spread([answer.timing.ttft_s for answer in answers if answer.timing.ttft_s is not None]).p50,
        identical=sum(own.text == other.text for own, other in zip(answers, expected, strict=True)),
    )


def _interval(laps: list[TimedBatch], plain: list[TimedBatch]) -> tuple[float, float] | None:
    """95%, by resampling the groups in pairs. It covers the choice of prompts and the noise of the clock."""
    if len(laps) < FEWEST_GROUPS:
        return None
    draw, pairs, speedups = random.Random(0), list(zip(laps, plain, strict=True)), []
    for _ in range(_RESAMPLES):
        sample = draw.choices(pairs, k=len(pairs))
        speedups.append(_rate([own for own, _ in sample]) / _rate([other for _, other in sample]))
    cuts = statistics.quantiles(speedups, n=40)
    return cuts[0], cuts[-1]
