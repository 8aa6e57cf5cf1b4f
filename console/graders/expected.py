"""What a reply is expected to say, and the grades that need no search of it.

The graders' patterns take a tenth of a second to compile, so this module does not import them.
"""

import re
from dataclasses import dataclass
from typing import NamedTuple

from console.graders.choosing import gold_text, grader_for, labels_for
from console.records import OPTION_LETTERS, FinishReason, Grader, Question, Status

# Most replies to a multiple-choice question are just this.
_PLAIN_CHOICE = re.compile(r" ?(?:The answer is |Answer: )?\(?([A-J])\)?\.?")


@dataclass(frozen=True, slots=True)
class Grade:
    status: Status
    prediction: str | None = None


class Expected(NamedTuple):
    """What grading needs to know of a question. It leaves out the prompt, so it is cheap to send to a process."""

    grader: Grader
    question: str
    golds: tuple[str, ...]
    choices: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()

    @classmethod
    def of(cls, question: Question, grader: Grader) -> "Expected":
        kind, gold = grader_for(question, grader), question.gold or ""
        if kind in ("choice", "none"):
            return cls(kind, question.text, (gold.strip("()").upper(),), question.choices)
        if kind == "ianvs":
            return cls(kind, "", (question.solution or gold,))
        labels = labels_for(question, grader) if kind == "label" else question.labels
        return cls(kind, question.text, (gold_text(question), *question.also_right), labels=labels)

    @property
    def label(self) -> str | None:
        if self.grader != "label":
            return None
        from console.graders.label import label_of

        return label_of(self.golds[0], self.labels)


def plain_grade(expected: Expected, reply: str, finish_reason: FinishReason) -> Grade | None:
    """The grade, if it takes only a glance."""
    if finish_reason == "content_filter":
        return Grade("blocked")
    if expected.grader == "none":
        return Grade("ungraded")
    plain = _PLAIN_CHOICE.fullmatch(reply) if expected.grader == "choice" else None
    if plain and plain[1] in OPTION_LETTERS[: len(expected.choices) or None]:
        return Grade("correct" if plain[1] in expected.golds else "wrong", plain[1])
    return None
