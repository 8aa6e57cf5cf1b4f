"""What a reply is expected to say, and the grades that need no search of it.

The graders' patterns take a tenth of a second to compile, so this module does not import them.
"""

import re
from dataclasses import dataclass
from typing import NamedTuple

from console.conversation import NO_FORM, ReplyForm, ToolCall
from console.graders.choosing import gold_text, grader_for, labels_for
from console.records import OPTION_LETTERS, FinishReason, Grader, Question, Reference, Status

# Most replies to a multiple-choice question are just this.
_PLAIN_CHOICE = re.compile(r" ?(?:The answer is |Answer: )?\(?([A-J])\)?\.?")


@dataclass(frozen=True, slots=True)
class Grade:
    status: Status
    prediction: str | None = None


UNSOUND_REFERENCE = Grade("ungraded", "the reference gives no usable answer")


class Expected(NamedTuple):
    """What grading needs to know of a question. It leaves out the prompt, so it is cheap to send to a process."""

    grader: Grader
    question: str
    golds: tuple[str, ...]
    choices: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    form: ReplyForm = NO_FORM
    """For `json` and `tool`, which need the schemas in it."""
    reference: Reference | None = None
    """It takes the place of `golds`. Its answer is read when a reply is graded, since that takes as long."""

    @classmethod
    def of(cls, question: Question, grader: Grader, reference: Reference | None = None) -> "Expected":
        """A question that is not compared with its gold answer needs `reference`, or it is ungraded."""
        kind, gold = grader_for(question, grader), question.gold or ""
        form = question.conversation.form if kind in ("json", "tool") else NO_FORM
        if question.compared_with != "gold":
            if reference is None:
                return cls(kind if kind == "judge" else "none", question.text, ())
            return cls(kind, question.text, (), question.choices, question.labels, form, reference)
        if kind in ("json", "tool"):
            return cls(kind, "", (gold, *question.also_right) if gold else (), form=form)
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
        from console.graders.agreement import with_golds
        from console.graders.label import label_of

        known = with_golds(self, self.reference) if self.reference else self
        return label_of(known.golds[0], known.labels) if known else None


def plain_grade(
    expected: Expected, reply: str, finish_reason: FinishReason, tool_calls: tuple[ToolCall, ...] = ()
) -> Grade | None:
    """The grade, if it takes only a glance. A judge's grades are not given here."""
    if expected.reference and expected.grader not in ("none", "judge"):
        return UNSOUND_REFERENCE if expected.reference.finish_reason == "content_filter" else None
    if finish_reason == "content_filter":
        return Grade("blocked")
    if expected.grader in ("none", "judge"):
        return Grade("ungraded")
    if tool_calls and not reply and expected.grader != "tool":
        return Grade("unparsed")
    plain = _PLAIN_CHOICE.fullmatch(reply) if expected.grader == "choice" else None
    if plain and plain[1] in OPTION_LETTERS[: len(expected.choices) or None]:
        return Grade("correct" if plain[1] in expected.golds else "wrong", plain[1])
    return None
