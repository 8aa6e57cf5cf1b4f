"""Ianvs' own rule for grading, which is kept so that figures can be compared with its tables."""

from console.graders.expected import Grade
from console.records import Answer, FinishReason, Question


def last_capital(text: str) -> str | None:
    return next((letter for letter in reversed(text) if letter in "ABCD"), None)


def grade_as_ianvs(question: Question, answer: Answer) -> Grade:
    return read_as_ianvs(question.solution or question.gold or "", answer.text, answer.finish_reason)


def read_as_ianvs(gold: str, reply: str, finish_reason: FinishReason) -> Grade:
    """The last capital from A to D anywhere in the reply, against the same of the gold answer.

    It finds letters inside words, and with none in either it counts the reply as correct.
    """
    found, wanted = last_capital(reply), last_capital(gold)
    if found == wanted or found:
        return Grade("correct" if found == wanted else "wrong", found)
    return Grade("truncated" if finish_reason == "length" else "unparsed")
