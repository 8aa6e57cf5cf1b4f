"""Warns when many of a run's replies gave no answer, since its accuracy then says little about the model."""

from collections.abc import Iterator, Mapping

from console.analysis.summary import Summary
from console.records import Outcome, Status
from console.text import one_line, percent

MANY_UNANSWERED = 0.1
_SHOWN_CHARS = 240

_ADVICE: dict[Status, tuple[str, str]] = {
    "unparsed": (
        "the grader found no single answer in them",
        "Ask for the answer's form in dataset.template, or choose another dataset.grader.",
    ),
    "truncated": ("they reached the token limit before giving an answer", "Raise max_tokens."),
}


def grading_warnings(summary: Summary, first_with: Mapping[Status, Outcome]) -> Iterator[str]:
    """`first_with` has the run's first outcome of each status."""
    graded = summary.questions - summary.counts["ungraded"] - summary.counts["pending"]
    for status, (cause, fix) in _ADVICE.items():
        count, example = summary.counts[status], first_with.get(status)
        if example and example.answer and count >= MANY_UNANSWERED * graded:
            gold = f", whose gold answer is {one_line(example.gold, 60)}" if example.gold else ""
            yield (
                f"{count:,} of {graded:,} replies ({percent(count / graded, 0)}) are {status}: {cause}, so they "
                f"count against the accuracy. {fix} To question {one_line(example.id, 40)}{gold}, "
                f"the {example.route} replied: "
                f"{_both_ends(example.answer.shown)}"
            )


def _both_ends(reply: str) -> str:
    """An answer is usually at the start of a reply or at its end."""
    text, half = " ".join(reply.split()), _SHOWN_CHARS // 2
    shown = text if len(text) <= _SHOWN_CHARS else f"{text[:half]} … {text[-half:]}"
    return f'"{one_line(shown, 2 * _SHOWN_CHARS)}"'
