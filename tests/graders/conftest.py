import pytest

from console.graders.choosing import in_their_dataset
from console.graders.grade import grade
from console.records import Question
from tests.support.records import answer


@pytest.fixture
def graded():
    """Grades a reply to a question of a dataset whose other questions have the golds `among`."""

    def grade_one(reply, gold, among=(), text="Which is it?", choices=(), finish="stop", grader="auto"):
        others = [Question(str(n), f"Other {n}?", other) for n, other in enumerate(among)]
        question, *_ = in_their_dataset([Question("q", text, gold, choices=choices), *others], grader)
        return grade(question, answer(reply, finish), grader)

    return grade_one
