import json
from dataclasses import replace
from pathlib import Path

import pytest

from console.graders.choosing import in_their_dataset
from console.graders.expected import UNSOUND_REFERENCE, Expected
from console.graders.grade import grade
from console.records import Question, Reference
from tests.support.records import answer
from tests.support.workspace import public_data


def asked(grader, text="What is the capital of France?", **fields):
    choices = ("iron", "tin") if grader == "choice" else ()
    return Question("q", text, choices=choices, grader=grader, compared_with="log", **fields)


def status(question, reference, reply):
    return grade(question, answer(reply), "auto", Reference(reference)).status


@pytest.mark.parametrize(
    ("grader", "reference", "agrees", "differs"),
    [
        ("choice", "<think>A?</think>The answer is B.", "tin", "A"),
        ("number", "9 * 2 = 18, so she makes $18.", "#### 18.0", "It is 9."),
        ("number", "That is 25%.", "0.25", "2.5"),
        ("number", "It takes 3 weeks.", "3", "3 days"),
        ("math", r"So it is \boxed{\frac{\sqrt2}{2}}.", r"$1/\sqrt{2}$", r"$\sqrt{2}$"),
        ("math", "We add them: 17 + 25 = 42", "The answer is 42.", "17"),
        ("math", "She makes 9 * $2 = $<<9*2=18>>18 a day.", "#### 18", "9"),
        ("math", "So x = 2 or x = 3.", "2, 3", "3"),
        ("math", "The answer is $x > 2$.", "$2 < x$", "2"),
        ("label", "Sentiment: **Positive**", "I find it positive.", "negative"),
        ("label", "Yes, it is.", "True", "No."),
        ("label", "billing", "It is about Billing.", "Category: shipping"),
        ("label", "very positive", "Very positive.", "positive"),
        ("text", "The capital of France is Paris.", "Paris", "The capital of France is Lyon."),
        ("text", "Paris is the capital.", "It is Paris.", "Lyon is the capital."),
        ("ianvs", "B", "So B", "C"),
    ],
)
def test_a_reply_is_compared_with_the_references_answer(grader, reference, agrees, differs):
    found = [status(asked(grader), reference, reply) for reply in (reference, agrees, differs)]
    assert found == ["correct", "correct", "wrong"]


def test_a_question_that_offers_alternatives_keeps_the_whole_sentence():
    question = asked("text", "Which is better, Paris or Lyon?")
    assert status(question, "Paris is lovelier.", "Lyon is lovelier.") == "wrong"


@pytest.mark.parametrize(
    ("grader", "reference"),
    [
        ("choice", Reference("A or B")),
        ("number", Reference("I cannot tell.")),
        ("number", Reference("It is 3 or 4.")),
        ("number", Reference("First, 9 * 2 = 18, and", finish_reason="length")),
        ("number", Reference("18", finish_reason="content_filter")),
        ("math", Reference("That has no meaning.")),
        ("label", Reference("positive or negative")),
        ("label", Reference("I cannot tell.")),
        ("text", Reference("")),
        ("text", Reference("The capital of", finish_reason="length")),
        ("ianvs", Reference("none")),
    ],
)
def test_a_reference_without_an_answer_grades_nothing(grader, reference):
    for reply in (answer(reference.text), answer("B"), answer("", "content_filter")):
        assert grade(asked(grader), reply, "auto", reference) == UNSOUND_REFERENCE


def test_the_reference_replaces_the_gold_answer():
    assert status(asked("number", gold="7"), "8", "7") == "wrong"
    assert Expected.of(asked("judge"), "judge", Reference("8")).grader == "judge"


def test_a_logs_short_replies_are_its_labels():
    replies = [
        "Billing",
        "billing.",
        "Category: shipping",
        "I would put this one down to shipping, on balance.",
    ]
    log = [Question(str(n), f"Ticket {n}", recorded=Reference(reply)) for n, reply in enumerate(replies)]
    question = replace(in_their_dataset(log, "label")[-1], grader="label", compared_with="log")
    assert question.labels == ("Billing", "shipping")
    assert Expected.of(question, "label", question.recorded).label == "shipping"
    found = [status(question, replies[-1], reply) for reply in ("Shipping", "billing", "refunds")]
    assert found == ["correct", "wrong", "unparsed"]


def test_real_replies_agree_with_themselves_and_with_their_bare_answers():
    lines = Path(public_data("math/replies.jsonl")).read_text().splitlines()
    for row in map(json.loads, lines[::5]):
        question = asked("math", row["question"])
        assert status(question, row["reply"], row["reply"]) == "correct"
        agrees = status(question, row["reply"], rf"\boxed{{{row['gold']}}}") == "correct"
        assert agrees == row["correct"], row["gold"]
