"""A run's first question as its models will get it, so that a wrong prompt is seen before it is paid for."""

from collections import Counter
from dataclasses import asdict, dataclass, replace
from typing import Any

from console.config.job import Job
from console.conversation import NO_FORM, ReplyForm
from console.graders.choosing import grader_for, labels_for
from console.records import Grader, Message, Question, Side, Source


@dataclass(frozen=True)
class Preview:
    id: str
    messages: dict[Side, list[Message]]
    gold: str | None
    also_right: tuple[str, ...]
    grader: Grader
    labels: tuple[str, ...]
    """The set that its reply must choose from, if its grader is `label`."""
    form: ReplyForm = NO_FORM
    compared_with: Source = "gold"
    reference: str | None = None
    """The log's reply, if replies are compared with that."""

    @classmethod
    def of(cls, job: Job, question: Question) -> "Preview":
        grader = grader_for(question, job.dataset.grader)
        labels = labels_for(question, job.dataset.grader) if grader == "label" else ()
        messages = {side: settings.messages(question) for side, settings in job.sides.items()}
        recorded = question.recorded if question.compared_with == "log" else None
        asked = cls(
            question.id,
            messages,
            question.gold,
            question.also_right,
            grader,
            labels,
            question.conversation.form,
        )
        if question.compared_with == "gold":
            return asked
        reference = recorded.shown if recorded else None
        return replace(
            asked, gold=None, also_right=(), compared_with=question.compared_with, reference=reference
        )

    def to_dict(self) -> dict[str, Any]:
        """Its tools and response format are under their names in a request, where it has them."""
        own = {name: value for name, value in asdict(self).items() if name != "form"}
        return own | {"also_right": list(self.also_right), "labels": list(self.labels)} | self.form.fields


def grader_counts(job: Job, questions: list[Question]) -> dict[Grader, int]:
    return dict(Counter(grader_for(question, job.dataset.grader) for question in questions).most_common())
