"""How well each label of a closed set was found, and which labels were taken for which."""

from collections import Counter
from dataclasses import dataclass

from console.analysis.statistics import ratio, wilson_interval

_MOST_CONFUSIONS = 10

LabelCounts = Counter[tuple[str, str | None]]
"""Questions by their gold label and the label that the reply named, which is None if it named none."""


@dataclass(frozen=True)
class LabelSummary:
    questions: int
    predicted: int
    precision: float | None
    """Of the replies that named this label, the share that were right."""
    recall: float | None
    """Of the questions with this label, the share whose reply named it."""
    recall_ci: tuple[float, float] | None


@dataclass(frozen=True)
class Confusion:
    gold: str
    predicted: str
    count: int


def label_summaries(counts: LabelCounts) -> dict[str, LabelSummary]:
    asked, named = Counter[str](), Counter[str]()
    for (gold, predicted), count in counts.items():
        asked[gold] += count
        named.update({} if predicted is None else {predicted: count})
    return {
        label: LabelSummary(
            questions=asked[label],
            predicted=named[label],
            precision=ratio(counts[label, label], named[label]),
            recall=ratio(counts[label, label], asked[label]),
            recall_ci=wilson_interval(counts[label, label], asked[label]),
        )
        for label in sorted(asked | named)
    }


def commonest_confusions(counts: LabelCounts) -> list[Confusion]:
    confusions = [
        Confusion(gold, predicted, count)
        for (gold, predicted), count in counts.items()
        if predicted is not None and predicted != gold
    ]
    return sorted(confusions, key=lambda one: (-one.count, one.gold, one.predicted))[:_MOST_CONFUSIONS]
