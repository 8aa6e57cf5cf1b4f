"""A run's first question as its models will get it, so that a wrong prompt is seen before it is paid for."""

from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any

from console.config.job import Job
from console.graders.choosing import grader_for, labels_for
from console.records import Grader, Message, Question, Side


@dataclass(frozen=True)
class Preview:
    id: str
    messages: dict[Side, list[Message]]
    gold: str | None
    also_right: tuple[str, ...]
    grader: Grader
    labels: tuple[str, ...]
    """The set that its reply must choose from, if its grader is `label`."""

    @classmethod
    def of(cls, job: Job, question: Question) -> "Preview":
        grader = grader_for(question, job.dataset.grader)
        labels = labels_for(question, job.dataset.grader) if grader == "label" else ()
        messages = {side: settings.messages(question) for side, settings in job.sides.items()}
        return cls(question.id, messages, question.gold, question.also_right, grader, labels)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"also_right": list(self.also_right), "labels": list(self.labels)}


def grader_counts(job: Job, questions: list[Question]) -> dict[Grader, int]:
    return dict(Counter(grader_for(question, job.dataset.grader) for question in questions).most_common())
