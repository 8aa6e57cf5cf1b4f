"""A run's figures for each label, as rows of plain text."""

from console.analysis.summary import Summary
from console.text import percent
from console.views.table import Part, Rows

_MOST_LABELS = 20
_MOST_CONFUSIONS = 5


def label_parts(run_id: int, summary: Summary | None) -> list[Part]:
    """Nothing, unless some of the run's questions were graded by `label`."""
    if not summary or not summary.labels:
        return []
    title = f"Labels in run {run_id}, lowest recall first"
    if len(summary.labels) > _MOST_LABELS:
        title += f" ({_MOST_LABELS} of {len(summary.labels)}; the JSON has all)"
    parts: list[Part] = [(title, label_rows(summary))]
    return [*parts, confusions_text(summary)] if summary.confusions else parts


def label_rows(summary: Summary) -> Rows:
    worst_first = sorted(summary.labels.items(), key=lambda item: (item[1].recall is None, item[1].recall))
    rows = [
        [label, f"{one.questions:,}", percent(one.precision), percent(one.recall)]
        for label, one in worst_first[:_MOST_LABELS]
    ]
    return Rows(["label", ">questions", ">precision", ">recall"], rows)


def confusions_text(summary: Summary) -> str:
    listed = (
        f"{one.gold} for {one.predicted} ({one.count:,})" for one in summary.confusions[:_MOST_CONFUSIONS]
    )
    return f"It most often mistook {', '.join(listed)}."
